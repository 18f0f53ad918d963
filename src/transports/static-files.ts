import { realpathSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isAbsolute, join, relative, sep } from 'node:path';

/** A `fallback` that serves the files in one folder: no dotfiles and nothing outside it, not even through a link. */
export function staticFiles(dir: string | URL): (req: IncomingMessage, res: ServerResponse) => Promise<void> {
  const root = realpathSync(dir);

  async function isPublic(path: string): Promise<boolean> {
    const file = decodeURIComponent(path.endsWith('/') ? `${path}index.html` : path);
    const inside = relative(root, await realpath(join(root, file)));
    return !isAbsolute(inside) && !inside.split(sep).some((name) => name.startsWith('.'));
  }

  return async (req, res) => {
    const [path = '/'] = (req.url ?? '/').split('?');
    const { default: send } = await import('send');
    if (req.method !== 'GET' && req.method !== 'HEAD') res.writeHead(405, { allow: 'GET, HEAD' }).end();
    else if (await isPublic(path).catch(() => false)) send(req, path, { root, dotfiles: 'ignore' }).pipe(res);
    else res.writeHead(404, { 'content-type': 'text/plain' }).end('Not found');
  };
}
