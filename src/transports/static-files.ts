import { realpathSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { join, sep } from 'node:path';

/** A `fallback` that serves the files in one folder: no dotfiles, and nothing that a link leads to outside it. */
export function staticFiles(dir: string | URL): (req: IncomingMessage, res: ServerResponse) => Promise<void> {
  const root = realpathSync(dir);

  async function staysInside(path: string): Promise<boolean> {
    const file = decodeURIComponent(path.endsWith('/') ? `${path}index.html` : path);
    return ((await realpath(join(root, file))) + sep).startsWith(join(root, sep));
  }

  return async (req, res) => {
    const [path = '/'] = (req.url ?? '/').split('?');
    const { default: send } = await import('send');
    if (req.method !== 'GET' && req.method !== 'HEAD') res.writeHead(405, { allow: 'GET, HEAD' }).end();
    else if (await staysInside(path).catch(() => false)) send(req, path, { root, dotfiles: 'ignore' }).pipe(res);
    else res.writeHead(404, { 'content-type': 'text/plain' }).end('Not found');
  };
}
