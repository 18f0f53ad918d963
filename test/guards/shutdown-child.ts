/** A server whose `finish` tool ends only once shutdown has begun. It prints what happens to it. */
import { createServer } from 'dragoman-mcp';
import { http, stdio } from 'dragoman-mcp/node';

const tell = (text: string): void => console.error(text);
const terminated = new Promise((resolve) => process.stdin.on('end', resolve));
const server = createServer({
  name: 'child',
  version: '1.0.0',
  limits: JSON.parse(process.argv[3] ?? '{}'),
  onClose: () => tell('closed'),
})
  .tool('finish', () => {
    tell('running');
    return terminated.then(() => 'finished');
  })
  .tool('hang', () => new Promise(() => tell('running')));

setInterval(() => {}, 1000);
if (process.argv[2] === 'stdio') await server.serve(stdio());
else tell((await server.serve(http({ port: 0, legacySse: true }))).url);
process.stdin.resume();
