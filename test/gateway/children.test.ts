import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { upstream } from 'dragoman-mcp/gateway';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { MODERN } from '../support/clients.js';
import {
  blank,
  client,
  fixture,
  gatewayTo,
  isAlive,
  journal,
  namesOf,
  PATIENTLY,
  recorder,
  scratch,
  scripted,
  textOf,
} from '../support/gateway.js';

const call = async (caller, name, args = {}) => textOf(await caller.callTool({ name: `up__${name}`, arguments: args }));
const toolsOf = async (caller) => namesOf((await caller.listTools()).tools);

async function watchLists(caller) {
  const changed = vi.fn();
  caller.setNotificationHandler('notifications/tools/list_changed', changed);
  await caller.listen({ toolsListChanged: true });
  return changed;
}

test.each([
  ['prints banners among its frames', 'untidy', '2025-06-18'],
  ['ignores what it does not know', 'silent', '2025-06-18'],
  ['exits unless initialize comes first', 'strict', '2025-06-18'],
  ['gives the same cursor for ever', 'cursor=again', '2025-06-18'],
  ['speaks the oldest revision', 'revision=2024-11-05', '2024-11-05'],
])('a child that %s is served', async (_, quirk, revision) => {
  const gateway = await gatewayTo(scripted(quirk));
  const caller = await client(gateway);
  expect(gateway.up.health()).toMatchObject({ state: 'up', revision });
  expect((await toolsOf(caller)).filter((name) => name === 'up__work')).toHaveLength(1);
  expect(await call(caller, 'work', { label: 'fine' })).toBe('fine');
  expect((await caller.listResources()).resources).toEqual([]);
});

test('a modern child that is slow to start is still found to be modern', async () => {
  const pause = 'data:text/javascript,await new Promise((resolve) => setTimeout(resolve, 2100))';
  const args = ['--import', pause, '--import', 'tsx', fixture('workshop.ts'), 'modern'];
  const gateway = await gatewayTo({ command: process.execPath, args });
  expect(gateway.up.health()).toMatchObject({ state: 'up', revision: MODERN });
  expect(await call(await client(gateway), 'echo', { text: 'hi' })).toBe('hi');
});

test.each([
  [{ command: 'no-such-program' }, 'The command "no-such-program" was not found.'],
  [{ command: 'KEY=hunter2 server' }, 'The command "KEY=" was not found.'],
  [{ command: 'npx -y server' }, 'Its arguments belong in `args`.'],
  [{ ...scripted(), cwd: '/no/such/place' }, 'The directory "/no/such/place" does not exist.'],
  [{ ...scripted(), cwd: process.execPath }, 'is not a directory.'],
  [{ command: `${process.execPath}/server` }, 'The command could not be started (ENOTDIR).'],
  [scripted('revision=1999-01-01'), 'the revision "1999-01-01"'],
  [{ ...scripted('hangs'), startMs: 200 }, 'did not answer in 200 ms (startMs)'],
])('a child that cannot start says why: %#', async (options, cause) => {
  const gateway = await gatewayTo(options);
  expect(gateway.health().upstreams.up).toEqual({ state: 'down', error: expect.stringContaining(cause) });
});

test('a child gets its own variables, and not ours', async () => {
  vi.stubEnv('GATEWAY_SECRET', 'ours');
  onTestFinished(() => vi.unstubAllEnvs());
  const envOf = async (options) =>
    JSON.parse(await call(await client(await gatewayTo({ ...scripted(), ...options })), 'env'));
  const env = await envOf({ env: { THEIRS: 'theirs', HOME: undefined } });
  expect([env.THEIRS, env.PATH, env.GATEWAY_SECRET, env.HOME]).toEqual([
    'theirs',
    process.env.PATH,
    undefined,
    undefined,
  ]);
  expect((await envOf({ inheritEnv: true })).GATEWAY_SECRET).toBe('ours');
});

test('a dead child is visible, keeps its secrets, and joins when it recovers', async () => {
  const licence = join(scratch(), 'licence');
  const logger = recorder();
  const gateway = await gatewayTo({ ...scripted(`needs=${licence}`), env: { API_KEY: 'k-0123456789' } }, { logger });
  const caller = await client(gateway.tool('local', () => 'local'));
  const changed = await watchLists(caller);
  expect(await toolsOf(caller)).toEqual(['local']);
  await expect(call(caller, 'pid')).rejects.toThrow('The upstream "up" is down. The process exited with code 2.');
  expect(gateway.up.health()).toEqual({ state: 'down', error: 'The process exited with code 2.' });
  expect((await gateway.up.ready()).error).toBe('The process exited with code 2: Error: no licence for [redacted]');
  expect(logger.lines.filter(({ level }) => level === 'warn')).toMatchObject([
    { upstream: 'up', message: 'An upstream is down' },
  ]);
  expect(JSON.stringify(logger.lines)).not.toContain('k-0123456789');
  changed.mockClear();
  writeFileSync(licence, '');
  await expect.poll(() => gateway.up.health().state, PATIENTLY).toBe('up');
  await expect.poll(() => changed, PATIENTLY).toHaveBeenCalled();
  expect(await toolsOf(caller)).toContain('up__pid');
});

