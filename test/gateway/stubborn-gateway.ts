/** A gateway whose children are started through a shell, and do their best to outlive it. */
import { createServer as createHttpServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { createServer } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { http, nodeHandler, stdio } from 'dragoman-mcp/node';

const [transport, journal] = process.argv.slice(2);
const script = fileURLToPath(new URL('scripted.mjs', import.meta.url));
const throughShell = (...quirks) =>
  upstream({
    command: 'sh',
    args: ['-c', '"$@"; true', 'sh', process.execPath, script, 'stubborn', journal, ...quirks],
  });

const served = throughShell();
const gateway = createServer({ name: 'gateway', version: '1.0.0' })
  .mount('served', served)
  .mount('hung', throughShell('hangs'));
if (transport === 'handler') createHttpServer(nodeHandler(gateway)).listen(0, '127.0.0.1');
else await gateway.serve(transport === 'stdio' ? stdio() : http({ port: 0 }));
await served.ready();
console.error('ready');
