import { once } from 'node:events';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout } from 'node:timers/promises';
import { createServer } from 'dragoman-mcp';
import { http, stdio } from 'dragoman-mcp/node';

const transports = process.argv.slice(2);
setInterval(() => {}, 1000);

const server = createServer({
  name: 'untidy',
  version: '1.0.0',
  limits: { stdioExitMs: Number(process.env.EXIT_MS ?? 5000) },
  onClose: () => console.log('closing'),
})
  .tool('shout', async () => {
    console.log('logged');
    console.table([{ tabled: 1 }]);
    process.stdout.write(Buffer.from('written\n'));
    await pipeline(Readable.from(['x'.repeat(100_000), '\npiped\n']), process.stdout, { end: false });
    return 'shouted';
  })
  .tool('mutter', () => {
    console.log('muttered');
    return setTimeout(20, 'muttered');
  })
  .tool('slow', ({ size }) => setTimeout(100, 'z'.repeat(size)))
  .tool('wait', (_, ctx) => {
    const released = once(process, 'SIGUSR2');
    ctx.notify('notifications/started');
    return released.then(() => 'released');
  })
  .tool('stuck', () => new Promise(() => {}));

if (transports.includes('http')) console.error((await server.serve(http({ port: 0 }))).url);
if (transports.includes('stdio')) {
  await (await server.serve(stdio())).closed;
  console.log('stdio has closed');
}
