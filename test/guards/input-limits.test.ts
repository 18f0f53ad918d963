import { createServer } from 'dragoman-mcp';
import { http, nodeHandler } from 'dragoman-mcp/node';
import express from 'express';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectOfficial, quiet, REVISIONS } from '../support/clients.js';
import {
  answerOf,
  dial,
  ERAS,
  expectRefusal,
  headOf,
  open,
  serve,
  socketTo,
  textOf,
  until,
} from '../support/guards.js';

const MiB = 1024 * 1024;
const nest = (depth) => `${'['.repeat(depth)}${']'.repeat(depth)}`;

/** A call to `echo` as text, with `json` as one of its arguments. */
function callWith(caller, json) {
  const { headers, body } = caller.frame('tools/call', { name: 'echo', arguments: { extra: 'EXTRA' } });
  return { headers, body: JSON.stringify(body).replace('"EXTRA"', json) };
}

const post = async (caller, request) => answerOf(await open(caller.postUrl, request).closed);

/** Sends the start of a body, and keeps the rest back. */
function stall(caller, bytes) {
  const wire = open(caller.postUrl, { headers: caller.headers });
  wire.req.write(' '.repeat(bytes));
  return wire;
}

describe.each(ERAS)('input (%s)', (era) => {
  test('of 16 MiB is served, and one byte more is refused before it is sent', async () => {
    const caller = await dial((await serve()).url, era);
    const { headers, body } = callWith(caller, '0');
    expect((await post(caller, { headers, body: body.padEnd(16 * MiB) })).status).toBe(era === 'sse' ? 202 : 200);
    const huge = open(caller.postUrl, { headers: { ...headers, 'content-length': 16 * MiB + 1 } });
    huge.req.flushHeaders();
    await until(() => huge.messages.length).toBe(1);
    expectRefusal(answerOf(huge), 'messageBytes', 413);
    expect(await caller.text('echo')).toBe('ok');
  });

  test('is measured in bytes, and its sender sees the refusal even if it writes everything first', async () => {
    const caller = await dial((await serve({ messageBytes: 2000 })).url, era);
    expectRefusal(await caller.call('echo', { text: '€'.repeat(700) }), 'messageBytes', 413);
    expectRefusal(await caller.call('echo', { text: 'x'.repeat(8 * MiB) }), 'messageBytes', 413);
  });

  test('may nest 256 deep and no deeper', async () => {
    const caller = await dial((await serve()).url, era);
    expect((await post(caller, callWith(caller, nest(253)))).error).toBeUndefined();
    expectRefusal(await post(caller, callWith(caller, nest(254))), 'depth', 400);
    expectRefusal(await post(caller, callWith(caller, nest(4 * MiB))), 'depth', 400);
    expect(await caller.text('echo', { text: '['.repeat(1000) })).toBe('['.repeat(1000));
  });

  test('that comes too slowly is refused, however steadily it drips', async () => {
    const caller = await dial((await serve({ bodyMs: 500 })).url, era);
    const slow = stall(caller, 1);
    const drip = setInterval(() => slow.req.write(' '), 20);
    onTestFinished(() => clearInterval(drip));
    expect(await caller.text('echo')).toBe('ok');
    await until(() => slow.messages.length).toBe(1);
    expectRefusal(answerOf(slow), 'bodyMs', 408);
  });

  test('that comes a byte at a time is put together', async () => {
    const caller = await dial((await serve()).url, era);
    const text = Array.from({ length: 400 }, (_, index) => `é${index}`).join('');
    const { headers, body } = caller.frame('tools/call', { name: 'echo', arguments: { text } });
    const wire = open(caller.postUrl, { headers });
    for (const byte of Buffer.from(JSON.stringify(body))) wire.req.write(Buffer.of(byte));
    wire.req.end();
    await until(() => textOf((caller.stream ?? wire).messages.at(-1) ?? {})).toBe(text);
  });

  test('past limits.inputBytes is refused while small calls go on, and is given back when its sender leaves', async () => {
    const caller = await dial((await serve({ inputBytes: 100_000, requests: 100 })).url, era);
    const large = { text: 'x'.repeat(2000) };
    const stalled = stall(caller, 99_990);
    await until(async () => (await caller.call('echo', large)).status).toBe(503);
    expectRefusal(await caller.call('echo', large), 'inputBytes', 503);
    expect(await caller.text('echo')).toBe('ok');
    stalled.drop();
    await until(() => caller.text('echo', large)).toBe(large.text);
  });

  test('with an id longer than limits.nameLength is refused', async () => {
    const caller = await dial((await serve()).url, era);
    expectRefusal(await post(caller, caller.frame('tools/list', {}, 'i'.repeat(2049))), 'nameLength', 400);
  });
});

