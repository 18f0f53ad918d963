import { assistant, audio, createServer, embed, image, link, McpError, text, user } from 'dragoman-mcp';
import { z } from 'zod';

const about = { name: 'showcase', version: '1.0.0', logger: { debug() {}, info() {}, warn() {}, error() {} } };
const bytes = new Uint8Array([1, 2, 3]);
export const icons = [{ src: 'https://example.com/icon.png', mimeType: 'image/png', sizes: ['48x48'] }];

const order = {
  type: 'object',
  properties: {
    name: { type: 'string', title: 'Name', minLength: 1 },
    cups: { type: 'integer', minimum: 1 },
    milk: { type: 'boolean', default: false },
    size: {
      type: 'string',
      oneOf: [
        { const: 's', title: 'Small' },
        { const: 'l', title: 'Large' },
      ],
    },
  },
  required: ['name'],
};

const whenAborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

/** One of everything that a server can send, with no word about revisions. */
function showcase() {
  let cancelled = 0;
  const server = createServer({ ...about, title: 'Showcase', icons, instructions: 'Try everything.' });
  return server
    .tool(
      'add',
      {
        title: 'Add',
        icons,
        annotations: { readOnlyHint: true },
        input: z.object({ a: z.number(), b: z.number() }),
        output: z.object({ sum: z.number() }),
      },
      ({ a, b }) => ({ sum: a + b }),
    )
    .tool('primes', { output: z.array(z.number()) }, () => [2, 3, 5])
    .tool('nothing', { output: z.null() }, () => null)
    .tool('media', () => [
      text('words', { annotations: { audience: ['user'], priority: 0.5 } }),
      image(bytes, 'image/png'),
      audio(bytes, 'audio/wav'),
      link('notes://1', { name: 'first', mimeType: 'text/plain', icons }),
      embed('notes://2', 'second'),
      embed('notes://3', bytes, { mimeType: 'application/octet-stream' }),
    ])
    .tool('fail', () => {
      throw new Error('out of tea');
    })
    .tool('count', (_, ctx) => {
      for (const done of [1, 2]) ctx.progress(done, 2, `step ${done}`);
      ctx.log('debug', 'too quiet');
      ctx.log('error', { loud: true });
      return 'counted';
    })
    .tool('wait', async (_, ctx) => {
      ctx.progress(1);
      await whenAborted(ctx.signal);
      cancelled++;
      return 'too late';
    })
    .tool('cancelled', () => String(cancelled))
    .tool('grow', () => {
      server.tool('extra', () => 'extra').prompt('extra', () => 'extra');
      server.resource('extra://one', () => 'extra');
      return 'grown';
    })
    .tool('touch', () => String(server.resourceUpdated('notes://1').delivered))
    .tool('order', async (_, ctx) => JSON.stringify(await ctx.elicit('Your order?', order)))
    .tool('toppings', async (_, ctx) => {
      const form = z.object({ toppings: z.array(z.enum(['lemon', 'honey'])) });
      return JSON.stringify(await ctx.elicit('Toppings?', form));
    })
    .tool('pay', async (_, ctx) => (await ctx.elicitUrl('Pay here', 'https://example.com/pay')).action)
    .tool('transcribe', async (_, ctx) => {
      const messages = [{ role: 'user', content: [text('What is this?'), audio(bytes, 'audio/wav')] }];
      const [{ content }, roots] = await Promise.all([ctx.sample({ messages, maxTokens: 10 }), ctx.roots()]);
      return `${content.text} in ${roots[0].uri}`;
    })
    .resource('logo://main', { title: 'Logo', icons, mimeType: 'image/png' }, () => bytes)
    .resource('notes://{id}', { title: 'Notes', icons, complete: { id: () => ['1', '2'] } }, ({ id }) =>
      id === 'missing' ? undefined : `note ${id}`,
    )
    .prompt(
      'listen',
      { title: 'Listen', icons, input: z.object({ topic: z.string().meta({ title: 'Topic' }) }) },
      ({ topic }) => [user(topic), assistant(audio(bytes, 'audio/wav')), user(link('notes://1'))],
    );
}

/** A server with no catalog: it speaks the newest revision by hand, and knows of no other. */
function handWritten() {
  const listeners = new Set();
  const tools = [
    { name: 'primes', title: 'Primes', icons, inputSchema: { type: 'object' }, outputSchema: { type: 'array' } },
    { name: 'ask', inputSchema: { type: 'object', properties: { yes: true, no: false } } },
    { name: 'change', inputSchema: { type: 'object' } },
  ];
  const said = (words) => ({ resultType: 'complete', content: [{ type: 'text', text: words }] });
  const calls = {
    primes: () => ({ ...said('[2,3]'), structuredContent: [2, 3] }),
    ask({ inputResponses, requestState }) {
      if (inputResponses) return said(`${requestState} ${inputResponses.where.roots[0].uri}`);
      return { resultType: 'input_required', inputRequests: { where: { method: 'roots/list' } }, requestState: 'in' };
    },
    change: () => said(String([...listeners].filter((ctx) => ctx.notify('notifications/tools/list_changed')).length)),
  };
  async function dispatch({ method, params }, ctx) {
    if (method === 'server/discover') return { capabilities: { tools: { listChanged: true } } };
    if (method === 'tools/list') return { tools, ttlMs: 1000, cacheScope: 'private' };
    if (method === 'tools/call') return calls[params.name](params);
    if (method !== 'subscriptions/listen') throw new McpError(-32601, `No ${method} here.`);
    ctx.notify('notifications/subscriptions/acknowledged', { notifications: { toolsListChanged: true } });
    listeners.add(ctx);
    await whenAborted(ctx.signal);
    listeners.delete(ctx);
    return {};
  }
  return createServer({ ...about, dispatcher: { dispatch } });
}

export const servers = { showcase, handWritten };
