import type { Running, Server } from 'dragoman-mcp';
import { type Upstream, upstream } from 'dragoman-mcp/gateway';
import { http } from 'dragoman-mcp/node';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { connectOfficial, MODERN } from '../support/clients.js';
import { answering, blank, client, fixture, LEGACY, namesOf, onSample, PATIENTLY, textOf } from '../support/gateway.js';
import { workshop } from './workshop.js';

const UPSTREAMS = [
  ['modern', 'http', MODERN],
  ['modern', 'stdio', MODERN],
  ['legacy', 'http', LEGACY],
  ['legacy', 'stdio', LEGACY],
  ['legacy', 'sse', '2024-11-05'],
];

describe.each(UPSTREAMS)('a %s upstream on %s', (era, transport, upstreamRevision) => {
  const hasForms = transport !== 'sse';
  let behind: Running | undefined;
  let up: Upstream;
  let gateway: Server;
  let running: Running;

  beforeAll(async () => {
    if (transport === 'stdio')
      up = upstream({ command: process.execPath, args: ['--import', 'tsx', fixture('workshop.ts'), era] });
    else {
      behind = await workshop(era).serve(http({ port: 0, legacySse: true, signals: false }));
      up = upstream({ url: new URL(transport === 'sse' ? '/sse' : '/mcp', behind.url), headers: { 'X-Key': 'ours' } });
    }
    gateway = blank({ limits: { taskPollMs: 50 } })
      .tool('local', () => 'local')
      .mount('up', up);
    running = await gateway.serve(http({ port: 0, signals: false }));
    await up.ready();
  });

  afterAll(async () => {
    await running.close();
    await behind?.close();
  });

  test('is found out, and shown in /health', async () => {
    const { upstreams } = await (await fetch(new URL('/health', running.url))).json();
    expect(upstreams.up).toEqual({
      state: 'up',
      transport,
      revision: upstreamRevision,
      server: { name: 'workshop', version: '2.0.0' },
    });
  });

  describe.each([MODERN, LEGACY])('and a client at %s', (revision) => {
    const official = (options) => connectOfficial(running.url, revision, options);
    const call = (caller, name, args = {}, options = undefined) =>
      caller.callTool({ name: `up__${name}`, arguments: args }, options);
    const counts = async (caller) => JSON.parse(textOf(await call(caller, 'counts')));

    test('every page is listed, beside the local tools', async () => {
      const caller = await official();
      expect(namesOf((await caller.listTools()).tools)).toEqual(
        expect.arrayContaining(['local', 'up__echo', 'up__break']),
      );
      expect(textOf(await call(caller, 'echo', { text: 'héllo 🌍' }))).toBe('héllo 🌍');
      expect(textOf(await call(caller, 'region', { at: 'Zürich' }))).toBe('Zürich');
    });

    test('prompts, templates, completion and links work', async () => {
      const caller = await official();
      const { messages } = await caller.getPrompt({ name: 'up__greet', arguments: { name: 'Ada' } });
      expect(messages[0].content.text).toBe('Greet Ada');
      const complete = async (ref, name) =>
        (await caller.complete({ ref, argument: { name, value: '' } })).completion.values;
      expect(await complete({ type: 'ref/prompt', name: 'up__greet' }, 'name')).toEqual(['Ada']);
      expect(await complete({ type: 'ref/resource', uri: 'note://{id}' }, 'id')).toEqual(['7']);
      expect(JSON.stringify((await call(caller, 'point')).content)).toContain('note://7');
      expect((await caller.readResource({ uri: 'note://7' })).contents).toMatchObject([
        { uri: 'note://7', text: 'note 7' },
      ]);
      const missing = (await client(gateway, { revision })).readResource({ uri: 'no://such' });
      await expect(missing).rejects.toMatchObject({ code: revision === MODERN ? -32602 : -32002 });
    });

    test('unknown fields, _meta, structured content and errors pass whole', async () => {
      const caller = await client(gateway, { revision });
      const whole = await call(caller, 'whole');
      expect(whole).toMatchObject({ extra: 3, _meta: { 'x/y': 2 } });
      expect(whole.content[0]).toEqual({ type: 'text', text: 'x', odd: 1 });
      if (hasForms) {
        expect(whole.structuredContent).toEqual({ a: [1] });
        const bare = era === 'modern' && revision === MODERN;
        expect((await call(caller, 'numbers')).structuredContent).toEqual(bare ? [1, 2] : { result: [1, 2] });
      }
      await expect(call(caller, 'refuse')).rejects.toMatchObject({
        code: 4242,
        message: 'No',
        data: { why: 'because' },
      });
    });

    test("the caller's _meta goes upstream, and its headers do not", async () => {
      const caller = await official({ headers: { authorization: 'Bearer theirs', cookie: 'theirs' } });
      const text = textOf(await caller.callTool({ name: 'up__inspect', _meta: { traceparent: 'abc' } }));
      expect(text).not.toContain('theirs');
      expect(JSON.parse(text).meta.traceparent).toBe('abc');
      if (transport !== 'stdio') expect(JSON.parse(text).headers['x-key']).toBe('ours');
    });

    test('progress and logs are relayed', async () => {
      const [onLog, onprogress] = [vi.fn(), vi.fn()];
      await call(
        await client(gateway, { revision, onLog, logLevel: 'info' }),
        'report',
        { text: 'half' },
        { onprogress },
      );
      expect(onLog.mock.calls).toEqual([[{ level: 'warning', data: 'half' }]]);
      expect(onprogress.mock.calls).toMatchObject([[{ progress: 1, total: 2 }]]);
    });

    test.runIf(hasForms)('questions are relayed, and the tool is called once', async () => {
      const caller = await official({ onElicit: answering('Ada'), onSample });
      const before = await counts(caller);
      expect(textOf(await call(caller, 'interview'))).toBe('Ada sampled Ada');
      expect((await counts(caller)).sent).toBe(before.sent + 1);
      expect((await caller.readResource({ uri: 'note://secret' })).contents[0].text).toBe('for Ada');
    });

    test.runIf(hasForms)('a question that the client cannot take names the capability', async () => {
      const refused = call(await client(gateway, { revision }), 'ask');
      await expect(refused).rejects.toMatchObject({
        code: revision === MODERN ? -32021 : -32600,
        data: { requiredCapabilities: { elicitation: {} } },
      });
    });

    test('a burst of list changes is told once', async () => {
      const caller = await client(gateway, { revision });
      await caller.listTools();
      const heard = vi.fn();
      caller.setNotificationHandler('notifications/tools/list_changed', heard);
      await caller.listen({ toolsListChanged: true });
      await call(caller, 'grow');
      await expect.poll(() => heard, PATIENTLY).toHaveBeenCalled();
      expect(namesOf((await caller.listTools()).tools)).toContain(`up__added${(await counts(caller)).added - 1}`);
      expect(heard).toHaveBeenCalledOnce();
    });

    test('a subscription is shared, and ends with its last holder', async () => {
      const uri = `note://${revision}`;
      const [first, second, other] = await Promise.all([1, 2, 3].map(() => client(gateway, { revision })));
      const heard = [first, second, other].map((caller) => {
        const uris = [];
        caller.setNotificationHandler('notifications/resources/updated', ({ params }) => uris.push(params.uri));
        return uris;
      });
      await Promise.all([
        first.subscribeResource({ uri }),
        second.subscribeResource({ uri }),
        other.subscribeResource({ uri: 'note://0' }),
      ]);
      expect(textOf(await call(first, 'touch', { uri }))).toBe('1');
      await expect.poll(() => heard, PATIENTLY).toEqual([[uri], [uri], []]);
      await first.unsubscribeResource({ uri });
      await call(first, 'touch', { uri });
      await expect.poll(() => heard, PATIENTLY).toEqual([[uri], [uri, uri], []]);
      await second.close();
      await expect.poll(async () => textOf(await call(first, 'touch', { uri })), PATIENTLY).toBe('0');
    });

    test.runIf(hasForms)('a task is relayed with its question, and belongs to its caller', async () => {
      const ada = await client(gateway, { revision, auth: { subject: 'ada' }, onElicit: answering('Ada') });
      const eve = await client(gateway, { revision, auth: { subject: 'eve' } });
      const { taskId } = await ada.startTask({ name: 'up__research' });
      for (const attempt of [eve.getTask(taskId), eve.cancelTask(taskId), ada.getTask(`${taskId}x`)].map((each) =>
        each.catch((error) => error),
      )) {
        expect(await attempt).toMatchObject({ code: -32602, message: expect.stringContaining('Unknown task') });
      }
      expect(textOf(await ada.getTaskResult(taskId))).toBe('about Ada');
      expect(await ada.getTask(taskId)).toMatchObject({ taskId, status: 'completed' });
      expect(textOf(await call(ada, 'research'))).toBe('about Ada');
    });

    test.runIf(hasForms)('a task can be watched and cancelled, and can fail', async () => {
      const caller = await client(gateway, { revision });
      const { taskId } = await caller.startTask({ name: 'up__linger' });
      const heard = [];
      caller.setNotificationHandler('notifications/tasks', ({ params }) => heard.push([params.taskId, params.status]));
      if (revision === MODERN)
        expect((await caller.listen({ taskIds: [taskId, 'none'] })).honoredFilter).toEqual({ taskIds: [taskId] });
      else
        expect((await caller.request({ method: 'tasks/list' })).tasks).toMatchObject([{ taskId, status: 'working' }]);
      await caller.cancelTask(taskId);
      expect((await caller.getTask(taskId)).status).toBe('cancelled');
      if (revision === MODERN) await expect.poll(() => heard, PATIENTLY).toContainEqual([taskId, 'cancelled']);
      const broken = await caller.startTask({ name: 'up__break' });
      await expect(caller.getTaskResult(broken.taskId)).rejects.toMatchObject({ code: 4243 });
    });

    test("roots are each caller's own", async () => {
      for (const uri of ['file:///first', 'file:///second']) {
        const caller = await official({ roots: [{ uri }] });
        expect(textOf(await call(caller, 'roots'))).toBe(uri);
      }
      await up.ready();
    });
  });

  // These come last: for a while after a cancellation, a shared pipe's questions and logs are tied to nobody else.
  test.each([MODERN, LEGACY])('a client at %s cancels', async (revision) => {
    const caller = await connectOfficial(running.url, revision);
    const cancelled = async () => JSON.parse(textOf(await caller.callTool({ name: 'up__counts' }))).cancelled;
    const before = await cancelled();
    const controller = new AbortController();
    const options = { signal: controller.signal, onprogress: () => controller.abort() };
    await expect(caller.callTool({ name: 'up__wait' }, options)).rejects.toThrow();
    await expect.poll(cancelled, PATIENTLY).toBe(before + 1);
  });
});
