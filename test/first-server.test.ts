import { connector, createServer } from 'dragoman-mcp';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { connectOfficial, listen, MODERN, REVISIONS } from './support/clients.js';

const input = z.object({ name: z.string() });
const greeter = () =>
  createServer({ name: 'greeter', version: '1.0.0' })
    .tool('greet', { description: 'Greet someone', input }, ({ name }) => `hello, ${name}`)
    .resource('greeting://{name}', ({ name }) => `hello, ${name}`)
    .prompt('welcome', { input }, ({ name }) => `Write a welcome for ${name}`);

describe.each(REVISIONS)('a first server at %s', (revision) => {
  test('answers a call, a read and a prompt', async () => {
    const client = await connectOfficial((await listen(greeter())).url, revision);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['greet']);
    expect((await client.callTool({ name: 'greet', arguments: { name: 'Ada' } })).content).toEqual([
      { type: 'text', text: 'hello, Ada' },
    ]);
    expect((await client.readResource({ uri: 'greeting://Ada' })).contents[0].text).toBe('hello, Ada');
    const { messages } = await client.getPrompt({ name: 'welcome', arguments: { name: 'Ada' } });
    expect(messages).toEqual([{ role: 'user', content: { type: 'text', text: 'Write a welcome for Ada' } }]);
  });

  test('takes a step once, whatever it asks in between', async () => {
    const quote = vi.fn(() => 42);
    const server = greeter().tool('price', async (_, ctx) => {
      const total = await ctx.step('quote', quote);
      ctx.progress(1);
      const { content } = await ctx.sample({ messages: [], maxTokens: 5 });
      return `${total} ${content.text}`;
    });
    const onSample = () => ({ role: 'assistant', model: 'test', content: { type: 'text', text: 'euros' } });
    const client = await connectOfficial((await listen(server)).url, revision, { onSample });
    const onprogress = vi.fn();
    expect((await client.callTool({ name: 'price' }, { onprogress })).content[0].text).toBe('42 euros');
    expect(quote).toHaveBeenCalledOnce();
    expect(onprogress).toHaveBeenCalled();
  });

  test('tells of a change to a resource', async () => {
    const server = greeter();
    const client = await connectOfficial((await listen(server)).url, revision);
    const heard = vi.fn();
    client.setNotificationHandler('notifications/resources/updated', ({ params }) => heard(params.uri));
    if (revision === MODERN) await client.listen({ resourceSubscriptions: ['greeting://Ada'] });
    else await client.subscribeResource({ uri: 'greeting://Ada' });
    await expect.poll(() => server.resourceUpdated('greeting://Ada').delivered).toBe(1);
    await expect.poll(() => heard.mock.calls).toEqual([['greeting://Ada']]);
  });
});

test('a misspelt option is refused, since it would silently do nothing', () => {
  expect(() => createServer({ name: 'a', version: '1', maskError: true })).toThrow(/no option "maskError".*maskErrors/);
  expect(() => connector({ name: 'a', connect: greeter, secrets: 'x' })).toThrow(/no option "secrets".*secret,/);
});
