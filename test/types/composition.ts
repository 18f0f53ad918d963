import { type Context, createServer, type Middleware, prompt, resource, tool } from 'dragoman-mcp';
import { z } from 'zod';
import { typeOf } from './expect.js';

interface Locals {
  user: { name: string };
}

const info = { name: 'types', version: '1.0.0' };
const timing: Middleware = (_request, _ctx, next) => next();

const typed = createServer<Locals>(info)
  .use(timing)
  .use((_request, ctx, next) => {
    ctx.locals.user = { name: 'Ada' };
    // @ts-expect-error a user is an object
    ctx.locals.user = 'Ada';
    return next();
  })
  .tool('t', { visible: ({ locals }) => locals.user.name === 'Ada' }, (_, ctx) =>
    typeOf(ctx.locals.user).is<{ name: string }>(true),
  )
  .resource('n://{a}', { list: ({ locals }) => [`n://${locals.user.name}`] }, (_, ctx) =>
    typeOf(ctx.locals.user).is<{ name: string }>(true),
  )
  // @ts-expect-error there is no such local
  .prompt('p', (_, ctx) => ctx.locals.tenant);

createServer(info).mount('typed', typed);
createServer<Locals>(info).mount('typed', typed).mount('plain', createServer(info));
createServer({ ...info, dispatcher: typed });
// @ts-expect-error it has no dispatch()
typed.mount('other', {});

const input = z.object({ n: z.number() });

class Shop {
  @tool('Takes nothing')
  bare(): string {
    return '';
  }

  @tool()
  untyped(args: Record<string, unknown>, ctx: Context): unknown {
    return [args, ctx.signal];
  }

  @tool({ input, output: input })
  async typed({ n }: z.infer<typeof input>, ctx: Context<Locals>): Promise<{ n: number }> {
    return { n: n + ctx.locals.user.name.length };
  }

  @resource('n://{id}')
  note({ id }: { id: string }): string {
    return id;
  }

  @prompt({ input })
  ask({ n }: { n: number }): string {
    return `${n}`;
  }

  // @ts-expect-error the argument is a number
  @tool({ input })
  wrongArgument({ n }: { n: string }): string {
    return n;
  }

  // @ts-expect-error the result is an object
  @tool({ output: input })
  wrongResult(): string {
    return '';
  }

  // @ts-expect-error the template has no such variable
  @resource('n://{id}')
  wrongVariable({ name }: { name: string }): string {
    return name;
  }
}

typed.add(new Shop());
