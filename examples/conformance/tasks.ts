import { setTimeout as sleep } from 'node:timers/promises';
import { McpError, type Server } from 'dragoman-mcp';
import { z } from 'zod';
import { askName } from './questions.js';

export function addTasks(server: Server): void {
  const job = z.object({ seconds: z.number().default(1), label: z.string().default('job') });
  const confirmation = z.object({ confirm: z.boolean() });
  server
    .tool(
      'greet',
      { description: 'Is never a task', input: z.object({ name: z.string() }) },
      ({ name }) => `Hello, ${name}!`,
    )
    .tool(
      'slow_compute',
      { description: 'Takes its time', input: job, task: 'optional' },
      async ({ seconds, label }, { signal }) => {
        await sleep(seconds * 1000, undefined, { signal });
        return `${label} took ${seconds} s.`;
      },
    )
    .tool('failing_job', { description: 'Ends in a tool error', task: 'required' }, async () => {
      await sleep(200);
      throw new Error('The job failed, as it always does.');
    })
    .tool('protocol_error_job', { description: 'Ends in a JSON-RPC error', task: 'optional' }, () => {
      throw new McpError(-32603, 'The job broke, as it always does.');
    })
    .tool('confirm_delete', { description: 'Asks inside a task', task: 'optional' }, async (_, ctx) => {
      const reply = await ctx.elicit('Delete it?', confirmation);
      return reply.action === 'accept' && reply.content.confirm ? 'Deleted.' : 'Kept.';
    })
    .tool('multi_input', { description: 'Asks twice at once inside a task', task: 'optional' }, async (_, ctx) => {
      const [name, reply] = await Promise.all([askName(ctx), ctx.elicit('Go on?', confirmation)]);
      return `${name}: ${reply.action}`;
    })
    .tool('test_tool_with_task', { description: 'Asks, then becomes a task', task: 'manual' }, async (_, ctx) => {
      const name = await askName(ctx);
      await ctx.detach();
      return `Hello, ${name}!`;
    });
}
