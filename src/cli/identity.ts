import { createRequire } from 'node:module';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

/** What the command calls itself to clients and servers. */
export const identity = { name: 'dragoman', version };
