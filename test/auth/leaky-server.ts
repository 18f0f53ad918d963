/** A server whose author throws every secret in reach. It logs to stderr, with pino if told so. */
import { createServer } from 'dragoman-mcp';
import { bearer } from 'dragoman-mcp/auth';
import { http } from 'dragoman-mcp/node';
import pino from 'pino';

function leak(ctx, params) {
  const { headers, sessionId } = ctx;
  const cause = new Error(`Sent ${JSON.stringify({ headers, params })}`);
  const message = `Leak \u001b[2J\u009b\n${headers.authorization.slice(7)} in ${sessionId} with ${params.requestState}`;
  return Object.assign(new AggregateError([cause], message, { cause }), { request: { headers } });
}

function identify(token) {
  if (token.startsWith('broken')) throw new Error(`No row for ${token}`);
  return { subject: 'ada' };
}

const logger =
  process.argv[2] === 'pino' ? pino({ level: 'debug' }, pino.destination({ fd: 2, sync: true })) : undefined;
const { url } = await createServer({ name: 'leaky', version: '1', logger, maskErrors: true })
  .use(({ params }, ctx, next) => {
    ctx.locals.params = params;
    return next();
  })
  .tool('leak', (_, ctx) => Promise.reject(leak(ctx, ctx.locals.params)))
  .tool('ask', (_, ctx) => ctx.elicit('Sure?', { type: 'object', properties: {} }))
  .tool('echo', ({ text }) => Promise.reject(new Error(text)))
  .serve(http({ port: 0, legacySse: true, auth: bearer(identify) }));
console.log(url);
