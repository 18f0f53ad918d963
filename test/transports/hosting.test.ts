import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import fs, { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fetchHandler } from 'dragoman-mcp';
import { http, nodeHandler, staticFiles } from 'dragoman-mcp/node';
import express from 'express';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectOfficial, listen, MODERN, quiet, REVISIONS } from '../support/clients.js';
import {
  answerOf,
  call,
  clientOf,
  eventsOf,
  hello,
  host,
  modern,
  overPipe,
  PATIENT,
  rpc,
  textOf,
  workshop,
} from '../support/raw.js';

const seen = async (pending) => pending.then(async (response) => [response.status, await response.text()]);

/** Writes the calls in one piece and then closes its side, as `nc` does. Returns the texts of the answers. */
async function sendAndHalfClose(url, calls) {
  const requests = calls.map((message) => {
    const body = JSON.stringify(modern(message));
    const headers = {
      host: 'localhost',
      'content-type': 'application/json',
      'content-length': body.length,
      'mcp-protocol-version': MODERN,
      'mcp-method': message.method,
      'mcp-name': message.params.name,
      'x-trace': `trace ${message.id}`,
    };
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    return `POST /mcp HTTP/1.1\r\n${lines.join('')}\r\n${body}`;
  });
  const received = await text(connect(Number(new URL(url).port), '127.0.0.1').end(requests.join('')));
  return received
    .split('HTTP/1.1 200 OK')
    .slice(1)
    .map((response) => textOf(JSON.parse(response.split('\r\n\r\n')[1])));
}

describe('http()', () => {
  test('answers /health, and says where MCP is', async () => {
    const { url } = await listen(workshop().server, { path: '/v1/rpc' });
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/v1\/rpc$/);
    const { send } = clientOf(url);
    expect(await seen(send('GET', '/health'))).toEqual([200, '{"status":"ok"}']);
    expect(await seen(send('HEAD', '/health'))).toEqual([200, '']);
    expect(await seen(send('GET', '/mcp'))).toEqual([404, expect.stringContaining('MCP is at /v1/rpc')]);
  });

  test('takes a whole URL as the request target', async () => {
    const { url } = await listen(workshop().server);
    expect(textOf(await answerOf(clientOf(url).postModern(call(1, 'echo'), {}, { path: url })))).toBe('hello');
  });

  test('gives other paths to the fallback, and survives its failure', async () => {
    const fallback = async (req, res) =>
      req.url === '/broken' ? Promise.reject(new Error('secret')) : res.end(req.url);
    const { send } = clientOf((await listen(workshop().server, { fallback })).url);
    expect(await seen(send('GET', '/broken'))).toEqual([500, expect.not.stringContaining('secret')]);
    expect(await seen(send('GET', '/mcp/more?x'))).toEqual([200, '/mcp/more?x']);
  });

  test('answers a client that has closed its side of the connection', async () => {
    const { url } = await listen(workshop().server);
    expect(await sendAndHalfClose(url, [call(1, 'echo')])).toEqual(['hello']);
  });

  test('keeps the async context that a tracer gave each request, when they come together', async () => {
    const trace = new AsyncLocalStorage();
    const enter = ({ request }) => trace.enterWith(request.headers['x-trace']);
    subscribe('http.server.request.start', enter);
    onTestFinished(() => void unsubscribe('http.server.request.start', enter));
    const { url } = await listen(workshop().server.tool('trace', () => trace.getStore()));
    expect(await sendAndHalfClose(url, [call(1, 'trace'), call(2, 'trace')])).toEqual(['trace 1', 'trace 2']);
  });

  test("answers while a test's timers are faked", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const { url, close } = await listen(workshop().server);
    const answer = await answerOf(clientOf(url).postModern(call(1, 'echo')));
    vi.useRealTimers();
    await close();
    expect(textOf(answer)).toBe('hello');
  });

  test("still notices a client that leaves, after a slow call made while a test's timers were faked", async () => {
    const { server, holding } = workshop();
    const client = clientOf((await listen(server)).url);
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const first = answerOf(client.postModern(call(1, 'hold', { key: 'first' })));
    (await holding('first')).release();
    await first;
    vi.useRealTimers();
    const leaving = new AbortController();
    client.postModern(call(2, 'hold'), {}, { signal: leaving.signal }).catch(() => {});
    const { signal } = await holding();
    leaving.abort();
    await expect.poll(() => signal.aborted, PATIENT).toBe(true);
  });

  test('rejects when its port is taken', async () => {
    const port = Number(new URL((await listen(workshop().server)).url).port);
    await expect(workshop().server.serve(http({ port, signals: false }))).rejects.toMatchObject({ code: 'EADDRINUSE' });
  });
});

