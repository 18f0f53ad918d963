import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { call, clientOf, eventsOf, framesOf, hello, modern, rpc, textOf } from '../support/raw.js';

const PROGRAM = fileURLToPath(new URL('programs/untidy.ts', import.meta.url));
const STARTUP = { timeout: 20_000 };

/** The program keeps a timer alive, so it never exits merely for lack of work. */
function start(transports = ['stdio'], env = {}) {
  const child = spawn(process.execPath, ['--import', 'tsx', PROGRAM, ...transports], {
    env: { ...process.env, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let stderr = '';
  child.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  async function url() {
    await expect.poll(() => stderr, STARTUP).toContain('/mcp');
    return /http:\S+/.exec(stderr)[0];
  }
  return {
    child,
    url,
    stderr: () => stderr,
    exit: once(child, 'close').then(([code, signal]) => code ?? signal),
    send: (message) => child.stdin.write(`${JSON.stringify(message)}\n`),
    ...framesOf(child.stdout),
  };
}

test('whatever the program prints lands on stderr, and it exits when the input ends', async () => {
  const { child, send, next, rest, exit, stderr } = start();
  send(modern(call(1, 'shout')));
  expect(textOf(await next())).toBe('shouted');
  child.stdin.end();
  expect([await rest(), await exit]).toEqual([[], 0]);
  expect(stderr()).toMatch(/logged\n.*tabled.*written\nx+\npiped\nclosing\nstdio has closed\n$/s);
});

test('a client that closes stderr is still served', async () => {
  const { child, send, next } = start();
  child.stderr.destroy();
  for (const id of [1, 2]) {
    send(modern(call(id, 'mutter')));
    expect(textOf(await next())).toBe('muttered');
  }
});

test('a large answer is written whole though the input ended right after the call, with no newline', async () => {
  const { child, send, rest, exit } = start();
  send(hello('2025-06-18'));
  child.stdin.end(JSON.stringify(call(1, 'slow', { size: 2_000_000 })));
  expect(textOf((await rest()).at(-1))).toHaveLength(2_000_000);
  expect(await exit).toBe(0);
});

test('a call that never ends gets an error, and does not keep an orphan alive', async () => {
  const { child, send, rest, exit } = start(['stdio'], { EXIT_MS: '1000' });
  send(modern(call(1, 'stuck')));
  child.stdin.end();
  expect(await rest()).toMatchObject([{ id: 1, error: { message: expect.stringContaining('shut down') } }]);
  expect(await exit).toBe(0);
});

test('a client that stops listening ends the server', async () => {
  const { child, send, exit } = start();
  child.stdout.destroy();
  send(rpc(1, 'ping'));
  expect(await exit).toBe(0);
});

test('the end of input leaves a server that also serves HTTP running', async () => {
  const { child, url, stderr } = start(['http', 'stdio']);
  child.stdin.end();
  const client = clientOf(await url());
  await expect.poll(stderr, STARTUP).toContain('stdio has closed');
  expect((await client.postModern(call(1, 'mutter'))).status).toBe(200);
});

test('on SIGTERM, even repeated, calls drain, streams end and the process exits', async () => {
  const { child, url, send, next, rest, exit } = start(['http', 'stdio']);
  const client = clientOf(await url());
  const standing = eventsOf(await (await client.session()).get());
  const calling = eventsOf(await client.postModern(call(1, 'wait')));
  send(modern(call(1, 'wait')));
  await Promise.all([calling.next(), next()]);
  child.kill('SIGTERM');
  await expect.poll(async () => (await client.send('GET', '/health')).status, STARTUP).toBe(503);
  child.kill('SIGTERM');
  expect((await client.postModern(call(2, 'mutter'))).status).toBe(503);
  child.kill('SIGUSR2');
  const told = await Promise.all([calling.rest(), rest(), standing.rest()]);
  expect(told.map((frames) => frames.map(textOf))).toEqual([['released'], ['released'], []]);
  expect(await exit).toBe(0);
});
