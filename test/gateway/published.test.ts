import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Running } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { http } from 'dragoman-mcp/node';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { connectOfficial, MODERN } from '../support/clients.js';
import {
  answering,
  blank,
  client,
  LEGACY,
  namesOf,
  onSample,
  PATIENTLY,
  scripted,
  textOf,
} from '../support/gateway.js';

function published(name, ...args) {
  const program = new URL(`../../node_modules/@modelcontextprotocol/${name}/dist/index.js`, import.meta.url);
  return upstream({ command: process.execPath, args: [fileURLToPath(program), ...args] });
}

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'dragoman-')));
const everything = published('server-everything');
const files = published('server-filesystem', folder);
const dead = upstream({ command: process.execPath, args: ['-e', 'process.exit(1)'] });
const gateway = blank({ limits: { taskPollMs: 100 } })
  .mount('all', everything)
  .mount('files', files)
  .mount('dead', dead)
  .mount('hung', upstream({ ...scripted('hangs'), waitMs: 1000, startMs: 600_000 }));
let running: Running;

beforeAll(async () => {
  writeFileSync(join(folder, 'note.txt'), 'Hello');
  running = await gateway.serve(http({ port: 0, signals: false }));
  await Promise.all([everything, files, dead].map((each) => each.ready()));
});

afterAll(async () => {
  await running.close();
  rmSync(folder, { recursive: true });
});

test('/health shows each upstream', async () => {
  expect(await (await fetch(new URL('/health', running.url))).json()).toMatchObject({
    status: 'ok',
    upstreams: { all: { state: 'up' }, files: { state: 'up' }, dead: { state: 'down' }, hung: { state: 'starting' } },
  });
});

describe.each([MODERN, LEGACY])('the official client at %s', (revision) => {
  const official = (options) => connectOfficial(running.url, revision, options);

  test('uses both servers, while one upstream is dead and one hangs', async () => {
    const caller = await official();
    const names = namesOf((await caller.listTools()).tools);
    expect(names).toEqual(
      expect.arrayContaining(['all__echo', 'all__trigger-elicitation-request', 'files__read_text_file']),
    );
    expect(caller.getInstructions()).toContain('all__');
    expect(textOf(await caller.callTool({ name: 'all__get-sum', arguments: { a: 2, b: 3 } }))).toContain('5');
    const read = await caller.callTool({
      name: 'files__read_text_file',
      arguments: { path: join(folder, 'note.txt') },
    });
    expect(read.structuredContent).toEqual({ content: 'Hello' });
    await expect(caller.callTool({ name: 'dead__any' })).rejects.toThrow('"dead" is down');
    await expect(caller.callTool({ name: 'hung__any' })).rejects.toThrow('"hung" is starting');
  });

  test('reads resources and links, gets prompts and completes', async () => {
    const caller = await official();
    const [{ uri }] = (await caller.listResources()).resources;
    expect((await caller.readResource({ uri })).contents[0].uri).toBe(uri);
    const { content } = await caller.callTool({ name: 'all__get-resource-links', arguments: { count: 2 } });
    const links = content.filter(({ type }) => type === 'resource_link');
    expect(links).toHaveLength(2);
    for (const { uri } of links) expect((await caller.readResource({ uri })).contents[0].uri).toBe(uri);
    const { messages } = await caller.getPrompt({ name: 'all__args-prompt', arguments: { city: 'Oslo' } });
    expect(messages[0].content.text).toContain('Oslo');
    const ref = { type: 'ref/prompt', name: 'all__completable-prompt' };
    expect((await caller.complete({ ref, argument: { name: 'department', value: 'E' } })).completion.values).toEqual([
      'Engineering',
    ]);
  });

  test('answers questions and hears progress', async () => {
    const caller = await official({ onElicit: answering('Ada'), onSample });
    expect(JSON.stringify(await caller.callTool({ name: 'all__trigger-elicitation-request' }))).toContain('Name: Ada');
    expect(
      textOf(await caller.callTool({ name: 'all__trigger-sampling-request', arguments: { prompt: 'Hi' } })),
    ).toContain('sampled');
    const onprogress = vi.fn();
    await caller.callTool(
      { name: 'all__trigger-long-running-operation', arguments: { duration: 0.4, steps: 4 } },
      { onprogress },
    );
    expect(onprogress).toHaveBeenCalledWith(expect.objectContaining({ progress: 1, total: 4 }));
  });

  test('hears of updates to a resource', async () => {
    const caller = await official();
    const uri = 'demo://resource/dynamic/text/1';
    const heard = vi.fn();
    caller.setNotificationHandler('notifications/resources/updated', ({ params }) => heard(params.uri));
    await (revision === MODERN ? caller.listen({ resourceSubscriptions: [uri] }) : caller.subscribeResource({ uri }));
    await caller.callTool({ name: 'all__toggle-subscriber-updates' });
    await expect.poll(() => heard, PATIENTLY).toHaveBeenCalledWith(uri);
    await caller.callTool({ name: 'all__toggle-subscriber-updates' });
  });

  test('tells its roots to the server that asks in a call, and cannot widen the file server with them', async () => {
    const caller = await official({ roots: [{ uri: pathToFileURL(tmpdir()).href, name: `mine ${revision}` }] });
    expect(textOf(await caller.callTool({ name: 'all__get-roots-list' }))).toContain(`mine ${revision}`);
    expect(textOf(await caller.callTool({ name: 'files__list_allowed_directories' }))).toContain(folder);
    await everything.ready();
  });
});

test('a task that asks a question runs to its end, for both eras at once', async () => {
  const research = async (revision, interpretation) => {
    const caller = await client(gateway, {
      revision,
      onElicit: () => ({ action: 'accept', content: { interpretation } }),
    });
    return textOf(
      await caller.callTool({ name: 'all__simulate-research-query', arguments: { topic: 'python', ambiguous: true } }),
    );
  };
  const reports = await Promise.all([research(MODERN, 'snake'), research(LEGACY, 'comedy')]);
  expect(reports).toEqual([expect.stringContaining('python (snake)'), expect.stringContaining('python (comedy)')]);
});
