import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { connectOfficial, httpTransport } from '../support/clients.js';
import { auth, dial, serve, textOf, until } from '../support/guards.js';

const progressIn = (wire) => wire.messages.map(({ params, result }) => params?.progress ?? textOf({ result }));
const countsIn = (wire) => wire.messages.map(({ params }) => params.count);

/** A call that has told its first progress, and whose connection has then been lost. */
async function droppedCall(caller, held) {
  const count = held.length;
  const first = caller.start('hold');
  await until(() => held.length).toBe(count + 1);
  const call = held[count];
  call.ctx.progress(1);
  await until(() => first.messages.length).toBe(1);
  first.drop();
  return { first, progress: call.ctx.progress, finish: call.open };
}

describe.each(['2025-03-26', '2025-06-18', '2025-11-25'])('Last-Event-ID at %s', (revision) => {
  test("replays what a call's stream missed, in order and once, then goes on live", async () => {
    const { url, held } = await serve();
    const caller = await dial(url, 'session', { revision });
    const { first, progress, finish } = await droppedCall(caller, held);
    progress(2);
    progress(3);
    const resumed = await caller.get(first.lastId()).head;
    progress(4);
    finish('done');
    expect(progressIn(await resumed.closed)).toEqual([2, 3, 4, 'done']);
    const ids = [...first.events, ...resumed.events].map(({ id }) => id);
    expect(new Set(ids).size).toBe(ids.length);
    expect((await caller.get(resumed.lastId()).head).status).toBe(204);
  });

  test('gives the answer of a call that has ended meanwhile, and nothing of other streams', async () => {
    const { server, url, held } = await serve();
    const caller = await dial(url, 'session', { revision });
    const standing = await caller.listen();
    const [one, other] = [await droppedCall(caller, held), await droppedCall(caller, held)];
    other.progress(7);
    other.finish('other');
    one.finish('one');
    server.notify('notifications/count', { count: 1 });
    expect(progressIn(await caller.get(one.first.lastId()).closed)).toEqual(['one']);
    expect(progressIn(await caller.get(other.first.lastId()).closed)).toEqual([7, 'other']);
    await until(() => countsIn(standing)).toEqual([1]);
  });

  test('replays what the standing stream missed, which a GET without it does not get', async () => {
    const { server, url } = await serve();
    const caller = await dial(url, 'session', { revision });
    const tell = (count) => server.notify('notifications/count', { count }).delivered;
    const first = await caller.listen();
    tell(1);
    await until(() => countsIn(first)).toEqual([1]);
    first.drop();
    tell(2);
    tell(3);
    const resumed = await caller.get(first.lastId()).head;
    tell(4);
    await until(() => countsIn(resumed)).toEqual([2, 3, 4]);
    const fresh = await caller.listen();
    tell(5);
    await until(() => countsIn(fresh)).toEqual([5]);
    expect(countsIn(resumed)).toEqual([2, 3, 4]);
  });

  test('takes a call over from a connection that the server still believes in', async () => {
    const { url, held } = await serve();
    const caller = await dial(url, 'session', { revision });
    const first = caller.start('hold');
    await until(() => held.length).toBe(1);
    held[0].ctx.progress(1);
    await until(() => first.messages.length).toBe(1);
    const second = await caller.get(first.lastId()).head;
    const third = await caller.get(first.lastId()).head;
    held[0].open('done');
    const all = await Promise.all([first.closed, second.closed, third.closed]);
    expect(all.map(progressIn)).toEqual([[1], [], ['done']]);
  });

  test('of a cancelled call gets 204, so that the client stops coming back', async () => {
    const { url, held } = await serve();
    const caller = await dial(url, 'session', { revision });
    const { first } = await droppedCall(caller, held);
    await caller.cancel(first);
    expect((await caller.get(first.lastId()).head).status).toBe(204);
  });
});

