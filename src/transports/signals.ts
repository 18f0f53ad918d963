const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

const closers = new Set<() => Promise<void>>();
let stopping = false;

async function onSignal(signal: NodeJS.Signals): Promise<void> {
  // A program that handles the signal itself also decides when to exit.
  const exits = process.listenerCount(signal) === 1;
  if (stopping) {
    // A launcher such as npm passes on the SIGTERM that its whole group has already had, so only Ctrl-C is in a hurry.
    if (exits && signal === 'SIGINT') process.exit(1);
    return;
  }
  stopping = true;
  await Promise.all([...closers].map((close) => close()));
  stopping = false;
  // One turn more lets code that awaits `closed` run.
  if (exits) setImmediate(() => process.exit());
}

/** Closes gracefully on SIGTERM or SIGINT, until the returned function is called. A second SIGINT does not wait. */
export function closeOnSignal(close: () => Promise<void>): () => void {
  if (closers.size === 0) for (const signal of SIGNALS) process.on(signal, onSignal);
  closers.add(close);
  return () => {
    if (closers.delete(close) && closers.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
  };
}
