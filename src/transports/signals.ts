const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

const closers = new Set<() => Promise<void>>();
let stopping = false;

async function onSignal(signal: NodeJS.Signals): Promise<void> {
  // A program that handles the signal itself also decides when to exit.
  const exits = process.listenerCount(signal) === 1;
  if (stopping && exits) process.exit(1);
  stopping = true;
  await Promise.all([...closers].map((close) => close()));
  stopping = false;
  if (exits) process.exit();
}

/** Closes gracefully on SIGTERM or SIGINT, until the returned function is called. A second signal does not wait. */
export function closeOnSignal(close: () => Promise<void>): () => void {
  if (closers.size === 0) for (const signal of SIGNALS) process.on(signal, onSignal);
  closers.add(close);
  return () => {
    if (closers.delete(close) && closers.size === 0) for (const signal of SIGNALS) process.off(signal, onSignal);
  };
}
