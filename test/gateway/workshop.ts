/** An upstream with one of everything. Run as a program, it serves on stdio. */
import { pathToFileURL } from 'node:url';
import { createServer, link, McpError, result } from 'dragoman-mcp';
import { stdio } from 'dragoman-mcp/node';
import { z } from 'zod';

const quiet = { debug() {}, info() {}, warn() {}, error() {} };
const aborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));
const Name = z.object({ name: z.string() });

/** A legacy one refuses the modern probe, as a server from before 2026-07-28 does. */
export function workshop(era, options = {}) {
  const counts = { sent: 0, cancelled: 0, added: 0 };
  const limits = { pageSize: 3, taskPollMs: 50 };
  const server = createServer({ name: 'workshop', version: '2.0.0', logger: quiet, limits, ...options });
  const askName = async (ctx, message = 'Name?') => (await ctx.elicit(message, Name)).content?.name ?? 'nobody';
  return server
    .use((_, ctx, next) => {
      if (era === 'legacy' && ctx.revision === '2026-07-28') throw new McpError(-32601, 'Method not found');
      return next();
    })
    .tool('echo', ({ text }) => `${text}`)
    .tool('counts', () => counts)
    .tool('inspect', (_, ctx) => ({ headers: ctx.headers, meta: ctx.meta, session: ctx.sessionId }))
    .tool('whole', () =>
      result({
        content: [{ type: 'text', text: 'x', odd: 1 }],
        structuredContent: { a: [1] },
        _meta: { 'x/y': 2 },
        extra: 3,
      }),
    )
    .tool('numbers', { output: z.array(z.number()) }, () => [1, 2])
    .tool('refuse', () => Promise.reject(new McpError(4242, 'No', { why: 'because' })))
    .tool(
      'region',
      { input: { type: 'object', properties: { at: { type: 'string', 'x-mcp-header': 'At' } } } },
      ({ at }) => at,
    )
    .tool('report', ({ text }, ctx) => {
      ctx.log('debug', 'too fine');
      ctx.log('warning', text);
      ctx.progress(1, 2, text);
      // The official client drops progress that arrives together with the result.
      return new Promise((resolve) => setTimeout(resolve, 30, 'done'));
    })
    .tool('wait', async (_, ctx) => {
      ctx.progress(1);
      await aborted(ctx.signal);
      counts.cancelled++;
    })
    .tool('ask', async ({ message }, ctx) => {
      await ctx.step('count', () => counts.sent++);
      return askName(ctx, message);
    })
    .tool('interview', async (_, ctx) => {
      await ctx.step('count', () => counts.sent++);
      const [name, sampled] = await Promise.all([askName(ctx), ctx.sample({ messages: [], maxTokens: 1 })]);
      return `${name} ${sampled.content.text} ${await askName(ctx, 'Again?')}`;
    })
    .tool('roots', async (_, ctx) => (await ctx.roots())[0].uri)
    .tool('grow', () => {
      for (let more = 0; more < 5; more++) server.tool(`added${counts.added++}`, () => 'added');
      return 'grown';
    })
    .tool('touch', ({ uri }) => `${server.resourceUpdated(uri).delivered}`)
    .tool('point', () => link('note://7'))
    .tool('research', { task: 'required' }, async (_, ctx) => `about ${await askName(ctx)}`)
    .tool('survey', { task: 'required' }, async (_, ctx) => (await ctx.roots())[0].uri)
    .tool('linger', { task: 'optional' }, (_, ctx) => aborted(ctx.signal))
    .tool('break', { task: 'optional' }, () => Promise.reject(new McpError(4243, 'Broken')))
    .resource('note://{id}', { complete: { id: () => ['7'] } }, ({ id }) => `note ${id}`)
    .resource('note://secret', async (_, ctx) => `for ${await askName(ctx)}`)
    .prompt('greet', { input: Name, complete: { name: () => ['Ada'] } }, ({ name }) => `Greet ${name}`);
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) await workshop(process.argv[2]).serve(stdio());