describe('nodeHandler', () => {
  function handlerOf(options = {}) {
    const server = workshop().server.tool('who', (_, { auth, locals }) => `${auth?.subject} of ${locals.team}`);
    const handler = nodeHandler(server, { legacySse: true, ...options });
    onTestFinished(() => handler.close());
    return handler;
  }

  test.each(REVISIONS)('serves %s behind express.json()', async (revision) => {
    const url = await host(express().use(express.json()).use(handlerOf()));
    const client = await connectOfficial(`${url}/mcp`, revision, { roots: [{ uri: 'file:///thé' }] });
    expect((await client.callTool({ name: 'where' })).content[0].text).toBe('file:///thé');
  });

  test.each([
    ['express.raw()', (app, handler) => app.use(express.raw({ type: '*/*' }), handler)],
    ['express.text()', (app, handler) => app.use(express.text({ type: '*/*' }), handler)],
    ['a parser for another type', (app, handler) => app.use(express.urlencoded(), handler)],
    ['slow middleware', (app, handler) => app.use((_, __, next) => setTimeout(next, 20), handler)],
    ['a route of its own', (app, handler) => app.all('/mcp', handler)],
    ['a mount at its own path', (app, handler) => app.use('/mcp', handler)],
  ])('serves behind %s', async (_, arrange) => {
    const client = clientOf(await host(arrange(express(), handlerOf())));
    expect(textOf(await answerOf(client.postModern(call(1, 'echo', { text: 'thé' }))))).toBe('thé');
  });

  test('reads all of a body that came in pieces, when slow middleware listens to it too', async () => {
    const waiting = [];
    const app = express().use(async (req, _, next) => {
      waiting.push(req);
      await vi.waitUntil(() => req.complete, PATIENT);
      req.on('data', () => {});
      next();
    });
    const body = JSON.stringify(hello('2025-11-25'));
    const headers = { 'content-type': 'application/json', 'content-length': body.length };
    const sending = request(`${await host(app.use(handlerOf()))}/mcp`, { method: 'POST', headers });
    sending.write(body.slice(0, 10));
    await vi.waitUntil(() => waiting[0]?.readableLength, PATIENT);
    const [response] = await once(sending.end(body.slice(10)), 'response');
    expect(JSON.parse(await text(response))).toMatchObject({ result: { protocolVersion: '2025-11-25' } });
  });

  test('lets the request end for a host that has waited only a moment', async () => {
    const { server, holding } = workshop();
    const handler = nodeHandler(server);
    onTestFinished(() => handler.close());
    const ended = vi.fn();
    const url = await host(async (req, res) => {
      req.on('end', ended);
      await Promise.resolve();
      handler(req, res);
    });
    const answer = answerOf(clientOf(url).postModern(call(1, 'hold')));
    await expect.poll(() => ended, PATIENT).toHaveBeenCalled();
    (await holding()).release();
    expect(textOf(await answer)).toBe('released it');
  });

  test("takes the host's identity and locals, and leaves other paths to it", async () => {
    const app = express().use((req, res, next) => {
      req.auth = { subject: 'ada' };
      res.locals.team = 'tea';
      next();
    });
    const client = clientOf(await host(app.use(handlerOf()).get('/health', (_, res) => res.send('mine'))));
    expect(textOf(await answerOf(client.postModern(call(1, 'who'))))).toBe('ada of tea');
    expect(await seen(client.send('GET', '/health', { headers: { host: 'example.com' } }))).toEqual([200, 'mine']);
  });
});

