import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MODERN, quiet, REVISIONS } from '../support/clients.js';
import {
  answerOf,
  BINDINGS,
  call,
  cancel,
  eventsOf,
  hello,
  note,
  PATIENT,
  rpc,
  textOf,
  workshop,
} from '../support/raw.js';

const LEGACY = REVISIONS.filter((revision) => revision !== MODERN);
const rootsAnswer = ({ id }, uri = 'file:///here') => ({ jsonrpc: '2.0', id, result: { roots: [{ uri }] } });
const ping = async (session) => (await session.post(rpc(1, 'ping'))).status;

describe.each(BINDINGS)('legacy sessions through %s', (_, serve) => {
  test.each([
    ...LEGACY.map((revision) => [revision, revision]),
    ...[MODERN, '2099-01-01', '2024-10-07', 1, undefined].map((offer) => [offer, '2025-11-25']),
  ])('an offer of %s is answered with %s', async (offer, agreed) => {
    const response = await (await serve(workshop().server)).post(hello(offer), {
      'mcp-protocol-version': offer?.toString(),
    });
    expect(response.headers.get('mcp-session-id')).toMatch(/^[!-~]{20,}$/);
    expect((await response.json()).result.protocolVersion).toBe(agreed);
  });

  test.each(['', 'two words', 'é', 'a\r\nb: c'])('%j from ids() is never sent as a session id', async (id) => {
    const error = vi.fn();
    const client = await serve(workshop({ ids: () => id, logger: { ...quiet, error } }).server);
    expect((await client.post(hello('2025-11-25'))).status).toBe(500);
    expect(error.mock.lastCall[0].err.message).toContain('ids()');
  });

  test('an initialize that fails leaves no session', async () => {
    const client = await serve(workshop({ limits: { sessions: 2 } }).server);
    const session = await client.session();
    for (const capabilities of ['all', { padding: 'x'.repeat(70_000) }, 42]) {
      const response = await client.post(hello('2025-11-25', capabilities));
      expect([response.headers.get('mcp-session-id'), await response.json()]).toMatchObject([null, { error: {} }]);
    }
    expect(await ping(session)).toBe(200);
  });

  test.each(['POST', 'GET', 'DELETE'])('%s needs a live session, and a revision that exists', async (method) => {
    const client = await serve(workshop().server);
    const [live, ended] = [await client.session(), await client.session()];
    expect((await ended.delete()).status).toBe(200);
    async function status(id, revision = undefined) {
      const headers = { 'content-type': 'application/json', 'mcp-session-id': id, 'mcp-protocol-version': revision };
      return (await client.send(method, '/mcp', { headers, body: method === 'POST' ? rpc(1, 'ping') : undefined }))
        .status;
    }
    expect([await status(undefined), await status(''), await status(live.id, 'latest')]).toEqual([400, 400, 400]);
    expect([await status('unknown'), await status(ended.id), await status('__proto__')]).toEqual([404, 404, 404]);
    expect(await status(live.id, '2025-03-26')).toBe(200);
  });

  test("DELETE cancels the session's calls and ends its streams", async () => {
    const { server, holding } = workshop();
    const session = await (await serve(server)).session();
    const events = eventsOf(await session.get());
    const calling = session.post(call(1, 'hold'));
    const { signal } = await holding();
    await session.delete();
    expect([signal.aborted, await events.rest(), await answerOf(calling)]).toEqual([true, [], undefined]);
    expect(server.notify('notifications/tools/list_changed')).toEqual({ delivered: 0, skipped: 0 });
  });

  test('endless initialize pushes out the longest idle, and never one in use', async () => {
    const client = await serve(workshop({ limits: { sessions: 3 } }).server);
    const streaming = await client.session();
    await streaming.get();
    const sessions = [];
    for (let count = 0; count < 10; count++) sessions.push(await client.session());
    expect(await Promise.all([streaming, ...sessions].map(ping))).toEqual([200, ...Array(8).fill(404), 200, 200]);
    for (const session of sessions.slice(-2)) await session.get();
    const full = await client.post(hello('2025-11-25'));
    expect([full.status, full.headers.has('retry-after')]).toEqual([503, true]);
    expect((await full.json()).error.message).toContain('limits.sessions');
  });

  test('an idle session expires, but not one with a stream or a running call', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { server, holding } = workshop();
    const client = await serve(server);
    const streaming = await client.session();
    await streaming.get();
    const calling = await client.session();
    const answer = answerOf(calling.post(call(2, 'hold')));
    const { release } = await holding();
    const idle = await client.session();
    for (const [minutes, status] of [
      [59, 200],
      [59, 200],
      [61, 404],
    ]) {
      vi.advanceTimersByTime(minutes * 60_000);
      expect(await ping(idle)).toBe(status);
    }
    expect([await ping(streaming), await ping(calling)]).toEqual([200, 200]);
    release();
    expect(textOf(await answer)).toBe('released it');
  });

  test('of two GET streams, only one gets a message', async () => {
    const { server } = workshop();
    const session = await (await serve(server)).session();
    const [older, newer] = [eventsOf(await session.get()), eventsOf(await session.get())];
    await expect.poll(() => server.notify('notifications/news').delivered, PATIENT).toBe(1);
    await session.delete();
    expect([...(await older.rest()), ...(await newer.rest())]).toEqual([note('notifications/news')]);
  });

  test('updates come between subscribe and unsubscribe', async () => {
    const { server } = workshop();
    const session = await (await serve(server)).session();
    const events = eventsOf(await session.get());
    for (const [id, method] of [
      'ping',
      'resources/subscribe',
      'resources/subscribe',
      'resources/unsubscribe',
    ].entries()) {
      expect((await answerOf(session.post(rpc(id + 1, method, { uri: 'notes://1' })))).result).toEqual({});
      server.resourceUpdated('notes://1');
    }
    await session.delete();
    expect(await events.rest()).toEqual(Array(2).fill(note('notifications/resources/updated', { uri: 'notes://1' })));
  });

  test('two sessions use one id at once, and each can cancel only its own', async () => {
    const { server, holding } = workshop();
    const client = await serve(server);
    const [ada, bob] = [await client.session(), await client.session()];
    const answers = [ada.post(call(1, 'hold', { key: 'ada' })), bob.post(call(1, 'hold', { key: 'bob' }))];
    const [hers, his] = [await holding('ada'), await holding('bob')];
    for (const id of [2, '1', null, undefined, { id: 1 }]) expect((await bob.post(cancel(id))).status).toBe(202);
    await ada.post(cancel(1));
    expect([hers.signal.aborted, his.signal.aborted]).toEqual([true, false]);
    his.release();
    expect(await Promise.all(answers.map(answerOf))).toMatchObject([undefined, { id: 1, result: {} }]);
    expect((await bob.post(cancel(1))).status).toBe(202);
  });

  test('a server that offered no tasks ignores a request for one', async () => {
    const session = await (await serve(workshop().server)).session('2025-11-25');
    expect(textOf(await answerOf(session.post(rpc(1, 'tools/call', { name: 'echo', task: {} }))))).toBe('hello');
  });

  test('a disconnect is not a cancellation', async () => {
    const { server, holding } = workshop();
    const session = await (await serve(server)).session();
    const leaving = new AbortController();
    const calling = session.post(call(2, 'hold'), {}, leaving).catch(() => {});
    const { signal, release } = await holding();
    leaving.abort();
    await calling;
    expect([await ping(session), signal.aborted]).toEqual([200, false]);
    release();
  });

  test("with no GET stream, a question goes out on the call's own, and only its session can answer", async () => {
    const client = await serve(workshop().server);
    const [session, stranger] = [await client.session('2025-06-18', { roots: {} }), await client.session()];
    const events = eventsOf(await session.post(call(1, 'where')));
    const question = await events.next();
    expect(question.method).toBe('roots/list');
    await stranger.post(rootsAnswer(question, 'file:///forged'));
    await session.post(rootsAnswer(question));
    expect((await events.rest()).map(textOf)).toEqual(['file:///here']);
  });

  test('a client that takes only JSON is asked on its GET stream, and told when it has none', async () => {
    const { server } = workshop();
    const session = await (await serve(server)).session('2025-06-18', { roots: { listChanged: true } });
    const where = (id) => answerOf(session.post(call(id, 'where'), { accept: 'application/json' }));
    expect((await where(1)).error.message).toContain('cannot take');
    const leaving = new AbortController();
    const events = eventsOf(await session.get(leaving.signal));
    const answer = where(2);
    await session.post(rootsAnswer(await events.next()));
    expect(textOf(await answer)).toBe('file:///here');
    await session.post(note('notifications/roots/list_changed'));
    leaving.abort();
    await expect.poll(() => server.notify('notifications/news').delivered, PATIENT).toBe(0);
    expect((await where(3)).error.message).toContain('cannot take');
  });

  describe('a batch', () => {
    test('gets one answer for each request and each fault', async () => {
      const session = await (await serve(workshop().server)).session('2025-03-26');
      const answers = await answerOf(session.post([call(1, 'echo'), note('notifications/x'), 7, rpc(2, 'unheard/of')]));
      expect(answers.map(({ id, error }) => `${id} ${error?.code}`).sort()).toEqual([
        '1 undefined',
        '2 -32601',
        'null -32600',
      ]);
      expect(await answerOf(session.post([rpc(3, 'ping')]))).toEqual([{ jsonrpc: '2.0', id: 3, result: {} }]);
      expect((await session.post([note('notifications/x'), cancel(9)])).status).toBe(202);
    });

    test('becomes a stream when a member asks a question', async () => {
      const session = await (await serve(workshop().server)).session('2025-03-26', { roots: {} });
      const events = eventsOf(await session.post([rpc(1, 'ping'), call(2, 'where')]));
      const first = [await events.next(), await events.next()];
      await session.post([rootsAnswer(first.find(({ method }) => method))]);
      expect([...first, ...(await events.rest())].filter(({ result }) => result).map(({ id }) => id)).toEqual([1, 2]);
    });

    test.each([
      ['2024-11-05', [rpc(1, 'ping')], 'Only MCP 2025-03-26'],
      ['2025-06-18', [rpc(1, 'ping')], 'Only MCP 2025-03-26'],
      ['2025-11-25', [note('notifications/x')], 'Only MCP 2025-03-26'],
      ['2025-03-26', [], 'empty'],
      ['2025-03-26', [hello('2025-03-26')], 'initialize cannot'],
      ['2025-03-26', [1, 2, 3].map((id) => rpc(id, 'ping')), 'limits.batch'],
    ])('in %s, %j is refused', async (revision, batch, cause) => {
      const session = await (await serve(workshop({ limits: { batch: 2 } }).server)).session(revision);
      const response = await session.post(batch);
      expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining(cause)]);
    });
  });

  describe('with sessions: false', () => {
    const serverless = () =>
      serve(
        workshop().server.tool('revision', (_, ctx) => ctx.revision),
        { sessions: false },
      );

    test('initialize gives no id, and promises nothing that needs one', async () => {
      const response = await (await serverless()).post(hello('2025-06-18'));
      expect(response.headers.get('mcp-session-id')).toBeNull();
      const { protocolVersion, capabilities } = (await response.json()).result;
      expect(protocolVersion).toBe('2025-06-18');
      expect(capabilities).toEqual({ tools: {}, prompts: {}, resources: {}, completions: {} });
    });

    test.each([[undefined, '2025-03-26'], ...LEGACY.map((revision) => [revision, revision])])(
      'a request that names %s is served as %s',
      async (named, revision) => {
        const client = await serverless();
        const headers = { 'mcp-protocol-version': named, 'mcp-session-id': 'left over' };
        expect(textOf(await answerOf(client.post(call(1, 'revision'), headers)))).toBe(revision);
        expect((await client.post([rpc(1, 'ping')], headers)).status).toBe(revision === '2025-03-26' ? 200 : 400);
        expect((await client.post(note('notifications/initialized'), headers)).status).toBe(202);
        expect((await answerOf(client.post(call(1, 'where'), headers))).error.message).toContain('cannot take');
      },
    );

    test.each(['GET', 'DELETE'])('%s is 405', async (method) => {
      expect((await (await serverless()).send(method, '/mcp')).status).toBe(405);
    });

    test('a subscription that can never deliver is acknowledged, then completed', async () => {
      const subscribe = rpc(1, 'subscriptions/listen', { notifications: { toolsListChanged: true } });
      const [acknowledged, completed] = await eventsOf(await (await serverless()).postModern(subscribe)).rest();
      expect(acknowledged.params.notifications).toEqual({});
      expect(completed).toMatchObject({ id: 1, result: { resultType: 'complete' } });
    });
  });

  test('close() lets a call finish and be answered its question, refuses new ones, and may be called twice', async () => {
    const client = await serve(workshop().server);
    const session = await client.session('2025-11-25', { roots: {} });
    const standing = eventsOf(await session.get());
    const events = eventsOf(await session.post(call(2, 'where')));
    const question = await events.next();
    const closing = [client.close(), client.close()];
    expect((await client.postModern(call(1, 'echo'))).status).toBe(503);
    await session.post(rootsAnswer(question));
    expect([(await events.rest()).map(textOf), await standing.rest()]).toEqual([['file:///here'], []]);
    await Promise.all([...closing, client.close()]);
  });
});
