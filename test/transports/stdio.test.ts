import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import { stdio } from 'dragoman-mcp/node';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MODERN } from '../support/clients.js';
import {
  call,
  cancel,
  framesOf,
  hello,
  modern,
  note,
  overPipe,
  PATIENT,
  rpc,
  textOf,
  workshop,
} from '../support/raw.js';

const NEST = '['.repeat(300) + ']'.repeat(300);
const LONG = 'x'.repeat(5000);

async function inSession(options = {}, revision = '2025-06-18', capabilities = { roots: {} }) {
  const shop = workshop(options);
  const pipe = await overPipe(shop.server);
  pipe.send(hello(revision, capabilities));
  await pipe.next();
  return { ...shop, ...pipe };
}

test('any spelling and any chunking of the input gives the same answers', async () => {
  const messageBytes = 1500;
  const line = fc.record({
    kind: fc.constantFrom('good', 'good', 'good', 'garbage', 'oversized'),
    text: fc.string({
      unit: fc.oneof(
        fc.constantFrom('\n', '\r', '"', '\\', '\u2028', '🍵', 'é'),
        fc.string({ unit: 'grapheme', maxLength: 1 }),
      ),
    }),
    before: fc.constantFrom('', '', '\ufeff', '\n', '\r\n \t\r\n', '  '),
    after: fc.constantFrom('\n', '\r\n', ' \n', '\n\n'),
  });
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 3000 })), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(line, { maxLength: 8 }),
    sizes,
    fc.boolean(),
    async (lines, sizes, cutShort) => {
      const spelled = lines.map(({ kind, text, before, after }, index) => {
        const padding = kind === 'oversized' ? '🍵'.repeat(messageBytes / 2) : '';
        const { id, ...message } = modern(call(index, 'echo', { text: `>${text}`, padding }));
        const json = JSON.stringify(index % 2 ? { id, ...message } : { ...message, id });
        return before + (kind === 'garbage' ? json.slice(0, -1) : json) + after;
      });
      const bytes = Buffer.from(cutShort ? spelled.join('').trimEnd() : spelled.join(''));
      const { input, end } = await overPipe(workshop({ limits: { messageBytes } }).server);
      for (let at = 0, turn = 0; at < bytes.length; turn++) {
        const size = sizes[turn % sizes.length];
        input.write(bytes.subarray(at, at + size));
        at += size;
      }
      const expected = lines.map(
        ({ kind, text }, id) =>
          ({ good: [id, `>${text}`], garbage: [undefined, -32700], oversized: [id, -31004] })[kind],
      );
      const told = (await end()).map((frame) => [frame.id, frame.error?.code ?? textOf(frame)]);
      expect(told.sort()).toEqual(expected.sort());
    },
  );
  await fc.assert(property, { seed: 20260728, numRuns: 150 });
});

test('text that some readers take for the end of a line goes out escaped', async () => {
  const { output, send, next } = await overPipe(workshop().server);
  let written = '';
  output.on('data', (chunk) => (written += chunk));
  send(modern(call(1, 'echo', { text: 'a\u2028b\u2029c\u0085d' })));
  expect(textOf(await next())).toBe('a\u2028b\u2029c\u0085d');
  expect(written).toContain(String.raw`a\u2028b\u2029c\u0085d`);
});

