import { connector, createServer, McpError } from 'dragoman-mcp';
import { connect } from 'dragoman-mcp/testing';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { MODERN, quiet, REVISIONS } from '../support/clients.js';

const blank = (options = {}) => createServer({ name: 'shop', version: '1.0.0', logger: quiet, ...options });
const textOf = (result) => result.content[0].text;
const onSample = () => ({ role: 'assistant', model: 'test', content: { type: 'text', text: 'sampled' } });
const aborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

describe.each(REVISIONS)('connect at %s', (revision) => {
  test('lists every page, calls, reads, gets and completes', async () => {
    const server = blank({ instructions: 'Be brief.', limits: { pageSize: 1 } })
      .tool('first', (_, ctx) => ctx.revision)
      .tool('second', () => 'two')
      .resource('note://{id}', { complete: { id: () => ['7'] } }, ({ id }) => `note ${id}`)
      .prompt('hello', () => 'Say hello');
    await using client = await connect(server, { revision });
    expect([client.revision, client.getServerVersion().name, client.getInstructions()]).toEqual([
      revision,
      'shop',
      'Be brief.',
    ]);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['first', 'second']);
    expect(textOf(await client.callTool({ name: 'first' }))).toBe(revision);
    expect((await client.listResourceTemplates()).resourceTemplates).toMatchObject([{ uriTemplate: 'note://{id}' }]);
    expect((await client.readResource({ uri: 'note://7' })).contents).toMatchObject([{ text: 'note 7' }]);
    expect((await client.getPrompt({ name: 'hello' })).messages[0].content.text).toBe('Say hello');
    const ref = { type: 'ref/resource', uri: 'note://{id}' };
    expect((await client.complete({ ref, argument: { name: 'id', value: '' } })).completion.values).toEqual(['7']);
    await expect(client.callTool({ name: 'third' })).rejects.toBeInstanceOf(McpError);
    await expect(client.readResource({ uri: 'no://such' })).rejects.toMatchObject({
      code: revision === MODERN ? -32602 : -32002,
    });
  });

  test('gives the handler its identity, locals and answers', async () => {
    const server = blank().tool('who', { scopes: ['read'] }, async (_, ctx) => {
      const [roots, sampled] = await Promise.all([ctx.roots(), ctx.sample({ messages: [], maxTokens: 1 })]);
      return [ctx.auth.subject, ctx.locals.region, roots[0].uri, sampled.content.text].join(' ');
    });
    const auth = { subject: 'ada', scopes: ['read'] };
    const roots = [{ uri: 'file:///a' }];
    await using client = await connect(server, { revision, auth, locals: { region: 'eu' }, roots, onSample });
    expect(textOf(await client.callTool({ name: 'who' }))).toBe('ada eu file:///a sampled');
    roots[0] = { uri: 'file:///b' };
    await client.sendRootsListChanged();
    expect(textOf(await client.callTool({ name: 'who' }))).toBe('ada eu file:///b sampled');
  });

  test('hears progress and logs, and cancels', async () => {
    const stopped = vi.fn();
    const server = blank().tool('slow', async (_, ctx) => {
      ctx.log('debug', 'too fine');
      ctx.log('error', 'told');
      ctx.progress(1, 2);
      await aborted(ctx.signal).then(stopped);
    });
    const onLog = vi.fn();
    await using client = await connect(server, { revision, onLog, logLevel: 'info' });
    const controller = new AbortController();
    const onprogress = vi.fn(() => controller.abort(new Error('Enough')));
    await expect(client.callTool({ name: 'slow' }, { onprogress, signal: controller.signal })).rejects.toThrow(
      'Enough',
    );
    expect(onprogress.mock.calls).toEqual([[{ progress: 1, total: 2 }]]);
    expect(onLog.mock.calls).toEqual([[{ level: 'error', data: 'told' }]]);
    await expect.poll(() => stopped).toHaveBeenCalled();
  });

  test('subscribes and unsubscribes', async () => {
    const server = blank().resource('note://1', () => 'one');
    await using client = await connect(server, { revision });
    const heard = [];
    client.setNotificationHandler('notifications/resources/updated', ({ params }) => heard.push(params.uri));
    client.setNotificationHandler('notifications/tools/list_changed', () => heard.push('tools'));
    await client.subscribeResource({ uri: 'note://1' });
    await client.listen({ toolsListChanged: true });
    expect(server.resourceUpdated('note://1').delivered).toBe(1);
    server.tool('new', () => '');
    await expect.poll(() => heard).toEqual(['note://1', 'tools']);
    await client.unsubscribeResource({ uri: 'note://1' });
    await expect.poll(() => server.resourceUpdated('note://1').delivered).toBe(0);
  });
});

