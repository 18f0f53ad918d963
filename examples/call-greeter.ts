/** Starts greeter.ts as a client application would, and calls it with the official client. */
import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const greeter = fileURLToPath(new URL('greeter.ts', import.meta.url));
const client = new Client({ name: 'example', version: '1.0.0' });
await client.connect(new StdioClientTransport({ command: process.execPath, args: ['--import', 'tsx', greeter] }));

const request = { name: 'greet', arguments: { name: 'world' } };
console.log('call  ', JSON.stringify(request));
console.log('answer', JSON.stringify(await client.callTool(request)));
await client.close();
