import { McpError } from 'dragoman-mcp';
import { describe, expect, test } from 'vitest';
import { connectOfficial, listen, MODERN, REVISIONS } from '../support/clients.js';
import { answerOf, BINDINGS, call, eventsOf, modern, note, PATIENT, rpc, textOf, workshop } from '../support/raw.js';
import { hasSchemas, schemaProblems } from '../support/schemas.js';

const base64 = (text) => `=?base64?${Buffer.from(text).toString('base64')}?=`;
const marked = (type, header) => ({ type, 'x-mcp-header': header });
const input = {
  type: 'object',
  properties: {
    region: marked('string', 'Region'),
    shard: marked('integer', 'Shard'),
    options: { type: 'object', properties: { dry: marked('boolean', 'Dry') } },
  },
};
const routed = () => workshop().server.tool('query', { input }, (args) => JSON.stringify(args));

async function refusal(pending) {
  const response = await pending;
  const frame = await response.json();
  if (hasSchemas) expect(schemaProblems(MODERN, frame)).toEqual([]);
  return { status: response.status, id: frame.id, ...frame.error };
}

const mismatch = (header) => ({ status: 400, id: 1, code: -32020, message: expect.stringContaining(header) });

describe.each(BINDINGS)('modern HTTP through %s', (_, serve) => {
  test.each([
    ['MCP-Protocol-Version', undefined],
    ['MCP-Protocol-Version', '2025-11-25'],
    ['MCP-Protocol-Version', '2099-01-01'],
    ['Mcp-Method', undefined],
    ['Mcp-Method', 'tools/list'],
    ['Mcp-Method', 'Tools/Call'],
    ['Mcp-Name', undefined],
    ['Mcp-Name', 'ECHO'],
    ['Mcp-Name', base64('hold')],
    ['Mcp-Name', base64('\ufeffecho')],
    ['Mcp-Name', '=?BASE64?ZWNobw==?='],
    ['Mcp-Name', '=?base64?ZWNobw?='],
    ['Mcp-Name', '=?base64?/w==?='],
  ])('%s: %s is a mismatch', async (header, value) => {
    const client = await serve(routed());
    expect(await refusal(client.postModern(call(1, 'echo'), { [header.toLowerCase()]: value }))).toEqual(
      mismatch(header),
    );
  });

  test('Mcp-Name repeats a URI, in base64 where it has to', async () => {
    const client = await serve(routed());
    const read = rpc(1, 'resources/read', { uri: 'notes://é' });
    expect(await refusal(client.postModern(read))).toEqual(mismatch('base64'));
    const { result } = await answerOf(client.postModern(read, { 'mcp-name': base64('notes://é') }));
    expect(result.contents[0].text).toBe('note é');
  });

  test.each([
    [{}, {}],
    [{ region: 'eu' }, { 'Mcp-Param-REGION': 'eu' }],
    [{ region: '' }, { 'mcp-param-region': '' }],
    [{ region: ' 世界\n' }, { 'mcp-param-region': base64(' 世界\n') }],
    [{ region: '=?base64?x?=' }, { 'mcp-param-region': base64('=?base64?x?=') }],
    [{ shard: -42 }, { 'mcp-param-shard': '-42.0' }],
    [{ options: { dry: false } }, { 'mcp-param-dry': 'false' }],
    [{}, { 'mcp-param-unheard-of': 'x' }],
  ])('the arguments %j go with %j', async (args, headers) => {
    const client = await serve(routed());
    expect(textOf(await answerOf(client.postModern(call(1, 'query', args), headers)))).toBe(JSON.stringify(args));
  });

  test.each([
    [{ region: 'eu' }, 'Region', undefined],
    [{ region: 'eu' }, 'Region', 'us'],
    [{ region: 'é' }, 'Region', 'é'],
    [{}, 'Region', 'eu'],
    [{ region: null }, 'Region', 'null'],
    [{ region: ['eu'] }, 'Region', 'eu'],
    [{ region: { toString: 1 } }, 'Region', 'eu'],
    [{ shard: 16 }, 'Shard', '0x10'],
    [{ shard: 0 }, 'Shard', ''],
    [{ shard: 2 ** 53 }, 'Shard', '9007199254740993'],
    [{ options: { dry: true } }, 'Dry', 'True'],
  ])('the arguments %j do not go with Mcp-Param-%s: %s', async (args, name, value) => {
    const client = await serve(routed());
    const header = `Mcp-Param-${name}`;
    expect(await refusal(client.postModern(call(1, 'query', args), { [header]: value }))).toEqual(mismatch(header));
  });

  test('a session needs none of these headers, and is no way around them', async () => {
    const session = await (await serve(routed())).session();
    expect(textOf(await answerOf(session.post(call(1, 'query', { region: 'eu' }))))).toContain('eu');
    const claim = { 'mcp-protocol-version': MODERN, 'mcp-method': 'tools/call', 'mcp-name': 'echo' };
    expect(await refusal(session.post(call(1, 'query'), claim))).toMatchObject({ status: 400, code: -32602 });
    expect(await refusal(session.post([call(1, 'query')], claim))).toMatchObject({ status: 400, code: -32600 });
    const body = modern(call(1, 'query'), { 'io.modelcontextprotocol/protocolVersion': '2025-11-25' });
    expect(await refusal(session.post(body, claim))).toEqual(mismatch('MCP-Protocol-Version'));
  });

  test('a session id and an event id are ignored, and none is given', async () => {
    const response = await (await serve(routed())).postModern(call(1, 'echo'), {
      'mcp-session-id': 'x',
      'last-event-id': '1',
    });
    expect([response.status, response.headers.get('mcp-session-id')]).toEqual([200, null]);
  });

  test('an unknown revision is told which there are', async () => {
    const client = await serve(routed());
    const headers = { 'mcp-protocol-version': '2099-01-01' };
    const future = modern(rpc(1, 'tools/list'), { 'io.modelcontextprotocol/protocolVersion': '2099-01-01' });
    for (const body of [future, rpc(1, 'tools/list'), note('notifications/initialized')]) {
      const response = await client.post(body, headers);
      expect([response.status, (await response.json()).error]).toMatchObject([
        400,
        { code: -32022, data: { requested: '2099-01-01', supported: REVISIONS.toReversed() } },
      ]);
    }
  });

  test.each([
    ['protocolVersion', undefined],
    ['protocolVersion', 2026],
    ['clientCapabilities', undefined],
    ['clientCapabilities', 'all'],
    ['logLevel', 'loud'],
  ])('_meta with %s: %s is 400', async (key, value) => {
    const message = modern(call(1, 'echo'), { [`io.modelcontextprotocol/${key}`]: value });
    expect(await refusal((await serve(routed())).postModern(message))).toMatchObject({
      status: 400,
      id: 1,
      code: -32602,
    });
  });

  test.each(['unheard/of', 'initialize', 'ping', 'logging/setLevel', 'resources/subscribe', 'constructor'])(
    '%s is 404',
    async (method) => {
      const client = await serve(routed());
      expect(await refusal(client.postModern(rpc(1, method)))).toMatchObject({ status: 404, code: -32601 });
    },
  );

  test('a missing capability is 400, and is named', async () => {
    expect(await refusal((await serve(routed())).postModern(call(1, 'where')))).toMatchObject({
      status: 400,
      code: -32021,
      data: { requiredCapabilities: { roots: {} } },
    });
  });

  test('a code that is no integer goes out as -32603', async () => {
    const client = await serve(routed().tool('odd', () => Promise.reject(new McpError(1.5, 'No'))));
    expect((await answerOf(client.postModern(call(1, 'odd')))).error.code).toBe(-32603);
  });

  test.each([
    [-32002, -32602],
    [-32042, -32603],
    [-32099, -32603],
  ])('the reserved code %i goes out as %i', async (thrown, code) => {
    const client = await serve(routed().tool('old', () => Promise.reject(new McpError(thrown, 'Old.'))));
    expect((await answerOf(client.postModern(call(1, 'old')))).error.code).toBe(code);
    expect((await answerOf((await client.session()).post(call(1, 'old')))).error.code).toBe(thrown);
  });

  test.each([
    [-5, 0],
    [1.5, 1],
    [null, 0],
  ])('a ttlMs of %s goes out as %i', async (ttlMs, sent) => {
    const client = await serve(routed().use(async (_, __, next) => ({ ...(await next()), ttlMs })));
    expect((await answerOf(client.postModern(rpc(1, 'tools/list')))).result.ttlMs).toBe(sent);
  });

  test('two clients with one id get their own answers, and a disconnect cancels only its own call', async () => {
    const { server, holding } = workshop();
    const client = await serve(server);
    const leaving = new AbortController();
    client.postModern(call(1, 'hold', { key: 'a' }), {}, leaving).catch(() => {});
    const staying = client.postModern(call(1, 'hold', { key: 'b' }));
    const [a, b] = [await holding('a'), await holding('b')];
    await client.postModern(note('notifications/cancelled', { requestId: 1 }));
    leaving.abort();
    await expect.poll(() => a.signal.aborted, PATIENT).toBe(true);
    b.release();
    expect(textOf(await answerOf(staying))).toBe('released b');
  });

  test('a subscription is acknowledged, carries only what it named, and ends with a result', async () => {
    const { server } = workshop();
    const client = await serve(server);
    const subscribe = rpc('s', 'subscriptions/listen', { notifications: { resourceSubscriptions: ['notes://1'] } });
    expect((await client.postModern(subscribe, { accept: 'application/json' })).status).toBe(406);
    const events = eventsOf(await client.postModern(subscribe));
    const _meta = { 'io.modelcontextprotocol/subscriptionId': 's' };
    expect(await events.next()).toMatchObject(note('notifications/subscriptions/acknowledged', { _meta }));
    server.notify('notifications/tools/list_changed');
    server.notify('notifications/message', { level: 'error', data: 'x' });
    for (const id of [2, 1]) server.resourceUpdated(`notes://${id}`);
    await client.close();
    expect(await events.rest()).toMatchObject([
      { params: { uri: 'notes://1', _meta } },
      { id: 's', result: { _meta } },
    ]);
  });
});

test('the official client and we agree on mirrored arguments', async () => {
  const client = await connectOfficial((await listen(routed())).url, MODERN);
  await client.listTools();
  const args = { region: ' Zürich ', shard: 7, options: { dry: true } };
  expect((await client.callTool({ name: 'query', arguments: args })).content[0].text).toBe(JSON.stringify(args));
});

test.each([
  [{ a: marked('string', '') }, 'not a valid header name'],
  [{ a: marked('string', 'A\r\nB') }, 'not a valid header name'],
  [{ a: marked('number', 'A') }, 'must mark a string'],
  [{ a: marked(['string', 'null'], 'A') }, 'not nullable'],
  [{ a: marked('string', 'A'), b: marked('string', 'a') }, 'used twice'],
  [{ a: { type: 'array', items: marked('string', 'A') } }, '"properties" alone'],
])('the marks in %j, for which clients would drop the tool, fail at registration', (properties, problem) => {
  expect(() => workshop().server.tool('bad', { input: { type: 'object', properties } }, () => '')).toThrow(problem);
});
