/** An upstream sees all callers as one, so its task ids go out sealed, and open only for the caller they went to. */
import { unknownName } from '../protocol/methods.js';
import type { Call } from '../server/calls/call.js';
import { sealFor } from '../server/calls/request-state.js';

export interface TaskAddress {
  id: string;
  /** A legacy task lives in its session. In any other, the same id could name somebody else's. */
  lane?: string;
  wrapsOutput?: true;
}

function bindingOf(upstream: string, { runtime, peer }: Call): string {
  return JSON.stringify(['task', runtime.info.name, upstream, peer.origin.caller]);
}

export function sealTaskId(address: TaskAddress, upstream: string, call: Call): Promise<string> {
  return sealFor(call, JSON.stringify(address), bindingOf(upstream, call));
}

export async function openTaskId(sealed: string, upstream: string, call: Call): Promise<TaskAddress> {
  const json = await call.runtime.sealer.open(sealed, bindingOf(upstream, call));
  if (!json) throw unknownName('task', sealed);
  return JSON.parse(json);
}
