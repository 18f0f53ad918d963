import { describe, expect, test } from 'vitest';
import { MODERN } from '../support/clients.js';
import { answerOf, BINDINGS, call, eventsOf, hello, modern, note, rpc, textOf, workshop } from '../support/raw.js';

const JSON_TYPE = 'application/json';
const SSE = 'text/event-stream';

describe.each(BINDINGS)('HTTP as clients spell it, through %s', (_, serve) => {
  /** Posts in both eras, which must agree. */
  async function inBothEras(message, headers) {
    const client = await serve(workshop().server);
    return [await client.postModern(message, headers), await (await client.session()).post(message, headers)];
  }

  test('text that some readers take for the end of a line is escaped in a stream', async () => {
    for (const response of await inBothEras(call(1, 'echo', { text: 'a\u2028b\u0085c' }), { accept: SSE })) {
      expect(await response.text()).toContain(String.raw`a\u2028b\u0085c`);
    }
  });

  test.each([
    [undefined, JSON_TYPE],
    ['', JSON_TYPE],
    ['*/*', JSON_TYPE],
    ['application/*', JSON_TYPE],
    ['Application/JSON; charset=utf-8', JSON_TYPE],
    ['application/json, text/plain, */*', JSON_TYPE],
    ['text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2', JSON_TYPE],
    [' , application/json ,,', JSON_TYPE],
    ['text/event-stream;q=0, */*', JSON_TYPE],
    ['text/event-stream;q=0.5, application/json', JSON_TYPE],
    [SSE, SSE],
    ['text/event-stream, application/json', SSE],
    ['application/json;q=0.9, text/event-stream', SSE],
    ['text/*', SSE],
    ['*/*, application/json;q=0.0', SSE],
  ])('Accept: %j is answered with %s', async (accept, type) => {
    for (const response of await inBothEras(call(1, 'echo'), { accept })) {
      expect(response.headers.get('content-type')).toBe(type);
      expect(textOf(await answerOf(response))).toBe('hello');
    }
  });

  test.each(['text/html', '*/*;q=0', 'application/jsonl'])('Accept: %j is 406', async (accept) => {
    for (const response of await inBothEras(call(1, 'echo'), { accept })) {
      expect([response.status, (await response.json()).error.message]).toEqual([
        406,
        expect.stringContaining('Accept'),
      ]);
    }
  });

  test.each([
    ['Application/JSON; charset=utf-8', 200],
    ['application/json;charset="UTF-8"', 200],
    ['application/json ; charset=utf8;', 200],
    ['application/json, application/json', 200],
    ['text/plain', 415],
    ['text/plain; application/json', 415],
    ['application/json, text/plain', 415],
    ['application/x-www-form-urlencoded', 415],
    ['application/json; charset=utf-16', 415],
    [undefined, 415],
  ])('Content-Type: %j gives %i', async (type, status) => {
    const responses = await inBothEras(call(1, 'echo'), { 'content-type': type });
    expect(responses.map((response) => response.status)).toEqual([status, status]);
  });

  test.each([
    ['a byte-order mark', (text) => `\ufeff${text}`],
    ['indentation and CRLF', (text) => `\r\n${JSON.stringify(JSON.parse(text), null, 2).replaceAll('\n', '\r\n')}\r\n`],
    ['escapes for what needs none', (text) => text.replace('/', '\\/').replace('é', '\\u00e9')],
  ])('a body with %s is the same body', async (_, untidy) => {
    const session = await (await serve(workshop().server)).session();
    const body = untidy(JSON.stringify(call(1, 'echo', { text: 'thé 🍵' })));
    expect(textOf(await answerOf(session.post(body)))).toBe('thé 🍵');
  });

  test.each(['/mcp/', '/mcp?token=1', '/mcp/?'])('%s is the MCP path', async (path) => {
    const client = await serve(workshop().server);
    expect(textOf(await answerOf(client.postModern(call(1, 'echo'), {}, { path })))).toBe('hello');
  });

  test('a header that was set twice counts once', async () => {
    const session = await (await serve(workshop().server)).session();
    const headers = {
      'mcp-session-id': `${session.id}, ${session.id}`,
      'mcp-protocol-version': '2025-11-25, 2025-11-25',
    };
    expect((await session.post(rpc(1, 'ping'), headers)).status).toBe(200);
    expect((await session.post(rpc(2, 'ping'), { 'mcp-session-id': `${session.id}, other` })).status).toBe(404);
  });

  test('a notification or a response gets 202 and no body', async () => {
    const client = await serve(workshop().server);
    const session = await client.session();
    for (const response of [
      await session.post(note('notifications/initialized')),
      await session.post(note('notifications/unheard-of'), { accept: 'text/html' }),
      await session.post({ jsonrpc: '2.0', id: 'nobody', result: {} }),
      await client.postModern(note('notifications/cancelled')),
      await client.post(modern(note('notifications/cancelled'))),
    ]) {
      expect([response.status, await response.text()]).toEqual([202, '']);
    }
  });

  test.each([
    ['nothing', '', 400, -32700, 'empty'],
    ['half a message', '{"jsonrpc":"2.0","id":1,', 400, -32700, 'not valid JSON'],
    ['a number', '42', 400, -32600, 'must be an object'],
    ['a null id', rpc(null, 'ping'), 400, -32600, '"id"'],
    ['a deep nest', call(1, 'echo', { text: JSON.parse('['.repeat(300) + ']'.repeat(300)) }), 400, -31004, 'depth'],
    ['too much', call(1, 'echo', { text: 'x'.repeat(5000) }), 413, -31004, 'messageBytes'],
  ])('%s gets one clear error while another call goes on', async (_, body, status, code, cause) => {
    const { server, holding } = workshop({ limits: { messageBytes: 4096 } });
    const session = await (await serve(server)).session();
    const other = session.post(call(1, 'hold'));
    const { release } = await holding();
    const response = await session.post(body);
    expect(response.status).toBe(status);
    expect((await response.json()).error).toMatchObject({ code, message: expect.stringContaining(cause) });
    release();
    expect(textOf(await answerOf(other))).toBe('released it');
  });

  test('a slow call and a quiet stream send first bytes, then comments, unbuffered', async () => {
    const { server, holding } = workshop({ limits: { firstByteMs: 10, keepAliveMs: 10 } });
    const client = await serve(server);
    const session = await client.session('2025-06-18');
    const responses = [
      await client.postModern(call(1, 'hold', { key: 'modern' })),
      await session.post(call(1, 'hold', { key: 'legacy' })),
      await session.get(),
    ];
    for (const response of responses) {
      expect(Object.fromEntries(response.headers)).toMatchObject({
        'content-type': SSE,
        'x-accel-buffering': 'no',
        'cache-control': 'no-cache, no-transform',
      });
      const events = eventsOf(response, { comments: true });
      for (let count = 0; count < 3; count++) expect(await events.next()).toEqual({ comment: 'keep-alive' });
    }
    for (const key of ['modern', 'legacy']) (await holding(key)).release();
  });

  test.each(['/mcp', '/sse', '/messages'])('a preflight for %s is answered before auth', async (path) => {
    const origin = 'https://app.example.com';
    const client = await serve(workshop().server, { allowedOrigins: [origin], auth: { verify: () => undefined } });
    const asking = {
      origin,
      'access-control-request-method': 'POST',
      'access-control-request-headers': 'mcp-param-region',
    };
    const { status, headers } = await client.send('OPTIONS', path, { headers: asking });
    expect([status, headers.get('access-control-allow-origin')]).toEqual([204, origin]);
    expect(headers.get('access-control-allow-headers').toLowerCase().split(', ')).toEqual(
      expect.arrayContaining([
        'authorization',
        'mcp-session-id',
        'mcp-protocol-version',
        'mcp-method',
        'mcp-name',
        'mcp-param-region',
      ]),
    );
    const refused = await client.post(hello('2025-11-25'), { origin }, { path });
    expect(refused.status).toBe(401);
    expect(refused.headers.get('access-control-expose-headers')).toMatch(/Mcp-Session-Id.*WWW-Authenticate/i);
  });

  test.each([
    ['PUT', '/mcp', {}, 'GET, POST, DELETE'],
    ['GET', '/mcp', { 'mcp-protocol-version': MODERN }, 'POST'],
    ['DELETE', '/mcp', { 'mcp-protocol-version': MODERN }, 'POST'],
    ['POST', '/sse', {}, 'GET'],
    ['GET', '/messages', {}, 'POST'],
  ])('%s %s with %j is 405, and says what is allowed', async (method, path, headers, allow) => {
    const response = await (await serve(workshop().server)).send(method, path, { headers });
    expect([response.status, response.headers.get('allow')]).toEqual([405, allow]);
  });
});
