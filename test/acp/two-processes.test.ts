import { execFile, spawn } from 'node:child_process';
import { Readable, Writable } from 'node:stream';
import { promisify } from 'node:util';
import { createServer } from 'dragoman-mcp';
import { acpHost } from 'dragoman-mcp/acp';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { aborted, initialize, SDKS, until } from '../support/acp.js';
import { quiet } from '../support/clients.js';

test.each([
  [1, 'acp', '2026-07-28'],
  [2, 'acp', '2026-07-28'],
  [1, 'http', '2025-11-25'],
  [2, 'http', '2025-11-25'],
])('an ACP v%i agent in another process uses the tools over %s, at %s', async (version, transport, revision) => {
  const waits = { started: 0, aborted: 0 };
  const server = createServer({ name: 'editor', version: '1.0.0', logger: quiet })
    .tool('greet', { input: z.object({ name: z.string() }) }, ({ name }, ctx) => `hello, ${name}, at ${ctx.revision}`)
    .tool('index', (_, ctx) => [1, 2, 3].map((done) => ctx.progress(done, 3)).join())
    .tool('wait', async (_, ctx) => {
      waits.started++;
      ctx.progress(1);
      await aborted(ctx.signal);
      waits.aborted++;
    })
    .tool('discard', async (_, ctx) => {
      const reply = await ctx.elicit('Discard the changes?', z.object({ ok: z.boolean() }));
      return reply.action === 'accept' && reply.content.ok ? 'Discarded.' : 'Kept.';
    });

  const acp = SDKS[version];
  const child = spawn(process.execPath, ['--import', 'tsx', 'test/acp/agent-process.ts', `${version}`, transport], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill());
  const app = acp.client();
  const host = acpHost(app);
  const connection = app.connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  const { declaration, closed } = await host.attach(connection, await initialize(version, connection), server);
  expect(declaration).toMatchObject({ type: transport, name: 'editor' });
  await connection.agent.request('session/new', { cwd: process.cwd(), mcpServers: [declaration] });

  expect(await connection.agent.request('_agent/work', {})).toEqual({
    tools: expect.toSatisfy((names) => names.toSorted().join() === 'discard,greet,index,wait'),
    greeting: `hello, Ada, at ${revision}`,
    progress: [1, 2, 3],
    cancelled: transport === 'acp' ? { code: -32800 } : expect.any(Object),
    questions: ['Discard the changes?'],
    answered: 'Discarded.',
  });
  await until(() => expect(waits).toEqual({ started: 1, aborted: 1 }));

  // The agent dies in the middle of a call.
  connection.agent.request('_agent/hang', {}).catch(() => {});
  await until(() => expect(waits.started).toBe(2));
  child.kill('SIGKILL');
  await closed;
  expect(waits.aborted).toBe(2);
  if (transport === 'http')
    await expect(fetch(declaration.url)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
});

test.each([
  ['acp', []],
  ['http', ['--http']],
])('the example editor lends its tools over %s, and exits by itself', async (transport, flags) => {
  const { stdout } = await promisify(execFile)(process.execPath, [
    '--import',
    'tsx',
    'examples/acp/editor.ts',
    ...flags,
  ]);
  expect(stdout.trim().split('\n')).toEqual([
    `The agent gets the editor's tools over ${transport}.`,
    'agent: I can use open_files, read_buffer, replace_text.',
    'agent: I changed "teh" to "the" in notes.md.',
    'notes.md now reads: Ship the release on Friday.',
  ]);
});
