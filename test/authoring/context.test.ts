import { UnsupportedFeatureError } from 'dragoman-mcp';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { accept, byHand, ERAS, newServer, open, textOf } from '../support/authoring.js';
import { MODERN } from '../support/clients.js';

const serving = (handler, revision, options) => open(newServer().tool('t', handler), revision, options);

describe.each(ERAS)('the context at %s', (revision) => {
  test('describes the request', async () => {
    const handler = (_, { revision, client, meta, headers, sessionId, requestId }) => ({
      revision,
      client: client.name,
      trace: meta['example.com/trace'],
      team: headers['x-team'],
      inSession: sessionId !== undefined,
      hasId: requestId !== undefined,
    });
    const client = await serving(handler, revision, { headers: { 'X-Team': 'blue' } });
    expect((await client.callTool({ name: 't', _meta: { 'example.com/trace': 7 } })).structuredContent).toEqual({
      revision,
      client: 'test',
      trace: 7,
      team: 'blue',
      inSession: revision !== MODERN,
      hasId: true,
    });
  });

  test('sends progress that grows, to a client that asked', async () => {
    const client = await serving(
      (_, { progress }) => ({ sent: [progress(1, 2, 'half'), progress(1), progress(Number.NaN), progress(2)] }),
      revision,
    );
    const onprogress = vi.fn();
    expect((await client.callTool({ name: 't' }, { onprogress })).structuredContent.sent).toEqual([
      true,
      false,
      false,
      true,
    ]);
    expect(onprogress.mock.calls.flat()).toEqual([{ progress: 1, total: 2, message: 'half' }, { progress: 2 }]);
    expect((await client.callTool({ name: 't' })).structuredContent.sent).toEqual([false, false, false, false]);
  });

  test("logs from the client's level up, and never throws", async () => {
    const client = await serving(
      (_, { log }) => ({
        sent: [log('info', 'a'), log('warning', { b: 1 }), log('error', new Error('c')), log('error', 1n)],
      }),
      revision,
    );
    const heard = [];
    client.setNotificationHandler('notifications/message', ({ params }) => heard.push([params.level, params.data]));
    if (revision !== MODERN) await client.setLoggingLevel('warning');
    const _meta = revision === MODERN ? { 'io.modelcontextprotocol/logLevel': 'warning' } : undefined;
    expect((await client.callTool({ name: 't', _meta })).structuredContent.sent).toEqual([false, true, true, false]);
    await expect
      .poll(() => heard)
      .toEqual([
        ['warning', { b: 1 }],
        ['error', 'c'],
      ]);
  });

  test('aborts its signal on a cancellation, and takes no more steps', async () => {
    const cancel = new AbortController();
    const [work, refused] = [vi.fn(), vi.fn()];
    const client = await serving(async (_, ctx) => {
      await new Promise((resolve) => {
        ctx.signal.addEventListener('abort', resolve);
        cancel.abort();
      });
      await ctx.step('late', work).catch(refused);
    }, revision);
    await expect(client.callTool({ name: 't' }, { signal: cancel.signal })).rejects.toThrow();
    await expect.poll(() => refused.mock.lastCall?.[0].name).toBe('AbortError');
    expect(work).not.toHaveBeenCalled();
  });

  test('says what the client supports', async () => {
    const features = [
      'elicitation',
      'elicitation.url',
      'sampling',
      'roots',
      'progress',
      'audio',
      'example.com/ui',
      'example.com/other',
    ];
    const options = { onElicit: () => accept({}), capabilities: { extensions: { 'example.com/ui': {} } } };
    const client = await serving((_, { supports }) => features.filter(supports).join(), revision, options);
    expect(textOf(await client.callTool({ name: 't' }))).toBe('elicitation,elicitation.url,audio,example.com/ui');
  });

  test.each([
    [{ elicitation: { form: {} } }, (ctx) => ctx.elicit('Sure?', z.object({}))],
    [{ elicitation: { url: {} } }, (ctx) => ctx.elicitUrl('Sign in', 'https://example.com')],
    [{ sampling: {} }, (ctx) => ctx.sample({ messages: [], maxTokens: 1 })],
    [{ roots: {} }, (ctx) => ctx.roots()],
  ])('throws for a question that needs %j, which a handler may catch', async (requiredCapabilities, ask) => {
    const server = newServer()
      .tool('plain', (_, ctx) => ask(ctx))
      .tool('careful', (_, ctx) => ask(ctx).catch((error) => `${error instanceof UnsupportedFeatureError}`));
    const client = await open(server, revision);
    const expected = { data: { requiredCapabilities }, ...(revision === MODERN && { code: -32021 }) };
    await expect(client.callTool({ name: 'plain' })).rejects.toMatchObject(expected);
    expect(textOf(await client.callTool({ name: 'careful' }))).toBe('true');
  });

  test("sends a notification of the author's own", async () => {
    const client = await serving((_, ctx) => `${ctx.notify('notifications/shop/packed', { n: 1 })}`, revision);
    client.fallbackNotificationHandler = vi.fn(async () => {});
    expect(textOf(await client.callTool({ name: 't' }))).toBe('true');
    await expect.poll(() => client.fallbackNotificationHandler.mock.lastCall?.[0]).toMatchObject({ params: { n: 1 } });
  });
});

test('a notification that cannot reach the client throws, unless told to skip', async () => {
  const send = await byHand(
    newServer().tool('t', (options, ctx) => `${ctx.notify('notifications/shop/packed', {}, options)}`),
  );
  expect((await send('tools/call', { name: 't' })).error.code).toBe(-32021);
  expect(textOf(await send('tools/call', { name: 't', arguments: { degrade: 'skip' } }))).toBe('false');
});