describe('fetchHandler', () => {
  const post = (body, init = {}) =>
    new Request('http://localhost/mcp', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body,
      ...init,
    });

  function handlerOf(server, options = {}) {
    const handler = fetchHandler(server, { sessions: false, ...options });
    onTestFinished(() => handler.close());
    return handler;
  }

  test("takes the host's identity and locals, and keeps it alive for a slow call", async () => {
    const { server, holding } = workshop();
    const handler = handlerOf(server.tool('who', (_, { auth, locals }) => `${auth?.subject} of ${locals.team}`));
    const context = { auth: { subject: 'ada' }, locals: { team: 'tea' }, waitUntil: vi.fn() };
    expect(textOf(await answerOf(handler(post(JSON.stringify(call(1, 'who'))), context)))).toBe('ada of tea');
    const answer = answerOf(handler(post(JSON.stringify(call(2, 'hold'))), context));
    (await holding()).release();
    expect(textOf(await answer)).toBe('released it');
    await expect(context.waitUntil.mock.lastCall[0]).resolves.toBeUndefined();
  });

  test.each([
    ['the host', (address) => ({ address })],
    ['Deno', (hostname) => ({ remoteAddr: { hostname } })],
    ['Bun', (address) => ({ requestIP: () => ({ address }) })],
  ])('counts requests by the address that %s gives', async (_, from) => {
    const handler = handlerOf(workshop().server, { rateLimit: { max: 1, windowMs: 3_600_000 } });
    const status = async (address) => (await handler(post(JSON.stringify(rpc(1, 'ping'))), from(address))).status;
    expect([await status('127.0.0.2'), await status('127.0.0.3'), await status('127.0.0.2')]).toEqual([200, 200, 429]);
  });

  test('reads a body that comes a byte at a time', async () => {
    const text = 'thé 🍵 '.repeat(100);
    const bytes = [...Buffer.from(JSON.stringify(call(1, 'echo', { text })))].map((byte) => Uint8Array.of(byte));
    const request = post(ReadableStream.from(bytes), { duplex: 'half' });
    expect(textOf(await answerOf(handlerOf(workshop().server)(request)))).toBe(text);
  });

  test('tells the author when the host has already read the body', async () => {
    const error = vi.fn();
    const request = post('{}');
    await request.json();
    expect((await handlerOf(workshop({ logger: { ...quiet, error } }).server)(request)).status).toBe(500);
    expect(error.mock.lastCall[0].err.message).toContain('request.clone()');
  });

  test('gives other paths to the fallback', async () => {
    const handler = handlerOf(workshop().server, { fallback: ({ url }) => new Response(url) });
    expect(await seen(handler(new Request('http://localhost/health')))).toEqual([200, 'http://localhost/health']);
  });
});

