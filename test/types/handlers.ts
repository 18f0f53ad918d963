import { toStandardJsonSchema } from '@valibot/to-json-schema';
import { type } from 'arktype';
import { createServer, inputRequired, result, text } from 'dragoman-mcp';
import * as v from 'valibot';
import { z } from 'zod';
import { typeOf } from './expect.js';

const server = createServer({ name: 'types', version: '1.0.0' });

// Arguments have the type that comes out of the schema.
const zod = z.object({ n: z.number().default(1), length: z.string().transform((word) => word.length), at: z.date() });
server.tool('zod', { input: zod }, (args) => typeOf(args).is<{ n: number; length: number; at: Date }>(true));
const valibot = toStandardJsonSchema(v.object({ size: v.picklist(['s', 'l']) }));
server.tool('valibot', { input: valibot }, (args) => typeOf(args).is<{ size: 's' | 'l' }>(true));
const arktype = type({ n: 'string.numeric.parse', 'tags?': 'string[]' });
server.tool('arktype', { input: arktype }, (args) => typeOf(args).is<{ n: number; tags?: string[] }>(true));
server.tool('plain', { input: { type: 'object' } }, (args) => typeOf(args).is<Record<string, unknown>>(true));
server.prompt('prompt', { input: valibot, complete: { size: () => [] } }, ({ size }) =>
  typeOf(size).is<'s' | 'l'>(true),
);
// @ts-expect-error the schema has no such field
server.tool('missing', { input: zod }, ({ other }) => other);
// @ts-expect-error the prompt has no such argument
server.prompt('missing', { input: valibot, complete: { other: () => [] } }, () => '');
// @ts-expect-error the option is called `input`
server.tool('misnamed', { inputSchema: zod }, () => '');

// A result has the type that goes into the output schema.
const output = z.object({ state: z.enum(['open', 'paid']), total: z.number().default(0) });
server.tool('data', { output }, () => ({ state: 'paid' }));
server.tool('later', { output }, async () => ({ state: 'paid', total: 1 }));
const nested = z.object({
  rows: z.array(z.object({ kind: z.literal('a'), ok: z.literal(true) })),
  pair: z.tuple([z.string(), z.number()]),
});
server.tool('nested', { output: nested }, () => ({ rows: [{ kind: 'a', ok: true }], pair: ['a', 1] }));
server.tool('whole', { output }, () => result({ isError: true }));
server.tool('asks', { output }, () => inputRequired({ state: 1 }));
// @ts-expect-error not one of the states
server.tool('wrong', { output }, () => ({ state: 'lost' }));
// @ts-expect-error content is not data
server.tool('content', { output }, () => text('paid'));
// @ts-expect-error the size is missing
server.tool('valibot', { output: valibot }, async () => ({}));
// @ts-expect-error `n` goes in as a string
server.tool('arktype', { output: arktype }, () => ({ n: 1 }));

// Variables are read from the template.
server.resource('n://{a}/{+b}', (variables) => typeOf(variables).is<{ a: string; b: string }>(true));
server.resource('n://{a:1}/{a}{/path*}{?q,tags*}', (variables) =>
  typeOf(variables).is<{ a: string; path?: string[]; q?: string; tags?: string[] }>(true),
);
// @ts-expect-error the template has no such variable
server.resource('n://{a}', ({ b }) => b);
// @ts-expect-error the template has no such variable
server.resource('n://{a}', { complete: { b: () => [] } }, () => '');

server.tool('context', async (_, ctx) => {
  const value = await ctx.step('s', async () => ({
    at: new Date(),
    list: [1, undefined],
    table: new Map<string, number>(),
  }));
  typeOf(value).is<{ at: string; list: (number | null)[]; table: Record<string, never> }>(true);
  typeOf(await ctx.step('pair', (): [URL, boolean] => [new URL('n://a'), true])).is<[string, boolean]>(true);
  typeOf(await ctx.step('maybe', (): string | undefined => undefined)).is<string | undefined>(true);
  // @ts-expect-error a date has become a string
  value.at.getTime();
  // @ts-expect-error a step takes a function, since a promise has already started
  ctx.step('s', Promise.resolve(1));

  const reply = await ctx.elicit('Size?', valibot);
  // @ts-expect-error only an accepted form has content
  reply.content;
  if (reply.action === 'accept') typeOf(reply.content).is<{ size: 's' | 'l' }>(true);
  // @ts-expect-error the level is called `warning`
  ctx.log('warn', '');
  // @ts-expect-error no such feature
  ctx.supports('elicit');
});

// Each branch of a handler may return something else.
server.tool('branches', { input: zod, output }, async ({ n }) =>
  n > 0 ? { state: 'open' } : result({ isError: true }),
);
server.tool('anything', { input: zod }, ({ n }) => (n > 1 ? 'many' : n > 0 ? [text('one')] : Promise.resolve({ n })));