describe('a bad line', () => {
  test.each([
    ['garbage', 'hello?', null, -32700, 'begins "hello?"'],
    ["another protocol's framing", 'Content-Length: 52\r', null, -32700, 'Content-Length'],
    ['UTF-16', [...'{"jsonrpc"'].join('\0'), null, -32700, 'UTF-8'],
    ['two messages', '{}{}', null, -32700, 'not valid JSON'],
    ['null', 'null', null, -32600, 'must be an object'],
    ['another version', { ...rpc(7, 'ping'), jsonrpc: '1.0' }, 7, -32600, '"jsonrpc"'],
    ['no method', rpc(7, undefined), 7, -32600, '"method"'],
    ['a list of parameters', rpc(7, 'ping', [1]), 7, -32602, '"params"'],
    ['an id that JSON would round', '{"jsonrpc":"2.0","id":9007199254740993,"method":"ping"}', null, -32600, '53 bits'],
    ['an object for an id', rpc({}, 'ping'), null, -32600, '"id"'],
    ['a long id', rpc(LONG.slice(0, 3000), 'ping'), null, -31004, 'nameLength'],
    ['a batch', [rpc(7, 'ping')], null, -32600, 'batches'],
    ['a deep nest', `{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":${NEST}}}`, 7, -31004, 'depth'],
    ['too much, id first', call(7, 'echo', { text: LONG }), 7, -31004, 'messageBytes'],
    [
      'too much, id last',
      `{"method": "ping", "params": {"a": "${LONG}"}, "id": "b", "jsonrpc": "2.0"}`,
      'b',
      -31004,
      'messageBytes',
    ],
    [
      'too much, with an id only inside',
      note('ping', { id: 1, text: LONG, more: { a: 1, id: 1 } }),
      null,
      -31004,
      'messageBytes',
    ],
    ['too much garbage', LONG, null, -31004, 'messageBytes'],
  ])('%s gets one error, and the calls around it go on', async (_, line, id, code, cause) => {
    const { send, next, end, holding } = await inSession({ limits: { messageBytes: 4096 } });
    send(call(1, 'hold'), line, call(2, 'echo'));
    expect(await next()).toMatchObject({ id, error: { code, message: expect.stringContaining(cause) } });
    expect(textOf(await next())).toBe('hello');
    (await holding()).release();
    expect((await end()).map(textOf)).toEqual(['released it']);
  });

  test.each([
    ['an error', { jsonrpc: '2.0', id: null, error: { code: -32700, message: 'Parse error' } }],
    ['a malformed error', { id: 1, error: 'no' }],
    ['an oversized error', { jsonrpc: '2.0', id: 1, error: { code: 1, message: LONG } }],
    ['a deep result', `{"result":${NEST},"id":1}`],
    ['an answer to nothing', { jsonrpc: '2.0', id: 1, method: null, result: {}, error: null }],
    ['an unknown notification', note('tools/call', { name: 'echo' })],
    ['a notification with a null id', rpc(null, 'notifications/initialized')],
    ['a notification with bad parameters', note('notifications/cancelled', [1])],
  ])('%s is never answered', async (_, line) => {
    const { send, end } = await inSession({ limits: { messageBytes: 4096 } });
    send(line);
    expect(await end()).toEqual([]);
  });

  test('an oversized answer fails its question', async () => {
    const { send, next } = await inSession({ limits: { messageBytes: 4096 } });
    send(call(1, 'where'));
    send({ result: { roots: [{ uri: LONG }] }, jsonrpc: '2.0', id: (await next()).id });
    expect((await next()).result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('messageBytes') }],
    });
  });

  test('has no id where the revision allows none to be null', async () => {
    const { send, next } = await inSession({}, '2025-11-25');
    send('?');
    expect(await next()).not.toHaveProperty('id');
  });
});

test('empty maps written as lists or null, and ids of every legal kind, are understood', async () => {
  const { send, end } = await inSession({}, '2025-06-18', []);
  const ids = [0, -1, '', '0', 'a"\n', Number.MAX_SAFE_INTEGER];
  send(...ids.map((id, index) => rpc(id, 'ping', index % 2 ? [] : null)));
  expect(await end()).toEqual(ids.map((id) => ({ jsonrpc: '2.0', id, result: {} })));
});

