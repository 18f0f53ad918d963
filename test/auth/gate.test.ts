import { createServer, fetchHandler } from 'dragoman-mcp';
import { bearer, jwt } from 'dragoman-mcp/auth';
import { nodeHandler } from 'dragoman-mcp/node';
import express from 'express';
import { request } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Caller, people, plainServer, WAYS } from '../support/auth.js';
import { listen, quiet } from '../support/clients.js';

const WELL_KNOWN = '/.well-known/oauth-protected-resource';
const ISSUER = 'https://id.example';
const shop = (logger = quiet) =>
  createServer({ name: 'shop', version: '1', logger })
    .tool('hello', () => 'hello')
    .tool('refund', { scopes: ['pay'] }, () => 'refunded')
    .resource('notes://today', () => 'sunny');
const metadataUrl = ({ challenge }) => /resource_metadata="([^"]+)"/.exec(challenge)[1];
const json = async (url, init) => (await fetch(url, init)).json();

describe.each(WAYS)('%s', (way) => {
  const entrance = way === 'sse' ? '/sse' : '/mcp';

  test('no token is 401, which leads to metadata about the URL that was called', async () => {
    const { url } = await listen(shop(), { auth: people({ issuer: ISSUER, scopes: ['pay'] }) });
    const { origin } = new URL(url);
    const reply = await new Caller(url, way).greet();
    expect(reply.status).toBe(401);
    expect(reply.challenge).toBe(`Bearer scope="pay", resource_metadata="${origin}${WELL_KNOWN}${entrance}"`);
    expect(await json(metadataUrl(reply))).toEqual({
      resource: origin + entrance,
      resource_name: 'shop',
      authorization_servers: [ISSUER],
      scopes_supported: ['pay'],
      bearer_methods_supported: ['header'],
    });
  });

  test('each request is verified, not only the first', async () => {
    const { url } = await listen(shop(), { auth: people() });
    const ada = await Caller.open(url, way, 'token-of-ada');
    ada.token = 'token-of-nobody';
    const reply = await ada.call('hello');
    expect(reply).toMatchObject({ status: 401, result: undefined });
    expect(reply.challenge).toContain('error="invalid_token"');
    expect((await json(metadataUrl(reply))).resource).toBe(new URL(entrance, url).href);
    expect((await ada.post({ method: 'notifications/initialized' })).status).toBe(401);
    expect((await ada.get()).status).toBe(401);
    expect((await ada.fetch(ada.postUrl, { method: 'DELETE' })).status).toBe(401);
    ada.token = 'token-of-ada';
    expect((await ada.call('hello')).result.content[0].text).toBe('hello');
  });

  test('a token without the scopes that every request needs is 403', async () => {
    const { url } = await listen(shop(), { auth: people({ scopes: ['payroll'] }) });
    const reply = await new Caller(url, way, 'token-of-ada').greet();
    expect(reply.status).toBe(403);
    expect(reply.challenge).toContain('error="insufficient_scope", scope="payroll"');
    const bob = await Caller.open(url, way, 'token-of-bob');
    expect((await bob.call('refund')).challenge).toContain('scope="payroll pay"');
  });

  test('a stream ends when its token expires, and the next request is 401', async () => {
    let expiresAt = Date.now() + 600_000;
    function identify() {
      expiresAt ||= Date.now() + 700;
      return { subject: 'ada', expiresAt };
    }
    const { url } = await listen(shop(), { auth: bearer(identify) });
    const ada = way === 'sse' ? new Caller(url, way, 'any') : await Caller.open(url, way, 'any');
    expiresAt = 0;
    expect((await (way === 'modern' ? ada.watch('notes://today') : ada.get())).status).toBe(200);
    await expect.poll(() => ada.openStreams, { timeout: 10_000 }).toBe(0);
    expect(Date.now()).toBeGreaterThan(expiresAt - 50);
    await expect.poll(async () => (await ada.get()).challenge).toMatch(/invalid_token.*expired.*resource_metadata/);
  });

  test('a preflight is answered before auth, and a page can read the challenge', async () => {
    const origin = 'https://app.example';
    const rateLimit = { max: 1, windowMs: 60_000 };
    const { url } = await listen(shop(), { auth: people(), allowedOrigins: [origin], rateLimit });
    const asked = { origin, 'access-control-request-headers': 'authorization, mcp-param-region' };
    for (const path of [entrance, '/messages', WELL_KNOWN + entrance]) {
      const { status, headers } = await fetch(new URL(path, url), { method: 'OPTIONS', headers: asked });
      expect([status, headers.get('access-control-allow-origin')]).toEqual([204, origin]);
      expect(headers.get('access-control-allow-headers').toLowerCase().split(', ')).toEqual(
        expect.arrayContaining(['authorization', 'mcp-session-id', 'mcp-method', 'last-event-id', 'mcp-param-region']),
      );
      expect(headers.has('access-control-allow-credentials')).toBe(false);
    }
    for (const [token, status] of [
      [undefined, 401],
      [undefined, 429],
    ]) {
      const reply = await Object.assign(new Caller(url, way, token), { headers: { origin } }).greet();
      expect([reply.status, reply.headers.get('access-control-allow-origin')]).toEqual([status, origin]);
      expect(reply.headers.get('access-control-expose-headers')).toMatch(/Mcp-Session-Id.*WWW-Authenticate.*Retry/);
    }
  });

  test('a stream carries the CORS headers too', async () => {
    const { url } = await listen(shop());
    const page = await Caller.open(url, way);
    page.headers = { origin: 'http://localhost:5173' };
    const { headers } = await (way === 'modern' ? page.watch('notes://today') : page.get());
    expect(headers.get('access-control-allow-origin')).toBe('http://localhost:5173');
  });

  test('a foreign Origin or Host is 403 that names the option, whatever the token', async () => {
    const { url } = await listen(shop(), { auth: people(), allowedOrigins: ['https://app.example'] });
    for (const origin of ['https://app.example.org', 'http://app.example', 'null']) {
      const reply = await Object.assign(new Caller(url, way, 'token-of-ada'), { headers: { origin } }).greet();
      expect([reply.status, reply.headers.get('access-control-allow-origin')]).toEqual([403, null]);
      expect(reply.error.message).toContain('allowedOrigins');
    }
    const { statusCode, body } = await request(new URL(entrance, url), { headers: { host: 'shop.example' } });
    expect([statusCode, await body.text()]).toEqual([403, expect.stringContaining('allowedHosts')]);
  });

  test('the rate limit is per caller, whichever token or session they use', async () => {
    const { url } = await listen(shop(), { auth: people(), rateLimit: { max: 5, windowMs: 60_000 } });
    const ada = await Caller.open(url, way, 'token-of-ada');
    const left = 5 - { modern: 1, session: 2, sse: 3 }[way];
    for (let count = 0; count < left; count++) expect((await ada.call('hello')).result).toBeDefined();
    const { status, headers, error } = await ada.call('hello');
    expect([status, error.message]).toEqual([429, expect.stringContaining('rateLimit')]);
    expect(Number(headers.get('retry-after'))).toSatisfy((seconds) => seconds > 30 && seconds <= 60);
    expect((await new Caller(url, way, 'token-of-ada-unscoped').greet()).status).toBe(429);
    expect((await (await Caller.open(url, way, 'token-of-bob')).call('hello')).result).toBeDefined();
  });
});

