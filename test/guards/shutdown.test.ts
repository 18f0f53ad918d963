import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectOfficial, REVISIONS } from '../support/clients.js';
import { Caller, dial, ERAS, gate, open, serve, socketTo, textOf, until } from '../support/guards.js';

const health = async (url) => (await open(new URL('/health', url), { method: 'GET' }).closed).status;

describe.each(ERAS)('shutdown (%s)', (era) => {
  test('lets running calls finish, refuses new ones, and then ends the streams', async () => {
    const onClose = vi.fn();
    const { url, running, held } = await serve({}, {}, { onClose });
    const caller = await dial(url, era);
    const stream = await caller.listen();
    const calling = caller.text('hold');
    await until(() => held.length).toBe(1);
    const closing = [running.close(), running.close()];
    const refused = await caller.call('echo');
    expect([refused.status, refused.error.code, refused.headers['retry-after']]).toEqual([503, -31005, '1']);
    expect([await health(url), stream.isClosed, onClose.mock.calls.length]).toEqual([503, false, 0]);
    held[0].open('done');
    expect(await calling).toBe('done');
    expect((await stream.closed).res.complete).toBe(true);
    await Promise.all([...closing, running.closed, running.close()]);
    expect(onClose).toHaveBeenCalledOnce();
  });

  test('aborts and answers the calls that outlast limits.drainMs', async () => {
    const { url, running, held } = await serve({ drainMs: 20 });
    const calling = (await dial(url, era)).call('hold');
    await until(() => held.length).toBe(1);
    await running.close();
    expect([(await calling).error.code, held[0].ctx.signal.aborted]).toEqual([-31005, true]);
  });

  test('waits for a large answer to reach a slow client', async () => {
    const { url, running, held } = await serve();
    const caller = await dial(url, era);
    const sent = caller.start('hold');
    await until(() => held.length).toBe(1);
    const closing = running.close();
    held[0].open('x'.repeat(30_000_000));
    const { res } = caller.stream ?? (await sent.head);
    res.pause();
    await new Promise((resolve) => setTimeout(resolve, 100));
    res.resume();
    const { messages } = await (caller.stream ?? sent).closed;
    expect(textOf(messages.at(-1))).toHaveLength(30_000_000);
    await closing;
  });

  test('waits for a call that runs on after its connection dropped', async () => {
    const log = [];
    const { server, url, running } = await serve({}, {}, { onClose: () => void log.push('closed') });
    const paying = gate();
    server.tool('pay', () => log.push('paying') && paying.then(() => log.push('paid')));
    const sent = (await dial(url, era)).start('pay', {}, { id: 1 });
    await until(() => log).toEqual(['paying']);
    sent.drop();
    await health(url);
    const closing = running.close();
    await health(url);
    paying.open();
    await closing;
    expect(log).toEqual(['paying', 'paid', 'closed']);
  });
});

test.each(REVISIONS.slice(0, -1))('a draining call at %s can still have its question answered', async (revision) => {
  const { server, url, running } = await serve();
  server.tool('ask', async (_, ctx) => (await ctx.sample({ messages: [], maxTokens: 1 })).content.text);
  const onSample = () =>
    running.close() && { role: 'assistant', model: 'test', content: { type: 'text', text: 'yes' } };
  const client = await connectOfficial(url, revision, { onSample });
  expect(textOf({ result: await client.callTool({ name: 'ask' }) })).toBe('yes');
  await running.closed;
});

test('shutdown is not held up by a connection that never finishes its request', async () => {
  const { url, running } = await serve({ drainMs: 60_000 });
  const { socket, closed } = socketTo(url);
  socket.write('POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\n');
  await health(url);
  await running.close();
  expect(await closed.then(() => socket.destroyed)).toBe(true);
});

describe('a real process', () => {
  function start(transport, limits = {}) {
    const file = fileURLToPath(new URL('shutdown-child.ts', import.meta.url));
    const child = spawn(process.execPath, ['--import', 'tsx', file, transport, JSON.stringify(limits)]);
    const lines = [];
    createInterface(child.stderr).on('line', (line) => lines.push(line));
    onTestFinished(() => void child.kill('SIGKILL'));
    return { child, lines, exited: once(child, 'close') };
  }

  test('on SIGTERM with streams open drains its calls, ends the streams and exits', async () => {
    const { child, lines, exited } = start('http');
    await until(() => lines[0]).toMatch(/^http/);
    const callers = await Promise.all(ERAS.map((era) => dial(lines[0], era)));
    const streams = await Promise.all(callers.map((caller) => caller.listen()));
    const answers = Promise.all(callers.map((caller) => caller.text('finish')));
    await until(() => lines.length).toBe(4);
    child.kill('SIGTERM');
    await until(() => health(lines[0])).toBe(503);
    child.stdin.end();
    expect(await answers).toEqual(['finished', 'finished', 'finished']);
    for (const stream of streams) expect((await stream.closed).res.complete).toBe(true);
    expect([await exited, lines.at(-1)]).toEqual([[0, null], 'closed']);
  });

  test('on stdio exits after onClose when its input ends, though a call hangs', async () => {
    const { child, lines, exited } = start('stdio', { stdioExitMs: 1000 });
    child.stdin.end(`${JSON.stringify(new Caller('', 'modern').frame('tools/call', { name: 'hang' }).body)}\n`);
    expect([await exited, lines]).toEqual([
      [0, null],
      ['running', 'closed'],
    ]);
  });
});

test('closing does not wait for a connection that has sent nothing', async () => {
  const { url, running } = await serve();
  const { hostname, port } = new URL(url);
  await once(connect(Number(port), hostname).resume(), 'connect');
  // Connections are accepted in order, so the silent one has been by now.
  await health(url);
  // With the clock stopped, no wait can run out.
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  await expect(running.close()).resolves.toBeUndefined();
});