describe('Last-Event-ID', () => {
  test("of someone else's stream is like one that never existed", async () => {
    const { server, url, held } = await serve({}, { auth });
    const ada = await dial(url, 'session', { token: 'ada' });
    const { first, finish } = await droppedCall(ada, held);
    finish('secret');
    const stolen = await ada.get(first.lastId(), { authorization: 'Bearer bob' }).closed;
    const unknown = await ada.get(first.lastId(), { 'mcp-session-id': 'none' }).closed;
    expect([stolen.status, stolen.text]).toEqual([404, unknown.text]);

    for (const [token, id] of [
      ['bob', first.lastId()],
      ['ada', first.lastId()],
      ['bob', `${crypto.randomUUID()}.1`],
      ['bob', 'main.999'],
      ['bob', 'not an id'],
    ]) {
      const stream = await (await dial(url, 'session', { token })).get(id).head;
      server.notify('notifications/count', { count: 1 });
      await until(() => stream.messages.map(({ method }) => method)).toEqual(['notifications/count']);
    }
    expect(progressIn(await ada.get(first.lastId()).closed)).toEqual(['secret']);
  });

  test('gets 404 once the session has ended', async () => {
    const { url, held } = await serve();
    const caller = await dial(url, 'session');
    const { first } = await droppedCall(caller, held);
    await fetch(url, { method: 'DELETE', headers: caller.headers });
    expect((await caller.get(first.lastId()).head).status).toBe(404);
  });

  test('replays only the newest events once limits.historyBytes is used up', async () => {
    const { server, url } = await serve({ historyBytes: 35_000 });
    const caller = await dial(url, 'session');
    const first = await caller.listen();
    await until(first.lastId).toBeDefined();
    first.drop();
    for (const count of [1, 2, 3, 4, 5]) server.notify('notifications/count', { count, text: 'x'.repeat(10_000) });
    server.notify('notifications/count', { count: 6, text: 'too large to keep'.repeat(10_000) });
    server.notify('notifications/count', { count: 7 });
    const resumed = caller.get(first.lastId());
    await until(() => countsIn(resumed)).toEqual([3, 4, 5, 7]);
  });

  test('does not make a slow reader of a client that has much to catch up on', async () => {
    const { server, url } = await serve();
    const caller = await dial(url, 'session');
    const first = await caller.listen();
    await until(first.lastId).toBeDefined();
    first.drop();
    const tell = (count, text) => server.notify('notifications/count', { count, text }).delivered;
    await until(() => tell(0)).toBe(0);
    for (let count = 1; count <= 200; count++) tell(count, 'x'.repeat(100_000));
    const resumed = await caller.get(first.lastId()).head;
    resumed.res.pause();
    await new Promise((resolve) => setTimeout(resolve, 500));
    resumed.res.resume();
    await until(() => countsIn(resumed).at(-1)).toBe(200);
  });

  test('brings a question that was asked while the connection was down', async () => {
    const { server, url, held } = await serve();
    const caller = await dial(url, 'session');
    const { first, finish } = await droppedCall(caller, held);
    held[0].ctx.elicit('Name?', z.object({ name: z.string() })).then(({ content }) => finish(content.name));
    const resumed = caller.get(first.lastId());
    await until(() => resumed.messages[0]?.method).toBe('elicitation/create');
    await caller.post({ id: resumed.messages[0].id, result: { action: 'accept', content: { name: 'Ada' } } });
    expect(textOf((await resumed.closed).messages[1])).toBe('Ada');
    expect(server.notify('notifications/count').delivered).toBe(0);
  });
});

describe('the official client', () => {
  /** A fetch whose responses can be cut, as a proxy would cut them. */
  function cuttable() {
    const cuts = new Set();
    const resumes = [];
    async function cutFetch(url, init) {
      const response = await fetch(url, init);
      if (response.headers.get('content-type') !== 'text/event-stream') return response;
      const start = (controller) => void cuts.add(() => controller.error(new Error('cut')));
      if (new Headers(init.headers).has('last-event-id')) resumes.push(url);
      return new Response(response.body.pipeThrough(new TransformStream({ start })), response);
    }
    function cutAll() {
      for (const cut of cuts) cut();
      cuts.clear();
    }
    return { fetch: cutFetch, cutAll, resumes };
  }

  test.each(['2025-03-26', '2025-06-18', '2025-11-25'])(
    'at %s finishes a call whose stream is cut',
    async (revision) => {
      const { url, held } = await serve();
      const { fetch, cutAll } = cuttable();
      const reconnectionOptions = {
        initialReconnectionDelay: 10,
        maxReconnectionDelay: 10,
        reconnectionDelayGrowFactor: 1,
        maxRetries: 5,
      };
      const transport = httpTransport(url, revision, { fetch, reconnectionOptions });
      const client = await connectOfficial(url, revision, { transport });
      const heard = [];
      const calling = client.callTool({ name: 'hold' }, { onprogress: ({ progress }) => heard.push(progress) });
      await until(() => held.length).toBe(1);
      held[0].ctx.progress(1);
      await until(() => heard).toEqual([1]);
      cutAll();
      held[0].ctx.progress(2);
      await until(() => heard).toEqual([1, 2]);
      held[0].open('done');
      expect([(await calling).content[0].text, heard, held.length]).toEqual(['done', [1, 2], 1]);
    },
  );

  test('polls a silent call whose connections are ended by limits.callStreamMs', async () => {
    const { url, held } = await serve({ callStreamMs: 20, firstByteMs: 1 });
    const { fetch, resumes } = cuttable();
    const client = await connectOfficial(url, '2025-11-25', { transport: httpTransport(url, '2025-11-25', { fetch }) });
    const calling = client.callTool({ name: 'hold' });
    await until(() => resumes.length).toBeGreaterThan(1);
    held[0].open('done');
    expect([(await calling).content[0].text, held.length]).toEqual(['done', 1]);
  });
});

test('limits.callStreamMs leaves alone the clients that would not come back', async () => {
  const { url, held } = await serve({ callStreamMs: 1, firstByteMs: 1, keepAliveMs: 10 });
  for (const [era, revision] of [['modern'], ['session', '2025-06-18']]) {
    const closed = vi.fn();
    const sent = (await dial(url, era, { revision })).start('hold');
    sent.closed.then(closed);
    await until(() => sent.comments.length).toBeGreaterThan(2);
    expect(closed).not.toHaveBeenCalled();
    held.at(-1).open('done');
    expect(textOf(await sent.answer)).toBe('done');
  }
});
