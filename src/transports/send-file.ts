import { realpath } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isAbsolute, join, relative, sep } from 'node:path';
import send from 'send';

async function isPublic(root: string, path: string): Promise<boolean> {
  const file = decodeURIComponent(path.endsWith('/') ? `${path}index.html` : path);
  const inside = relative(root, await realpath(join(root, file)));
  return !isAbsolute(inside) && !inside.split(sep).some((name) => name.startsWith('.'));
}

/** Rejects if there is no such folder. It is looked up each time, since a deploy may point its link elsewhere. */
export async function sendFile(dir: string | URL, req: IncomingMessage, res: ServerResponse): Promise<void> {
  const root = await realpath(dir);
  const [path = '/'] = (req.url ?? '/').split('?');
  if (req.method !== 'GET' && req.method !== 'HEAD') res.writeHead(405, { allow: 'GET, HEAD' }).end();
  else if (await isPublic(root, path).catch(() => false)) send(req, path, { root, dotfiles: 'ignore' }).pipe(res);
  else res.writeHead(404, { 'content-type': 'text/plain' }).end('Not found');
}
