import { request } from 'node:http';
import { SSEClientTransport } from '@modelcontextprotocol/client';
import { fetchHandler } from 'dragoman-mcp';
import { nodeHandler } from 'dragoman-mcp/node';
import express from 'express';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectOfficial, listen, REVISIONS } from '../support/clients.js';
import { BINDINGS, call, eventsOf, hello, host, PATIENT, rpc, textOf, workshop } from '../support/raw.js';

async function open(client, streamPath = '/sse') {
  const leaving = new AbortController();
  const events = eventsOf(await client.send('GET', streamPath, { signal: leaving.signal }));
  const { event, data } = await events.next();
  expect(event).toBe('endpoint');
  const url = new URL(data, `http://localhost${streamPath}`);
  const post = (body) => client.post(body, {}, { path: url.pathname + url.search });
  async function ask(body) {
    expect((await post(body)).status).toBe(202);
    return events.next();
  }
  return { url, events, post, ask, leave: () => leaving.abort() };
}

async function echoAt(url) {
  const client = await connectOfficial(url, '2024-11-05', { transport: new SSEClientTransport(new URL(url)) });
  return (await client.callTool({ name: 'echo' })).content[0].text;
}

describe.each(BINDINGS)('legacy SSE through %s', (_, serve) => {
  test.each([...REVISIONS, '2099-01-01'])('an offer of %s is answered with 2024-11-05', async (offer) => {
    const { ask } = await open(await serve(workshop().server));
    expect((await ask(hello(offer))).result.protocolVersion).toBe('2024-11-05');
  });

  test.each([
    ['/events', '/rpc', '/events'],
    ['/events', '/rpc', '/events/'],
    ['/v1/old/events', '/v1/in/rpc', '/v1/old/events?x=1'],
    ['/events', '/events/rpc', '/events'],
    ['/events/in', '/events', '/events/in'],
    ['/', '/rpc', '/'],
    ['/events', '/', '/events'],
    ['/events', '/a:b', '/events'],
  ])('with the paths %s and %s, a GET of %s leads to the POST route', async (stream, messages, asked) => {
    const { url, ask } = await open(await serve(workshop().server, { legacySse: { stream, messages } }), asked);
    expect(url.pathname).toBe(messages);
    expect((await ask(rpc(1, 'ping'))).result).toEqual({});
  });

  test('it is off unless asked for', async () => {
    const client = await serve(workshop().server, { legacySse: undefined });
    expect((await client.send('GET', '/sse')).status).toBe(404);
  });

  test('the handshake comes first, and once', async () => {
    const { ask, post } = await open(await serve(workshop().server));
    expect((await (await post(call(1, 'echo'))).json()).error.message).toBe('Send initialize first.');
    await ask(hello('2024-11-05'));
    expect((await (await post({ ...hello('2024-11-05'), id: 2 })).json()).error.message).toContain('already');
    expect(textOf(await ask(call(3, 'echo')))).toBe('hello');
  });

  test('a bad POST is refused while a call goes on', async () => {
    const { server, holding } = workshop({ limits: { messageBytes: 1000 } });
    const { ask, post, events } = await open(await serve(server));
    await ask(hello('2024-11-05'));
    expect((await post(call(1, 'hold'))).status).toBe(202);
    const refused = await Promise.all(['{', [rpc(2, 'ping')], call(3, 'echo', { text: 'x'.repeat(1000) })].map(post));
    expect(refused.map(({ status }) => status)).toEqual([400, 400, 413]);
    (await holding()).release();
    expect(textOf(await events.next())).toBe('released it');
  });

  test('the session ends with its stream, and its id is good nowhere else', async () => {
    const { server, holding } = workshop();
    const client = await serve(server);
    const { url, ask, post, leave } = await open(client);
    await ask(hello('2024-11-05'));
    const statusAt = async (path, headers = {}) => (await client.post(rpc(9, 'ping'), headers, { path })).status;
    expect(await statusAt('/mcp', { 'mcp-session-id': url.searchParams.get('sessionId') })).toBe(404);
    expect(await statusAt(`/messages?sessionId=${(await client.session()).id}`)).toBe(404);
    expect(await statusAt('/messages')).toBe(400);
    await post(call(1, 'hold'));
    const { signal } = await holding();
    leave();
    await expect.poll(() => signal.aborted, PATIENT).toBe(true);
    expect((await post(rpc(2, 'ping'))).status).toBe(404);
  });
});

test('behind a proxy that adds a prefix, the endpoint event still leads to the POST route', async () => {
  const { port } = new URL((await listen(workshop().server)).url);
  const proxy = await host((req, res) => {
    if (!req.url.startsWith('/team/tools/')) return res.writeHead(404).end();
    const { method, headers } = req;
    const onward = request({ host: '127.0.0.1', port, method, headers, path: req.url.slice('/team/tools'.length) });
    req.pipe(onward).on('response', (answer) => answer.pipe(res.writeHead(answer.statusCode, answer.headers)));
  });
  expect(await echoAt(`${proxy}/team/tools/sse`)).toBe('hello');
});

test.each([
  ['/sse', '/api/sse'],
  ['/', '/api'],
  ['/', '/api/'],
])('a stream at %s under a mount point is reached at %s', async (stream, asked) => {
  const handler = nodeHandler(workshop().server, { legacySse: { stream } });
  onTestFinished(() => handler.close());
  expect(await echoAt((await host(express().use('/api', handler))) + asked)).toBe('hello');
});

test.each([
  [{ path: 'mcp' }, 'look like /mcp'],
  [{ path: '/mcp?x' }, 'look like /mcp'],
  [{ legacySse: { messages: '/in\ndata: x' } }, 'look like /mcp'],
  [{ legacySse: { stream: '/mcp/' } }, 'must differ'],
  [{ legacySse: true, sessions: false }, 'needs sessions'],
])('the options %j are refused', (options, problem) => {
  expect(() => fetchHandler(workshop().server, options)).toThrow(problem);
});
