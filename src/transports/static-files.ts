import type { IncomingMessage, ServerResponse } from 'node:http';

/** A `fallback` that serves the files in one folder: no dotfiles and nothing outside it, not even through a link. */
export function staticFiles(dir: string | URL): (req: IncomingMessage, res: ServerResponse) => Promise<void> {
  // Loaded on first use, so that a server with no files does not pay for it at its start.
  return async (req, res) => (await import('./send-file.js')).sendFile(dir, req, res);
}
