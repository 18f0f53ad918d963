import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { inputRequired } from 'dragoman-mcp';
import { describe, expect, test, vi } from 'vitest';
import { connectOfficial, REVISIONS } from '../support/clients.js';
import {
  aborted,
  answerOf,
  auth,
  dial,
  ERAS,
  expectRefusal,
  headOf,
  serve,
  socketTo,
  textOf,
  until,
} from '../support/guards.js';

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isAlive = async (caller) => (await caller.send('ping').answer).result !== undefined;

/** Opens the stream of one more client, and returns it with the refusal if there was one. */
async function listening(url, era, token) {
  const stream = await (await dial(url, era, { token })).listen();
  return { stream, refusal: stream.status === 200 ? undefined : answerOf(await stream.closed) };
}

describe.each(ERAS)('capacity (%s)', (era) => {
  test('requests in flight are limited, and a cancellation still gets through and frees a place', async () => {
    const { url, held } = await serve({ requests: 2 });
    const caller = await dial(url, era);
    const [first] = [caller.start('hold'), caller.start('hold')];
    await until(() => held.length).toBe(2);
    expectRefusal(await caller.call('echo'), 'requests', 503);
    await caller.cancel(first);
    await until(() => caller.text('echo')).toBe('ok');
  });

  test('one verified caller may hold a tenth of the requests, and others go on', async () => {
    const { url, held } = await serve({ requests: 20 }, { auth });
    const [ada, bob] = [await dial(url, era, { token: 'ada' }), await dial(url, era, { token: 'bob' })];
    const holding = [ada.call('hold'), ada.call('hold')];
    await until(() => held.length).toBe(2);
    expectRefusal(await ada.call('echo'), 'callerShare', 503);
    expect(await bob.text('echo')).toBe('ok');
    held[0].open('done');
    await Promise.race(holding);
    expect(await ada.text('echo')).toBe('ok');
  });

  test('open streams are limited while calls go on, and a closed one frees its place', async () => {
    const { url } = await serve({ streams: 2 });
    const caller = await dial(url, era);
    await caller.listen();
    const { stream } = await listening(url, era);
    expectRefusal((await listening(url, era)).refusal, 'streams', 503);
    expect(await caller.text('echo')).toBe('ok');
    stream.drop();
    await until(async () => (await listening(url, era)).stream.status).toBe(200);
  });

  test('one verified caller may hold a tenth of the streams', async () => {
    const { url } = await serve({ streams: 10 }, { auth });
    await listening(url, era, 'ada');
    expectRefusal((await listening(url, era, 'ada')).refusal, 'callerShare', 503);
    expect((await listening(url, era, 'bob')).refusal).toBeUndefined();
  });

  test('subscriptions are limited', async () => {
    const { server, url } = await serve({ subscriptions: 2 });
    server.resource('note://{id}', ({ id }) => id);
    const caller = await dial(url, era);
    const uris = ['note://1', 'note://2', 'note://3'];
    const subscribe = (uri) => caller.send('resources/subscribe', { uri }).answer;
    if (era === 'modern') {
      const listen = caller.send('subscriptions/listen', { notifications: { resourceSubscriptions: uris } });
      return expectRefusal(await listen.answer, 'subscriptions');
    }
    for (const uri of [uris[0], uris[1], uris[1]]) expect((await subscribe(uri)).result).toEqual({});
    expectRefusal(await subscribe(uris[2]), 'subscriptions');
    await caller.send('resources/unsubscribe', { uri: uris[0] }).answer;
    expect((await subscribe(uris[2])).result).toEqual({});
  });

  test('a journal holds 1 MiB', async () => {
    const { server, url } = await serve();
    server.tool('keep', async ({ size }, ctx) => `${(await ctx.step('text', () => 'x'.repeat(size))).length}`);
    const caller = await dial(url, era);
    expect(await caller.text('keep', { size: 1_000_000 })).toBe('1000000');
    expectRefusal(await caller.call('keep', { size: 1024 * 1024 }), 'journalBytes');
  });

  test('a question is good for limits.questionMs', async () => {
    const { server, url } = await serve({ questionMs: 20 });
    server.tool('ask', (_, ctx) => ctx.roots());
    const caller = await dial(url, era, { capabilities: { roots: {} } });
    const answer = await caller.call('ask');
    if (era !== 'modern') return expectRefusal(answer, 'questionMs');
    await pause(30);
    const late = await caller.send('tools/call', { name: 'ask', requestState: answer.result.requestState }).answer;
    expect(late.error.message).toContain('limits.questionMs');
  });

  test('a list has 1,000 entries a page', async () => {
    const { server, url } = await serve();
    for (let count = 0; count < 999; count++) server.tool(`tool${count}`, () => '');
    const caller = await dial(url, era);
    const { result } = await caller.send('tools/list').answer;
    const rest = await caller.send('tools/list', { cursor: result.nextCursor }).answer;
    expect([result.tools.length, rest.result.tools.length]).toEqual([1000, 1]);
    if (era === 'modern') expect(result).toMatchObject({ cacheScope: 'private', ttlMs: 0 });
  });
});