describe('the two eras', () => {
  test('share one pipe', async () => {
    const { send, end } = await overPipe(workshop().server.tool('revision', (_, ctx) => ctx.revision));
    send(modern(call(1, 'revision')), hello('2025-03-26'), call(2, 'revision'), modern(call(3, 'revision')));
    const answers = (await end()).filter(({ id }) => id > 0).sort((a, b) => a.id - b.id);
    expect(answers.map(textOf)).toEqual([MODERN, '2025-03-26', MODERN]);
  });

  test('a request that belongs to neither is told of both ways in, though a ping is answered', async () => {
    const { send, end } = await overPipe(workshop().server);
    send(
      call(1, 'echo'),
      modern(call(2, 'echo'), { 'io.modelcontextprotocol/protocolVersion': '2025-11-25' }),
      rpc(3, 'ping'),
    );
    expect(await end()).toMatchObject([
      { error: { code: -32602, message: expect.stringMatching(/_meta.*initialize/) } },
      { error: { code: -32022, message: expect.stringContaining('initialize') } },
      { result: {} },
    ]);
  });

  test.each(['server/discover', 'subscriptions/listen'])('a session has no %s', async (method) => {
    const { send, next } = await inSession();
    send(rpc(1, method));
    expect((await next()).error.code).toBe(-32601);
  });

  test('a second initialize starts the session afresh', async () => {
    const { server, send, next } = await inSession();
    send(rpc(1, 'resources/subscribe', { uri: 'notes://1' }));
    await next();
    expect(server.resourceUpdated('notes://1').delivered).toBe(1);
    await next();
    send(hello('2024-11-05'));
    expect((await next()).result.protocolVersion).toBe('2024-11-05');
    await expect.poll(() => server.resourceUpdated('notes://1').delivered, PATIENT).toBe(0);
  });

  test('a batch in 2025-03-26 is answered as one line, without what was cancelled', async () => {
    const { send, end } = await inSession({}, '2025-03-26');
    send([call(1, 'hold'), rpc(2, 'ping'), note('notifications/x'), 7], cancel(1), [note('notifications/x')]);
    expect(await end()).toMatchObject([
      [
        { id: 2, result: {} },
        { id: null, error: { code: -32600 } },
      ],
    ]);
  });

  test('a modern subscription that the server ends gets its result, and is called off', async () => {
    const { send, next, rest, running } = await overPipe(workshop().server);
    for (const id of ['mine', 'theirs']) {
      send(modern(rpc(id, 'subscriptions/listen', { notifications: { toolsListChanged: true } })));
      await next();
    }
    send(cancel('mine'), rpc(1, 'ping'));
    await next();
    await running.close();
    expect(await rest()).toMatchObject([{ id: 'theirs', result: { resultType: 'complete' } }, cancel('theirs')]);
  });

  test('a sample that mentions tools needs a client that has them', async () => {
    const { server, send, next } = await inSession({}, '2025-11-25', { sampling: {} });
    const messages = [{ role: 'user', content: [{ type: 'tool_result', toolUseId: '1', content: [] }] }];
    server.use((_, ctx) => ctx.sample({ messages, maxTokens: 1 }));
    send(call(1, 'echo'));
    expect((await next()).error.message).toContain('sampling.tools');
  });
});

describe.each([
  ['legacy', (message) => message],
  ['modern', modern],
])('cancelling a %s call', (_, spell) => {
  test('aborts it, frees its id, and sends nothing for it', async () => {
    const { send, end, holding } = await inSession();
    send(spell(call(1, 'hold')));
    const { signal } = await holding();
    send(cancel(1), cancel(1), spell(call(1, 'echo')));
    expect((await end()).map(textOf)).toEqual(['hello']);
    expect(signal.aborted).toBe(true);
  });

  test('that races the result, or names nothing, gives no second reply', async () => {
    const { send, next, end, holding } = await inSession();
    send(spell(call(1, 'hold')), ...['1', 2, null, undefined, [1]].map(cancel));
    (await holding()).release();
    expect(textOf(await next())).toBe('released it');
    send(cancel(1), spell(call(2, 'hold', { key: 'close' })));
    (await holding('close')).release();
    send(cancel(2));
    expect((await end()).length).toBeLessThan(2);
  });
});

