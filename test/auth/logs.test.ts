import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { createServer } from 'dragoman-mcp';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Caller, WAYS } from '../support/auth.js';
import { byHand, newServer, recordingLogger } from '../support/authoring.js';
import { listen, quiet } from '../support/clients.js';

const TOKEN = 'opaque-7f3a9c1e5b';

test.each(['default', 'pino'])('the output of the %s logger holds no token, state or session id', async (logger) => {
  const child = spawn(process.execPath, ['--import', 'tsx', 'test/auth/leaky-server.ts', logger]);
  onTestFinished(() => void child.kill());
  const stderr = text(child.stderr);
  const url = String(await once(child.stdout, 'data')).trim();
  const { requestState } = (await new Caller(url, 'modern', TOKEN).call('ask')).result;
  const secrets = [TOKEN, 'broken-4d2e8a', 'crumb-91b7', requestState];
  for (const way of WAYS) {
    const ada = await Caller.open(url, way, TOKEN);
    if (ada.sessionId) secrets.push(ada.sessionId);
    expect((await ada.call('leak', {}, { headers: { cookie: 'id=crumb-91b7' } })).result.isError).toBe(true);
    await ada.call('echo', { arguments: { text: `Echo of ${requestState}` } });
    expect((await new Caller(url, way, 'broken-4d2e8a').greet()).status).toBe(503);
  }
  child.kill();

  const output = await stderr;
  const messages = output
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).err?.message ?? '');
  for (const start of ['Leak', 'Echo of', 'No row for']) {
    expect(messages.filter((message) => message.startsWith(start))).toHaveLength(WAYS.length);
  }
  for (const secret of secrets) expect(output).not.toContain(secret);
  expect(output).not.toContain('\u001b');
  if (logger === 'default') expect(output).not.toContain('\u009b');
});

/** What the logger is given when a handler throws `thrown`. */
async function logged(thrown, warn = vi.fn()) {
  const server = createServer({ name: 'shop', version: '1', logger: { ...quiet, warn } });
  const { url } = await listen(server.tool('fail', () => Promise.reject(thrown)));
  expect((await new Caller(url, 'modern').call('fail')).result.isError).toBe(true);
  return warn.mock.calls[0][0].err;
}

test.each([
  ['Got Bearer ab12.cd34== back', 'Got [redacted] back'],
  ['Got Basic YWRhOnB3', 'Got [redacted]'],
  ['authorization: token ghp_123\nnext', 'authorization: [redacted]\nnext'],
  ['Mcp-Session-Id: 1234-5678', 'Mcp-Session-Id: [redacted]'],
  ['With eyJhbGci.eyJzdWIi.c2ln here', 'With [redacted] here'],
  ['redis://ada:pw@db:6379', 'redis://[redacted]@db:6379'],
  ['GET /x?access_token=abc&sessionId=1-2&page=2', 'GET /x?access_token=[redacted]&sessionId=[redacted]&page=2'],
  ['{"refresh_token": "a b", "page": "2"}', '{"refresh_token": "[redacted]", "page": "2"}'],
  ["{ apiKey: 'abc' }", "{ apiKey: '[redacted]' }"],
  ['Bearer tokens are needed. Unexpected token: <', 'Bearer tokens are needed. Unexpected token: <'],
])('%j is logged as %j', async (message, expected) => {
  expect((await logged(new Error(message))).message).toBe(expected);
});

test('a thrown object is redacted by field, whatever its shape', async () => {
  const thrown = {
    headers: { Authorization: 'x', 'mcp-session-id': '0123456789abcdef0123' },
    url: new URL('https://ada:pw@db.example/'),
    body: Buffer.from('token=abc'),
    big: 1n,
    toJSON: () => 'token=abc',
  };
  expect(JSON.parse(JSON.stringify(await logged(thrown)))).toEqual({
    headers: { Authorization: '[redacted]', 'mcp-session-id': '01234567' },
    url: 'https://[redacted]@db.example/',
    body: '[9 bytes]',
    big: '1',
  });
});

test('a huge or circular value makes a short entry', async () => {
  const circle = {};
  circle.all = Array(1000).fill(circle);
  for (const thrown of [circle, new Error('token"'.repeat(500_000))]) {
    expect(JSON.stringify(await logged(thrown)).length).toBeLessThan(30_000);
  }
});

test('a logger that throws does not change the answer', async () => {
  const full = vi.fn(() => {
    throw new Error('The disk is full');
  });
  expect((await logged(new Error('No'), full)).message).toBe('No');
});

test('an idempotency key, which is all that guards an anonymous answer, is not logged', async () => {
  const key = crypto.randomUUID();
  const logger = recordingLogger();
  const server = newServer({ logger }).tool('t', (_, { headers }) => {
    throw new Error(`${JSON.stringify(headers)}\nIdempotency-Key: ${key}`, { cause: headers });
  });
  await (await byHand(server))('tools/call', { name: 't' }, { headers: { 'idempotency-key': key } });
  expect(logger.lines).toHaveLength(1);
  expect(JSON.stringify(logger.lines)).not.toContain(key);
});
