import type { Context, SampleResult, Server } from 'dragoman-mcp';
import { z } from 'zod';

const withDefaults = z.object({
  name: z.string().default('John Doe'),
  age: z.int().default(30),
  score: z.number().default(95.5),
  status: z.enum(['active', 'inactive', 'pending']).default('active'),
  verified: z.boolean().default(true),
});

const options = ['option1', 'option2', 'option3'];
const titled = ['First', 'Second', 'Third'].map((title, index) => ({ const: `value${index + 1}`, title }));
const withChoices = {
  type: 'object',
  properties: {
    untitledSingle: { type: 'string', enum: options },
    titledSingle: { type: 'string', oneOf: titled },
    legacyEnum: { type: 'string', enum: ['opt1', 'opt2', 'opt3'], enumNames: ['One', 'Two', 'Three'] },
    untitledMulti: { type: 'array', items: { type: 'string', enum: options } },
    titledMulti: { type: 'array', items: { anyOf: titled } },
  },
};

export async function askName(ctx: Context, key = 'user_name'): Promise<string> {
  const reply = await ctx.elicit('What is your name?', z.object({ name: z.string() }), { key });
  return reply.action === 'accept' ? reply.content.name : 'stranger';
}

async function askModel(ctx: Context, text: string, key?: string): Promise<string> {
  const { content }: SampleResult = await ctx.sample(
    { messages: [{ role: 'user', content: { type: 'text', text } }], maxTokens: 100 },
    { key },
  );
  return [content]
    .flat()
    .map((block) => (block.type === 'text' ? block.text : ''))
    .join('');
}

async function confirm(_: unknown, ctx: Context): Promise<string> {
  const { action } = await ctx.elicit('Please confirm', z.object({ ok: z.boolean() }), { key: 'confirm' });
  return `state-ok: ${action}`;
}

export function addQuestions(server: Server): void {
  const account = z.object({ username: z.string(), email: z.string() });
  const greet = async (_: unknown, ctx: Context): Promise<string> => `Hello, ${await askName(ctx)}!`;
  server
    .tool(
      'test_sampling',
      { description: 'Asks the model', input: z.object({ prompt: z.string() }) },
      async ({ prompt }, ctx) => `LLM response: ${await askModel(ctx, prompt)}`,
    )
    .tool('test_missing_capability', { description: 'Needs sampling' }, (_, ctx) => askModel(ctx, 'Are you there?'))
    .tool(
      'test_elicitation',
      { description: 'Asks the user', input: z.object({ message: z.string() }) },
      async ({ message }, ctx) => `User response: ${JSON.stringify(await ctx.elicit(message, account))}`,
    )
    .tool(
      'test_elicitation_sep1034_defaults',
      { description: 'Asks with defaults' },
      async (_, ctx) => `Elicitation completed: ${JSON.stringify(await ctx.elicit('Check these', withDefaults))}`,
    )
    .tool(
      'test_elicitation_sep1330_enums',
      { description: 'Asks with every kind of choice' },
      async (_, ctx) => `Elicitation completed: ${JSON.stringify(await ctx.elicit('Choose', withChoices))}`,
    )
    .tool('test_streaming_elicitation', { description: 'Greets by name' }, greet)
    .tool('test_input_required_result_elicitation', { description: 'Greets by name' }, greet)
    .tool('test_input_required_result_sampling', { description: 'Asks the model' }, (_, ctx) =>
      askModel(ctx, 'What is the capital of France?', 'capital_question'),
    )
    .tool(
      'test_input_required_result_list_roots',
      { description: 'Lists the roots' },
      async (_, ctx) => `Roots: ${JSON.stringify(await ctx.roots({ key: 'client_roots' }))}`,
    )
    .tool('test_input_required_result_request_state', { description: 'Asks to confirm' }, confirm)
    .tool('test_input_required_result_tampered_state', { description: 'Asks to confirm' }, confirm)
    .tool(
      'test_input_required_result_multiple_inputs',
      { description: 'Asks three things at once' },
      async (_, ctx) => {
        const [name, greeting, roots] = await Promise.all([
          askName(ctx),
          askModel(ctx, 'Generate a greeting', 'greeting'),
          ctx.roots({ key: 'client_roots' }),
        ]);
        return `${greeting} ${name}, you have ${roots.length} roots.`;
      },
    )
    .tool('test_input_required_result_multi_round', { description: 'Asks two things in turn' }, async (_, ctx) => {
      const name = await askName(ctx, 'step1');
      const reply = await ctx.elicit('What is your favorite color?', z.object({ color: z.string() }), { key: 'step2' });
      return `${name} likes ${reply.action === 'accept' ? reply.content.color : 'nothing'}.`;
    })
    .tool(
      'test_input_required_result_capabilities',
      { description: 'Asks only what the client can take' },
      async (_, ctx) => {
        const answers = await Promise.all([
          ctx.supports('elicitation') && askName(ctx),
          ctx.supports('sampling') && askModel(ctx, 'Say hello'),
        ]);
        return answers.filter(Boolean).join(' ');
      },
    )
    .prompt('test_input_required_result_prompt', { description: 'Asks for its context' }, async (_, ctx) => {
      const reply = await ctx.elicit('What context should the prompt use?', z.object({ context: z.string() }), {
        key: 'user_context',
      });
      return `Use this context: ${reply.action === 'accept' ? reply.content.context : 'none'}`;
    });
}