test('a call that is cancelled while it waits for the handshake never runs', async () => {
  const handler = vi.fn(() => 'ran');
  const { send, end } = await overPipe(workshop().server.tool('pay', handler));
  send(hello('2025-06-18'), call(1, 'pay'), cancel(1));
  expect((await end()).map(({ id }) => id)).toEqual([0]);
  expect(handler).not.toHaveBeenCalled();
});

test('cancelling a call withdraws its question', async () => {
  const { send, next, end } = await inSession();
  send(call(1, 'where'));
  const question = await next();
  send(cancel(1));
  expect(await next()).toEqual(cancel(question.id));
  expect(await end()).toEqual([]);
});

test('a modern id cannot be used twice at once', async () => {
  const { send, next, holding } = await inSession();
  send(modern(call(1, 'hold')), modern(call(1, 'echo')), cancel(1));
  expect((await next()).error.message).toContain('still running');
  expect((await holding()).signal.aborted).toBe(true);
});

describe('the end of input', () => {
  test('fails an open question at once', async () => {
    const { send, next, end } = await inSession();
    send(call(1, 'where'));
    await next();
    expect(await end()).toMatchObject([{ id: 1, error: { message: expect.stringContaining('went away') } }]);
  });

  test.each([
    ['is destroyed', (input) => input.destroy()],
    ['fails', (input) => input.destroy(new Error('reset'))],
  ])('is also when it %s', async (_, spoil) => {
    const onClose = vi.fn();
    const { input, running } = await inSession({ onClose });
    spoil(input);
    await running.closed;
    expect(onClose).toHaveBeenCalledOnce();
  });

  test('may have come before serving began', async () => {
    const input = new PassThrough().end().resume();
    await new Promise((resolve) => input.once('close', resolve));
    const running = await workshop().server.serve(stdio({ input, output: new PassThrough() }));
    await expect(running.closed).resolves.toBeUndefined();
  });
});

test('one socket may be both the input and the output', async () => {
  const listener = createServer({ allowHalfOpen: true }, async (socket) => {
    await (await workshop().server.serve(stdio({ input: socket, output: socket }))).closed;
    socket.end();
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  const socket = connect(listener.address().port, '127.0.0.1').end(JSON.stringify(modern(call(1, 'echo'))));
  expect((await framesOf(socket).rest()).map(textOf)).toEqual(['hello']);
});

test('a client that does not read is not read either, and loses nothing', async () => {
  const { input, output, send, next } = await inSession({ limits: { outputBytes: 100_000 } });
  output.pause();
  const ids = Array.from({ length: 50 }, (_, index) => index + 1);
  for (const id of ids) send(call(id, 'echo', { text: LONG }));
  await expect.poll(() => input.isPaused(), PATIENT).toBe(true);
  send(rpc(51, 'ping'));
  output.resume();
  for (const id of [...ids, 51]) expect((await next()).id).toBe(id);
});

test('a subscription carries only the kinds of change that it asked for, whatever a dispatcher sends', async () => {
  async function dispatch({ method, params }, ctx) {
    if (method === 'server/discover') return { capabilities: { tools: { listChanged: true } } };
    ctx.notify('notifications/subscriptions/acknowledged', params);
    await heard;
    ctx.notify('notifications/prompts/list_changed');
    ctx.notify('notifications/resources/updated', { uri: 'notes://1' });
    ctx.notify('notifications/tools/list_changed');
    return {};
  }
  const { send, next } = await overPipe(workshop({ dispatcher: { dispatch } }).server);
  const heard = next();
  send(modern(rpc(1, 'subscriptions/listen', { notifications: { toolsListChanged: true } })));
  await heard;
  expect((await next()).method).toBe('notifications/tools/list_changed');
});