describe('staticFiles', () => {
  const top = mkdtempSync(join(tmpdir(), 'static-'));
  afterAll(() => rmSync(top, { recursive: true }));
  const files = ['site/index.html', 'site/thé vert.css', 'site/docs/index.html'];
  const secrets = ['secret', 'site-private/index.html', 'site/.env', 'site/.git/config'];
  for (const name of [...files, ...secrets]) {
    mkdirSync(dirname(join(top, name)), { recursive: true });
    writeFileSync(join(top, name), files.includes(name) ? name : 'SECRET');
  }
  const links = { out: '../secret', away: '../site-private', env: '.env', 'home.html': 'index.html' };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(top, 'site', name));
  const site = async () =>
    clientOf((await listen(workshop().server, { fallback: staticFiles(join(top, 'site')) })).url);

  test.each([
    ['/', 'site/index.html', 'text/html'],
    ['/home.html?v=2', 'site/index.html', 'text/html'],
    ['/docs/', 'site/docs/index.html', 'text/html'],
    ['/th%C3%A9%20vert.css', 'site/thé vert.css', 'text/css'],
  ])('serves %s', async (path, text, type) => {
    const response = await (await site()).send('GET', path);
    expect([await response.text(), response.headers.get('content-type')]).toEqual([
      text,
      expect.stringContaining(type),
    ]);
  });

  test.each([
    ...['/../secret', '/%2e%2e/secret', '/..%2fsecret', '/docs/../../secret', '/..\\secret', '/../site-private/'],
    ...['/out', '/away/', '/away/index.html', '/.env', '/%2eenv', '/env', '/.git/config'],
    ...['/index.html%00', '/%', '/missing', '/index.html/x'],
  ])('has nothing at %s', async (path) => {
    expect(await seen((await site()).send('GET', path))).toEqual([404, 'Not found']);
  });

  test('redirects a folder within the site, and only reads', async () => {
    const { send } = await site();
    expect((await send('GET', '//docs')).headers.get('location')).toBe('/docs/');
    expect((await send('POST', '/index.html')).status).toBe(405);
  });

  test('answers 500 and logs why while its folder is missing', async () => {
    const logger = { ...quiet, error: vi.fn() };
    const { url } = await listen(workshop({ logger }).server, { fallback: staticFiles(join(top, 'later')) });
    const get = () => seen(fetch(new URL('/', url)));
    expect(await get()).toEqual([500, expect.not.stringContaining(top)]);
    expect(logger.error.mock.lastCall[0].err.message).toMatch(/ENOENT.*later/);
    symlinkSync('site', join(top, 'later'));
    expect(await get()).toEqual([200, 'site/index.html']);
  });

  test('refuses a range past the end, and tells the size', async () => {
    const { url } = await listen(workshop().server, { fallback: staticFiles(join(top, 'site')) });
    const { status, headers } = await fetch(new URL('/', url), { headers: { range: 'bytes=100-' } });
    expect([status, headers.get('content-range')]).toEqual([416, 'bytes */15']);
  });

  test.each([0, 4])('a read that fails after %i bytes is logged, and fails only its request', async (bytes) => {
    async function* failingDisk() {
      if (bytes) yield Buffer.alloc(bytes);
      throw new Error('EIO');
    }
    const reading = vi.spyOn(fs, 'createReadStream').mockImplementationOnce(() => Readable.from(failingDisk()));
    onTestFinished(() => reading.mockRestore());
    const logger = { ...quiet, error: vi.fn() };
    const { url } = await listen(workshop({ logger }).server, { fallback: staticFiles(join(top, 'site')) });
    const get = () => seen(fetch(new URL('/', url)));
    expect(await get().catch(({ name }) => name)).toEqual(bytes ? 'TypeError' : [500, expect.stringMatching(/}$/)]);
    expect(logger.error.mock.calls).toMatchObject([[{ err: { message: 'EIO' } }, expect.any(String)]]);
    expect(await get()).toEqual([200, 'site/index.html']);
  });
});

test('one server on several transports tells them all, and closes with the last', async () => {
  const onClose = vi.fn();
  const { server } = workshop({ onClose });
  const [first, second] = [await listen(server), await listen(server)];
  const pipe = await overPipe(server);
  const subscribe = rpc(1, 'subscriptions/listen', { notifications: { toolsListChanged: true } });
  pipe.send(hello('2024-11-05'));
  const listening = eventsOf(await clientOf(first.url).postModern(subscribe));
  const standing = eventsOf(await (await clientOf(second.url).session()).get());
  await Promise.all([pipe.next(), listening.next()]);
  await expect.poll(() => server.resourceUpdated('notes://none').skipped, PATIENT).toBe(3);
  server.tool('new', () => 'new');
  for (const { next } of [pipe, listening, standing])
    expect((await next()).method).toBe('notifications/tools/list_changed');

  await first.close();
  pipe.send(modern(call(2, 'new')));
  expect((await pipe.end()).map(textOf)).toEqual(['new']);
  const client = await connectOfficial(second.url, MODERN);
  expect((await client.callTool({ name: 'new' })).content[0].text).toBe('new');
  expect(onClose).not.toHaveBeenCalled();
  await second.close();
  expect(onClose).toHaveBeenCalledOnce();
});