describe('the Authorization header', () => {
  test.each([
    ['bearer   token-of-ada', 200, undefined],
    ['Basic YWRhOnB3', 401, false],
    ['Bearer', 401, false],
    ['Bearer Bearer token-of-ada', 401, true],
  ])('%s gives %i', async (authorization, status, invalid) => {
    const { url } = await listen(shop(), { auth: people() });
    const reply = await new Caller(url, 'modern').call('hello', {}, { headers: { authorization } });
    expect([reply.status, reply.challenge?.includes('invalid_token')]).toEqual([status, invalid]);
  });

  test('is the only place for a token', async () => {
    const { url } = await listen(shop(), { auth: people() });
    expect((await new Caller(`${url}?access_token=token-of-ada`, 'modern').call('hello')).status).toBe(401);
  });
});

describe('the rate limit by address', () => {
  const from = (url, address, token) =>
    new Caller(url, 'modern', token).call('hello', {}, { headers: { 'x-forwarded-for': address } });

  test('counts refused tokens, and leaves good callers at that address alone', async () => {
    const { url } = await listen(shop(), { auth: people(), rateLimit: { max: 1, windowMs: 60_000 } });
    expect((await from(url, '192.0.2.1', 'wrong')).status).toBe(401);
    expect((await from(url, '192.0.2.2', 'wrong-too')).status).toBe(429);
    expect((await from(url, '192.0.2.1', 'token-of-ada')).status).toBe(200);
  });

  test.each([
    ['192.0.2.1', '192.0.2.2', 200],
    ['10.0.0.1, 192.0.2.1', '10.0.0.2, 192.0.2.1', 429],
    ['192.0.2.1:5000', '::ffff:192.0.2.1', 429],
    ['2001:db8::1', '[2001:0DB8:0:0:5::2]:443', 429],
    ['2001:db8::1', '2001:db8:0:1::1', 200],
  ])('after %s, gives %s a %i', async (first, second, status) => {
    const { url } = await listen(shop(), { rateLimit: { max: 1, windowMs: 60_000, addressHeader: 'X-Forwarded-For' } });
    expect((await from(url, first)).status).toBe(200);
    expect((await from(url, second)).status).toBe(status);
  });

  test('lets go when the window has passed', async () => {
    const { url } = await listen(shop(), { rateLimit: { max: 1, windowMs: 60_000 } });
    await from(url, '');
    expect((await from(url, '')).status).toBe(429);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 60_000 });
    onTestFinished(() => vi.useRealTimers());
    expect((await from(url, '')).status).toBe(200);
  });
});