test('pipelined streams give their places back when the connection goes', async () => {
  const { url } = await serve({ streams: 20 });
  const caller = await dial(url, 'session');
  const { socket } = socketTo(url);
  socket.write(headOf('GET', url, caller.headers).repeat(20));
  await until(() => socket.bytesRead).toBeGreaterThan(0);
  expectRefusal((await listening(url, 'session')).refusal, 'streams', 503);
  socket.destroy();
  for (let count = 0; count < 20; count++) await until(async () => (await caller.listen()).status).toBe(200);
});

describe('sessions', () => {
  test('when full, the one that has been idle longest goes', async () => {
    const { url } = await serve({ sessions: 2 });
    const [older, newer] = [await dial(url, 'session'), await dial(url, 'session')];
    await isAlive(older);
    const third = await dial(url, 'sse');
    expect([await isAlive(older), await isAlive(third)]).toEqual([true, true]);
    expect((await newer.send('ping').answer).status).toBe(404);
  });

  test('when all are in use, a new one is refused, and those that exist go on', async () => {
    const { url, held } = await serve({ sessions: 3 });
    const callers = [await dial(url, 'session'), await dial(url, 'session'), await dial(url, 'sse')];
    await callers[0].listen();
    const calling = callers[1].call('hold');
    await until(() => held.length).toBe(1);
    for (const era of ['session', 'sse']) expectRefusal((await dial(url, era)).greeting, 'sessions', 503);
    for (const caller of [...callers, await dial(url, 'modern')]) expect(await caller.text('echo')).toBe('ok');
    held[0].open('done');
    await calling;
    expect(await isAlive(await dial(url, 'session'))).toBe(true);
  });

  test('an idle one expires, but never one with an open stream or a running call', async () => {
    const { url, held } = await serve({ sessionIdleMs: 600 });
    const streaming = await dial(url, 'session');
    const stream = await streaming.listen();
    const calling = await dial(url, 'session');
    const call = calling.start('hold');
    await until(() => held.length).toBe(1);
    call.drop();
    const [sse, idle] = [await dial(url, 'sse'), await dial(url, 'session')];
    // Asking counts as use, so each look waits out a whole idle time.
    const outlives = (caller) => pause(700).then(() => isAlive(caller));
    await until(() => outlives(idle)).toBe(false);
    expect(await Promise.all([streaming, calling, sse].map(isAlive))).toEqual([true, true, true]);
    stream.drop();
    await until(() => outlives(streaming)).toBe(false);
  });

  test.each(['session', 'sse'])('a call that keeps returning inputRequired is stopped (%s)', async (era) => {
    const { server, url } = await serve();
    const again = vi.fn(() => inputRequired({ state: 'again' }));
    server.tool('loop', again);
    expectRefusal(await (await dial(url, era)).call('loop'), 'rounds');
    expect(again).toHaveBeenCalledTimes(100);
  });

  test('one that subscribes again and again lets go of its earlier subscriptions', async () => {
    setFlagsFromString('--expose-gc');
    const collectGarbage = runInNewContext('gc');
    const { server, url } = await serve();
    const listens = [];
    server.use(({ method }, ctx, next) => {
      if (method === 'subscriptions/listen') listens.push(new WeakRef(ctx));
      return next();
    });
    const caller = await dial(url, 'sse');
    for (let count = 0; count < 10; count++) await caller.listen();
    expect(listens.length).toBeGreaterThan(10);
    await until(() => collectGarbage() ?? listens.filter((each) => each.deref()).length).toBeLessThan(3);
  });

  test("a client's self-description is limited", async () => {
    const capabilities = { experimental: { padding: { text: 'x'.repeat(64 * 1024) } } };
    const { url } = await serve();
    for (const era of ['session', 'sse'])
      expectRefusal((await dial(url, era, { capabilities })).greeting, 'sessionBytes');
  });
});

describe.each(REVISIONS)('the official client at %s', (revision) => {
  test('is told that the server is full, and then goes on', async () => {
    const { url, held } = await serve({ requests: 1 });
    const client = await connectOfficial(url, revision);
    const holding = client.callTool({ name: 'hold' });
    await until(() => held.length).toBe(1);
    await expect(client.callTool({ name: 'echo' })).rejects.toThrow(/limits\.requests/);
    held[0].open('done');
    await holding;
    expect(textOf({ result: await client.callTool({ name: 'echo' }) })).toBe('ok');
  });

  test('is answered when timeoutMs aborts the handler, whether or not the handler stops', async () => {
    const { server, url } = await serve({ requests: 1 });
    const reasons = [];
    server.tool('slow', { timeoutMs: 30 }, async ({ stops }, { signal }) => {
      await aborted(signal);
      reasons.push(signal.reason.name);
      return stops ? 'late' : new Promise(() => {});
    });
    const client = await connectOfficial(url, revision);
    for (const stops of [false, true]) {
      const result = await client.callTool({ name: 'slow', arguments: { stops } });
      expect([result.isError, textOf({ result })]).toEqual([true, expect.stringMatching(/30 ms.*timeoutMs/)]);
    }
    expect(reasons).toEqual(['TimeoutError', 'TimeoutError']);
  });
});