test('a secret of several lines is kept out of the log', async () => {
  const logger = recorder();
  const env = { API_KEY: 'first-line-of-a-key\r\nsecond-line-of-a-key', PART: 'first-line' };
  await gatewayTo({ ...scripted('needs=/no/such/licence'), env }, { logger });
  expect(JSON.stringify(logger.lines)).toContain('no licence for [redacted]');
  expect(JSON.stringify(logger.lines)).not.toContain('of-a-key');
});

test('a malformed answer or question leaves nobody waiting', async () => {
  const caller = await client(await gatewayTo(scripted()));
  await expect(call(caller, 'nothing')).rejects.toThrow('neither a result nor an error');
  expect(await call(caller, 'garbled')).toBe('"params" must be an object.');
});

test('a child that never answers logging/setLevel is still called', async () => {
  const caller = await client(await gatewayTo(scripted('no-levels')), { onLog() {} });
  expect(await call(caller, 'work', { label: 'done' })).toBe('done');
});

test('a call that a crash cut short is not sent again, and the next one gets a new child', async () => {
  const { quirk, lines } = journal();
  const caller = await client(await gatewayTo(scripted(quirk)));
  const first = await call(caller, 'pid');
  await expect(call(caller, 'crash')).rejects.toMatchObject({
    code: -31007,
    message: expect.stringContaining('code 3'),
  });
  expect(await call(caller, 'pid')).not.toBe(first);
  expect(lines().filter((line) => line === 'crash')).toHaveLength(1);
});

test('a list that is overdue is gone without, and joins when it comes', async () => {
  const gateway = await gatewayTo({ ...scripted('slow-list'), waitMs: 100 });
  const caller = await client(gateway);
  const changed = await watchLists(caller);
  expect([await toolsOf(caller), await toolsOf(caller)]).toEqual([[], []]);
  expect(gateway.up.health()).toMatchObject({ state: 'down', error: expect.stringContaining('tools/list in 100 ms') });
  changed.mockClear();
  await call(caller, 'open', { name: 'list' });
  await expect.poll(() => changed, PATIENTLY).toHaveBeenCalled();
  expect(await toolsOf(caller)).toContain('up__pid');
  expect(gateway.up.health().state).toBe('up');
  expect(JSON.parse(await call(caller, 'seen')).filter((method) => method === 'tools/list')).toHaveLength(1);
});

test('a child that has stopped answering is replaced', async () => {
  const gateway = await gatewayTo({ ...scripted(), waitMs: 100, startMs: 3000 });
  const caller = await client(gateway);
  const first = Number(await call(caller, 'pid'));
  process.kill(first, 'SIGSTOP');
  await expect.poll(() => toolsOf(caller).then(() => isAlive(first)), PATIENTLY).toBe(false);
  await expect.poll(() => toolsOf(caller), PATIENTLY).toContain('up__pid');
});

test('timeoutMs cancels a call upstream', async () => {
  const caller = await client(await gatewayTo({ ...scripted(), timeoutMs: 1000 }));
  await expect(call(caller, 'work', { after: 'never' })).rejects.toThrow('more than 1000 ms (its timeoutMs)');
  expect(JSON.parse(await call(caller, 'seen'))).toContain('notifications/cancelled');
});

test('an answer that is too large fails its own call only', async () => {
  const caller = await client(await gatewayTo(scripted(), { limits: { messageBytes: 10_000 } }));
  const other = call(caller, 'work', { label: 'fine', after: 'go' });
  await expect(call(caller, 'huge')).rejects.toThrow('limits.messageBytes is 10000');
  await call(caller, 'open', { name: 'go' });
  expect(await other).toBe('fine');
});

test('an upstream starts with serving, ends with it, and can start again', async () => {
  const up = upstream(scripted());
  const gateway = blank().mount('up', up);
  expect(up.health()).toEqual({ state: 'idle' });
  for (let round = 0; round < 2; round++) {
    const caller = await client(gateway);
    await up.ready();
    const pid = Number(await call(caller, 'pid'));
    await caller.close();
    expect([isAlive(pid), up.health().state]).toEqual([false, 'idle']);
  }
});

describe.skipIf(process.platform === 'win32')('no child is left', () => {
  test.each([
    ['stdio', 'the end of input', (gateway) => gateway.stdin.end()],
    ['stdio', 'SIGTERM', (gateway) => gateway.kill('SIGTERM')],
    ['http', 'SIGTERM', (gateway) => gateway.kill('SIGTERM')],
    ['handler', 'SIGTERM', (gateway) => gateway.kill('SIGTERM')],
    ['http', 'SIGHUP', (gateway) => gateway.kill('SIGHUP')],
  ])('by a gateway on %s after %s', async (transport, _, end) => {
    const { quirk, pids } = journal();
    const args = ['--import', 'tsx', fixture('stubborn-gateway.ts'), transport, quirk];
    const gateway = spawn(process.execPath, args, { stdio: ['pipe', 'ignore', 'pipe'] });
    onTestFinished(() => {
      for (const pid of [gateway.pid, ...pids()].filter(isAlive)) process.kill(pid, 'SIGKILL');
    });
    await once(gateway.stderr, 'data');
    // A served child and a hung one, each with a child of its own. All four ignore SIGTERM and the end of input.
    await expect.poll(() => pids().filter(isAlive), PATIENTLY).toHaveLength(4);
    end(gateway);
    await once(gateway, 'exit');
    await expect.poll(() => pids().filter(isAlive), PATIENTLY).toEqual([]);
  });
});
