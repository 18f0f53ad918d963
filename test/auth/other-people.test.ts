import { createServer } from 'dragoman-mcp';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { Caller, people } from '../support/auth.js';
import { listen, quiet } from '../support/clients.js';

const NEVER = '00000000-0000-4000-8000-000000000000';
const STRANGERS = ['token-of-bob', 'token-of-ada-elsewhere', 'token-of-ada-by-another-issuer'];
const TASKS = { capabilities: { extensions: { 'io.modelcontextprotocol/tasks': {} } } };
const seen = ({ status, result, error }, id = NEVER) => JSON.stringify({ status, result, error }).replaceAll(id, NEVER);

async function shop() {
  const paid = vi.fn((ctx) => `paid for ${ctx.auth.subject} of ${ctx.auth.tenant}`);
  const server = createServer({ name: 'shop', version: '1', logger: quiet })
    .tool('pay', (_, ctx) => paid(ctx))
    .tool('confirm', async (_, ctx) => {
      const { content } = await ctx.elicit('Sure?', z.object({ note: z.string() }), { key: 'sure' });
      return `${paid(ctx)}: ${content.note}`;
    })
    .tool('ask', async (_, ctx) => (await ctx.sample({ messages: [], maxTokens: 1 })).content.text)
    .tool('report', (_, ctx) => {
      ctx.progress(1);
      return 'for Ada alone';
    })
    .tool('job', { task: 'optional' }, (_, ctx) => new Promise((end) => ctx.signal.addEventListener('abort', end)));
  return { paid, url: (await listen(server, { auth: people() })).url };
}

describe.each(STRANGERS)('with %s', (stranger) => {
  test.each(['session', 'sse'])("Ada's %s is one that never existed, on every verb", async (way) => {
    const { url, paid } = await shop();
    const ada = await Caller.open(url, way, 'token-of-ada');
    const tryAll = async (sessionId) => {
      const postUrl = ada.postUrl.replace(ada.sessionId, sessionId);
      const other = Object.assign(new Caller(url, way, stranger), { sessionId, postUrl });
      const replies = [
        await other.call('pay'),
        await other.post({ method: 'notifications/cancelled', params: { requestId: 1 } }),
        await other.post({ id: 1, result: {} }),
      ];
      if (way === 'session') replies.push(await other.get(), await other.fetch(url, { method: 'DELETE' }));
      expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([404]));
      return replies.map((reply) => seen(reply));
    };
    expect(await tryAll(ada.sessionId)).toEqual(await tryAll(NEVER));
    expect(paid).not.toHaveBeenCalled();
    ada.token = 'token-of-ada-unscoped';
    expect((await ada.call('pay')).result.content[0].text).toBe('paid for ada of acme');
  });

  test("Ada's Last-Event-ID replays nothing", async () => {
    const { url } = await shop();
    const ada = await Caller.open(url, 'session', 'token-of-ada');
    const other = await Caller.open(url, 'session', stranger);
    await ada.call('report', { _meta: { progressToken: 1 } });
    const resume = { 'last-event-id': ada.events[0].id };
    expect((await other.get(resume)).status).toBe((await other.get({ 'last-event-id': `${NEVER}.0` })).status);
    await ada.get(resume);
    await expect.poll(() => ada.heard.filter(({ result }) => result)).toHaveLength(2);
    await other.fetch(url, { method: 'DELETE' });
    await expect.poll(() => other.openStreams).toBe(0);
    expect(other.heard).toEqual([]);
  });

  test("Ada's requestState is nonsense, and is not used up", async () => {
    const { url, paid } = await shop();
    const [ada, other] = [new Caller(url, 'modern', 'token-of-ada'), new Caller(url, 'modern', stranger)];
    const { requestState } = (await ada.call('confirm')).result;
    const inputResponses = { sure: { action: 'accept', content: { note: 'yes' } } };
    const borrowed = await other.call('confirm', { requestState, inputResponses });
    expect(borrowed.error.code).toBe(-32602);
    expect(seen(borrowed)).toBe(seen(await other.call('confirm', { requestState: NEVER, inputResponses })));
    expect(paid).not.toHaveBeenCalled();
    const { result } = await ada.call('confirm', { requestState, inputResponses });
    expect(result.content[0].text).toBe('paid for ada of acme: yes');
  });

  test("Ada's Idempotency-Key is a new one", async () => {
    const { url, paid } = await shop();
    const pay = (token) => new Caller(url, 'modern', token).call('pay', {}, { headers: { 'idempotency-key': '1' } });
    for (const token of ['token-of-ada', stranger, 'token-of-ada', stranger]) await pay(token);
    expect(paid).toHaveBeenCalledTimes(2);
  });

  test.each([
    ['modern', ['tasks/get', 'tasks/update', 'tasks/cancel']],
    ['session', ['tasks/get', 'tasks/result', 'tasks/cancel']],
  ])("Ada's %s task is one that never existed", async (way, methods) => {
    const { url } = await shop();
    const ada = await Caller.open(url, way, 'token-of-ada');
    const other = await Caller.open(url, way, stranger);
    const { result } = await ada.call('job', way === 'session' ? { task: {} } : {}, TASKS);
    const { taskId } = result.task ?? result;
    for (const method of methods) {
      const about = (taskId) => other.request(method, { taskId, inputResponses: {} }, TASKS);
      const borrowed = await about(taskId);
      expect(borrowed.error.code).toBe(-32602);
      expect(seen(borrowed, taskId)).toBe(seen(await about(NEVER)));
    }
    if (way === 'session') expect((await other.request('tasks/list')).result.tasks).toEqual([]);
    else {
      await other.send('subscriptions/listen', { notifications: { taskIds: [taskId] } }, TASKS);
      await expect.poll(() => other.heard[0]?.params.notifications).toEqual({});
    }
    expect((await ada.request('tasks/get', { taskId }, TASKS)).result.status).toBe('working');
    await ada.request('tasks/cancel', { taskId }, TASKS);
  });
});

test.each(['session', 'sse'])(
  "%s: Ada's question and call cannot be answered or cancelled by their ids",
  async (way) => {
    const { url } = await shop();
    const [ada, bob] = [await Caller.open(url, way, 'token-of-ada'), await Caller.open(url, way, 'token-of-bob')];
    const answer = ada.call('ask', {}, { id: 'call' });
    const question = () => ada.heard.find(({ method }) => method === 'sampling/createMessage');
    await expect.poll(question).toBeDefined();
    const say = (text) => ({
      id: question().id,
      result: { role: 'assistant', model: 'm', content: { type: 'text', text } },
    });
    await bob.post(say('from Bob'));
    await bob.post({ method: 'notifications/cancelled', params: { requestId: 'call' } });
    await ada.post(say('from Ada'));
    expect((await answer).result.content[0].text).toBe('from Ada');
  },
);

test('a session made with a token does not open on a port that asks for none', async () => {
  const server = createServer({ name: 'shop', version: '1' });
  const { sessionId } = await Caller.open((await listen(server, { auth: people() })).url, 'session', 'token-of-ada');
  const anonymous = Object.assign(new Caller((await listen(server)).url, 'session'), { sessionId });
  expect((await anonymous.request('ping')).status).toBe(404);
});