describe('metadata', () => {
  test('is at the root as well, and nowhere without auth', async () => {
    const { url } = await listen(shop(), { auth: people(), path: '/api/mcp' });
    for (const path of [WELL_KNOWN, `${WELL_KNOWN}/api/mcp`])
      expect((await json(new URL(path, url))).resource).toBe(url);
    expect((await fetch(new URL(WELL_KNOWN, (await listen(shop())).url))).status).toBe(404);
  });

  test('names the audience, behind a proxy that cuts a prefix off', async () => {
    const audience = 'https://shop.example/v1/mcp';
    const { url } = await listen(shop(), { auth: jwt({ issuer: ISSUER, audience }) });
    expect(metadataUrl(await new Caller(url, 'modern').greet())).toBe(`https://shop.example${WELL_KNOWN}/v1/mcp`);
    expect((await json(new URL(`${WELL_KNOWN}/v1/mcp`, url))).resource).toBe(audience);
  });

  test('says https when the proxy does', async () => {
    const { url } = await listen(shop(), { auth: people() });
    const { resource } = await json(new URL(WELL_KNOWN, url), { headers: { 'x-forwarded-proto': 'https' } });
    expect(resource).toBe(url.replace('http', 'https'));
  });

  test('warns once of an audience that leaves legacy SSE out', async () => {
    const warn = vi.fn();
    const auth = jwt({ issuer: ISSUER, audience: 'https://shop.example/mcp' });
    const { url } = await listen(shop({ ...quiet, warn }), { auth });
    for (const path of ['/mcp', '/sse', '/sse']) await json(new URL(WELL_KNOWN + path, url));
    expect(warn.mock.calls).toEqual([[expect.anything(), expect.stringContaining('add https://shop.example/sse')]]);
  });

  test.each([
    ['/', '/mcp'],
    ['/mcp', '/mcp'],
    ['/api', '/api/mcp'],
  ])('can be reached from an Express mount at %s', async (mount, path) => {
    const handler = nodeHandler(shop(), { auth: people() });
    onTestFinished(() => handler.close());
    const { origin } = await plainServer(express().use(mount, handler));
    expect((await json(metadataUrl(await new Caller(origin + path, 'modern').greet()))).resource).toBe(origin + path);
  });
});

test("a host's own identity is taken, and its scopes are matched whole", async () => {
  const handler = nodeHandler(shop());
  onTestFinished(() => handler.close());
  const { origin } = await plainServer((req, res) => {
    handler(Object.assign(req, { auth: { subject: 'ada', scopes: req.headers['x-scopes'] } }), res);
  });
  const refund = (scopes) =>
    new Caller(`${origin}/mcp`, 'modern').call('refund', {}, { headers: { 'x-scopes': scopes } });
  expect((await refund('read pay')).status).toBe(200);
  expect((await refund('read payroll')).status).toBe(403);
});

test('a fetch handler has the same gate, and counts by the address that its host gives', async () => {
  const handler = fetchHandler(shop(), { auth: people(), rateLimit: { max: 1, windowMs: 60_000 } });
  onTestFinished(() => handler.close());
  const post = (address) => handler(new Request('https://localhost/mcp', { method: 'POST' }), { address });
  const first = await post('192.0.2.1');
  expect(first.headers.get('www-authenticate')).toBe(`Bearer resource_metadata="https://localhost${WELL_KNOWN}/mcp"`);
  expect([first.status, (await post('192.0.2.1')).status, (await post('192.0.2.2')).status]).toEqual([401, 429, 401]);
});
