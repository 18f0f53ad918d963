import { resolveLimits } from '../protocol/limits.js';
import type { Undelivered } from './channel.js';
import { Client, type ClientOptions } from './client.js';
import { explainFailure, type ReachOptions, reach } from './reach.js';
import { checkTarget, type Target } from './target.js';

export interface DialOptions extends ClientOptions, Pick<ReachOptions, 'startMs' | 'signal' | 'onStderr'> {}

/** Connects a client to a server of any revision. */
export async function dial(target: Target, options: DialOptions = {}): Promise<Client> {
  checkTarget(target);
  const { startMs, signal, onStderr } = options;
  return Client.open(options, (greeting) =>
    reach(target, { ...greeting, limits: resolveLimits(), startMs, signal, onStderr }).catch((cause: Undelivered) => {
      throw new Error(explainFailure(cause), { cause });
    }),
  );
}