test('an endless body is refused and its connection cut, on every path and while good calls go on', async () => {
  const { url } = await serve({ messageBytes: 100_000 });
  const callers = await Promise.all(ERAS.map((era) => dial(url, era)));
  const targets = [...callers.map(({ postUrl }) => ['POST', postUrl]), ['GET', new URL('/health', url)]];
  const chunk = `2000\r\n${' '.repeat(0x2000)}\r\n`;
  const wires = targets.map(([method, target]) => {
    const wire = socketTo(url);
    wire.socket.write(headOf(method, target, { 'content-type': 'application/json', 'transfer-encoding': 'chunked' }));
    const flow = setInterval(() => wire.socket.write(chunk), 5);
    onTestFinished(() => clearInterval(flow));
    return wire;
  });
  for (const caller of callers) expect(await caller.text('echo')).toBe('ok');
  await Promise.all(wires.map(({ closed }) => closed));
  for (const { text } of wires.slice(0, 3)) expect(text).toMatch(/^HTTP\/1.1 413.*limits\.messageBytes/s);
});

test('a batch may hold 100 messages', async () => {
  const caller = await dial((await serve()).url, 'session', { revision: '2025-03-26' });
  const batch = (length) => ({
    headers: caller.headers,
    body: Array.from({ length }, () => caller.frame('ping').body),
  });
  expect((await open(caller.url, batch(100)).closed).messages).toHaveLength(100);
  expectRefusal(await post(caller, batch(101)), 'batch', 400);
});

test('a deep body is refused as such behind express.json()', async () => {
  const handler = nodeHandler(createServer({ name: 'deep', version: '1', logger: quiet }));
  const server = express().use(express.json()).use(handler).listen(0, '127.0.0.1');
  onTestFinished(() => handler.close().then(() => void server.close()));
  await new Promise((resolve) => server.once('listening', resolve));
  const caller = await dial(`http://127.0.0.1:${server.address().port}/mcp`, 'modern');
  for (const depth of [300, 40_000]) expectRefusal(await post(caller, callWith(caller, nest(depth))), 'depth', 400);
});

test.each(REVISIONS)('the official client at %s is told which limit it passed, and goes on', async (revision) => {
  const client = await connectOfficial((await serve({ messageBytes: 5000, depth: 10 })).url, revision);
  const call = (args) => client.callTool({ name: 'echo', arguments: args });
  await expect(call({ text: 'x'.repeat(5000) })).rejects.toThrow(/limits\.messageBytes/);
  await expect(call({ extra: JSON.parse(nest(10)) })).rejects.toThrow(/limits\.depth/);
  expect((await call({})).content[0].text).toBe('ok');
});

test('by default it listens on 127.0.0.1:3000 at /mcp', async () => {
  const serving = createServer({ name: 'plain', version: '1' }).serve(http({ signals: false }));
  // Another program may have the port, which then shows in the error.
  const where = await serving.then(
    (running) => running.close().then(() => running.url),
    ({ address, port }) => `http://${address}:${port}/mcp`,
  );
  expect(where).toBe('http://127.0.0.1:3000/mcp');
});

test('a limit that is misspelled or makes no sense is refused at once', () => {
  const limited = (limits) => () => createServer({ name: 'limited', version: '1', limits });
  expect(limited({ session: 5 })).toThrow(/no limit "session".*sessions/);
  for (const sessions of [0, -1, Number.NaN, '5']) expect(limited({ sessions })).toThrow(/limits\.sessions must be/);
  expect(limited({ sessions: Infinity, streams: undefined })).not.toThrow();
});
