/** A child leads a process group of its own, so that what a shell or `npx` started for it ends with it. */
import { type ChildProcess, spawnSync } from 'node:child_process';
import { closeOnSignal } from '../transports/signals.js';

export const HAS_GROUPS = process.platform !== 'win32';

const leaders = new Set<ChildProcess>();
let ignoreSignals: (() => void) | undefined;

export function signalGroup(leader: ChildProcess, signal: 'SIGTERM' | 'SIGKILL'): void {
  if (leader.pid === undefined || !leaders.has(leader)) return;
  try {
    if (HAS_GROUPS) process.kill(-leader.pid, signal);
    else if (leader.exitCode === null) spawnSync('taskkill', ['/pid', `${leader.pid}`, '/t', '/f']);
  } catch {
    // Nothing is left of the group.
  }
}

function killAll(): void {
  for (const leader of leaders) signalGroup(leader, 'SIGKILL');
}

/** A closed terminal's signal does not reach a group of its own, and ends this process with no `exit` event. */
function onHangUp(): void {
  if (process.listenerCount('SIGHUP') > 1) return;
  killAll();
  process.off('SIGHUP', onHangUp).kill(process.pid, 'SIGHUP');
}

/** Sees to it that the group ends when this process does. */
export function adoptGroup(leader: ChildProcess): void {
  if (leaders.size === 0) {
    process.on('exit', killAll);
    if (HAS_GROUPS) process.on('SIGHUP', onHangUp);
    // A signal that nobody handles would end the process with no `exit` event.
    ignoreSignals = closeOnSignal(async () => {});
  }
  leaders.add(leader);
}

export function killGroup(leader: ChildProcess): void {
  signalGroup(leader, 'SIGKILL');
  if (!leaders.delete(leader) || leaders.size > 0) return;
  process.off('exit', killAll).off('SIGHUP', onHangUp);
  ignoreSignals?.();
}