describe.each(['2025-11-25', MODERN])('tasks at %s', (revision) => {
  const server = () =>
    blank()
      .tool(
        'ask',
        { task: 'required' },
        async (_, ctx) => (await ctx.elicit('Name?', z.object({ name: z.string() }))).content.name,
      )
      .tool('wait', { task: 'optional' }, (_, ctx) => aborted(ctx.signal))
      .tool('fail', { task: 'optional' }, () => Promise.reject(new Error('No stock')))
      .tool('plain', () => 'at once');
  const onElicit = () => ({ action: 'accept', content: { name: 'Ada' } });

  test('callTool sees a required task through its question', async () => {
    await using client = await connect(server(), { revision, onElicit });
    expect(textOf(await client.callTool({ name: 'ask' }))).toBe('Ada');
  });

  test('a task can be followed by hand', async () => {
    await using client = await connect(server(), { revision, onElicit });
    const { taskId } = await client.startTask({ name: 'ask' });
    await expect.poll(async () => (await client.getTask(taskId)).status).toBe('input_required');
    const [key] = Object.keys((await client.getTask(taskId)).inputRequests);
    await client.updateTask(taskId, { [key]: { action: 'accept', content: { name: 'Grace' } } });
    expect(textOf(await client.getTaskResult(taskId))).toBe('Grace');
  });

  test('a task is cancelled, or ends in a tool error', async () => {
    await using client = await connect(server(), { revision });
    const { taskId } = await client.startTask({ name: 'wait' });
    await client.cancelTask(taskId);
    expect((await client.getTask(taskId)).status).toBe('cancelled');
    await expect(client.getTaskResult(taskId)).rejects.toThrow('cancelled');
    expect(await client.getTaskResult((await client.startTask({ name: 'fail' })).taskId)).toMatchObject({
      isError: true,
    });
    await expect(client.startTask({ name: 'plain' })).rejects.toThrow('without a task');
  });
});

test('closing rejects what is running, and is not the end of the server', async () => {
  const onClose = vi.fn();
  const server = blank({ onClose })
    .tool('wait', (_, ctx) => aborted(ctx.signal))
    .tool('hi', () => 'hi');
  const client = await connect(server);
  const waiting = expect(client.callTool({ name: 'wait' })).rejects.toThrow('closed');
  await client.close();
  await waiting;
  await using second = await connect(server);
  expect(textOf(await second.callTool({ name: 'hi' }))).toBe('hi');
  expect(onClose).not.toHaveBeenCalled();
});

test('a connector makes a server for each client', async () => {
  let made = 0;
  const numbered = connector({
    name: 'numbered',
    connect() {
      const number = ++made;
      return blank().tool('number', () => `${number}`);
    },
  });
  await using first = await connect(numbered);
  await using second = await connect(numbered, { revision: '2025-06-18' });
  expect([await first.callTool({ name: 'number' }), await second.callTool({ name: 'number' })].map(textOf)).toEqual([
    '1',
    '2',
  ]);
});

test('names a mistake in its arguments', async () => {
  await expect(connect({})).rejects.toThrow('createServer()');
  await expect(connect(blank(), { revision: '2025' })).rejects.toThrow('2025-11-25');
});

test('a tool that is listed as needing a task is never called without one', async () => {
  const asked = [];
  const server = createServer({ name: 'shop', version: '1' })
    .use(({ method, params }, _, next) => {
      if (method === 'tools/call') asked.push(params.task);
      return next();
    })
    .tool('slow', { task: 'required' }, () => 'done');
  const client = await connect(server, { revision: '2025-11-25' });
  await client.listTools();
  await client.callTool({ name: 'slow' }).finally(() => client.close());
  expect(asked[0]).toEqual({});
});
