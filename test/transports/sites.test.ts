import { fetchHandler } from 'dragoman-mcp';
import { describe, expect, test, vi } from 'vitest';
import { BINDINGS, call, workshop } from '../support/raw.js';

describe.each(BINDINGS)('Host and Origin through %s', (_, serve) => {
  async function statusFor(headers, options = {}) {
    return (await (await serve(workshop().server, options)).postModern(call(1, 'echo'), headers)).status;
  }

  test.each([
    'localhost',
    'LOCALHOST:3000',
    'localhost.',
    'app.localhost',
    '127.0.0.1',
    '127.0.0.2:1',
    '[::1]',
    '[::1]:3000',
  ])('loopback as %s is fine', async (host) => expect(await statusFor({ host, origin: `http://${host}` })).toBe(200));

  test.each([
    'example.com',
    'localhost.example.com',
    '127.0.0.1.example.com',
    'notlocalhost',
    'localhost@example.com',
    'localhost, example.com',
    'null',
  ])('%s is foreign', async (name) => {
    expect(await statusFor({ host: name })).toBe(403);
    expect(await statusFor({ origin: name === 'null' ? name : `https://${name}` })).toBe(403);
  });

  test.each([
    ['example.com', 'Example.com:8443', 200],
    ['example.com', 'api.example.com', 403],
    ['example.com:8443', 'example.com:8443', 200],
    ['example.com:8443', 'example.com', 403],
    ['example.com:443', 'example.com', 200],
    ['https://example.com/', 'example.com', 200],
    ['*.example.com', 'a.b.example.com', 200],
    ['*.example.com', 'notexample.com', 403],
    ['*', 'example.org', 200],
  ])('allowedHosts %s gives the Host %s %i', async (entry, host, status) => {
    expect(await statusFor({ host }, { allowedHosts: [entry] })).toBe(status);
  });

  test.each([
    ['https://example.com/', 'https://example.com', 200],
    ['https://example.com', 'https://example.com:443', 200],
    ['https://example.com', 'http://example.com', 403],
    ['https://example.com', 'https://example.com:8443', 403],
    ['https://*.example.com', 'https://app.example.com', 200],
    ['chrome-extension://abcdef', 'chrome-extension://abcdef', 200],
    ['*', 'null', 200],
  ])('allowedOrigins %s gives the Origin %s %i', async (entry, origin, status) => {
    expect(await statusFor({ origin }, { allowedOrigins: [entry] })).toBe(status);
  });

  test('every route is checked, and the refusal names the option', async () => {
    const fallback = vi.fn();
    const client = await serve(workshop().server, { fallback });
    for (const path of ['/mcp', '/sse', '/messages', '/health', '/.well-known/oauth-protected-resource', '/page']) {
      for (const method of ['GET', 'POST', 'DELETE', 'OPTIONS']) {
        for (const [headers, option] of [
          [{ host: 'example.com' }, 'allowedHosts'],
          [{ origin: 'https://example.com' }, 'allowedOrigins'],
        ]) {
          const response = await client.send(method, path, { headers });
          expect([response.status, response.headers.has('access-control-allow-origin')]).toEqual([403, false]);
          expect((await response.json()).error.message).toContain(option);
        }
      }
    }
    expect(fallback).not.toHaveBeenCalled();
  });
});

test.each([
  ['example.com'],
  [[undefined]],
  [['']],
  [['api-*.example.com']],
  [['https://example.com/app']],
  [['a.com,b.com']],
])('allowedHosts: %j, which could match nothing, is refused', (allowedHosts) =>
  expect(() => fetchHandler(workshop().server, { allowedHosts })).toThrow('allowedHosts'),
);
