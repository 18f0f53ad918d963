import { createServer as createHttpServer, request } from 'node:http';
import { createInterface } from 'node:readline';
import { PassThrough, Readable } from 'node:stream';
import { createServer, fetchHandler } from 'dragoman-mcp';
import { stdio } from 'dragoman-mcp/node';
import { createParser } from 'eventsource-parser';
import { onTestFinished } from 'vitest';
import { listen, MODERN, quiet } from './clients.js';

export const PATIENT = { timeout: 10_000, interval: 10 };

export const rpc = (id, method, params = undefined) => ({ jsonrpc: '2.0', id, method, params });
export const note = (method, params = undefined) => ({ jsonrpc: '2.0', method, params });
export const cancel = (requestId) => note('notifications/cancelled', { requestId });
export const call = (id, name, args = {}) => rpc(id, 'tools/call', { name, arguments: args });
export const hello = (protocolVersion, capabilities = {}) =>
  rpc(0, 'initialize', { protocolVersion, capabilities, clientInfo: { name: 'raw', version: '1' } });
export const textOf = (frame) => frame.result?.content[0].text ?? frame;

/** The same request as a modern client sends it. */
export function modern(message, meta = {}) {
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': MODERN,
    'io.modelcontextprotocol/clientCapabilities': {},
    ...meta,
  };
  return { ...message, params: { ...message.params, _meta } };
}

/** A server whose `hold` tool runs until the test lets it go. `holding(key)` waits for the call with that argument. */
export function workshop(options = {}) {
  const calls = new Map();
  function slot(key) {
    if (!calls.has(key)) {
      const made = {};
      made.started = new Promise((start) => Object.assign(made, { start }));
      calls.set(key, made);
    }
    return calls.get(key);
  }
  const server = createServer({ name: 'workshop', version: '1.0.0', logger: quiet, ...options })
    .tool('echo', ({ text = 'hello' }) => text)
    .tool('hold', ({ key = 'it' }, { signal }) => {
      return new Promise((resolve) => {
        slot(key).start({ signal, release: () => resolve(`released ${key}`) });
        signal.addEventListener('abort', () => resolve('aborted'));
      });
    })
    .tool('where', async (_, ctx) => (await ctx.roots())[0].uri)
    .resource('notes://{id}', ({ id }) => `note ${id}`);
  return { server, holding: (key = 'it') => slot(key).started };
}

/** Things in the order they came, each to be awaited once. Undefined follows the last. */
function inOrder(source) {
  const iterator = source[Symbol.asyncIterator]();
  const next = async () => (await iterator.next()).value;
  async function rest() {
    const all = [];
    for (let item = await next(); item !== undefined; item = await next()) all.push(item);
    return all;
  }
  return { next, rest };
}

/** The events of an SSE response: messages as JSON, and others as they are. */
export function eventsOf(response, { comments = false } = {}) {
  async function* read() {
    const found = [];
    const parser = createParser({
      onEvent: ({ event, data }) => data && found.push(event === 'message' ? JSON.parse(data) : { event, data }),
      onComment: (comment) => comments && found.push({ comment }),
    });
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      parser.feed(text);
      yield* found.splice(0);
    }
  }
  return inOrder(read());
}

/** The last frame of a response, whether it is JSON or a stream. */
export async function answerOf(pending) {
  const response = await pending;
  const streams = response.headers.get('content-type') === 'text/event-stream';
  return streams ? (await eventsOf(response).rest()).at(-1) : response.json();
}

/** The frames that a stdio server writes. */
export function framesOf(output) {
  const lines = createInterface(output)[Symbol.asyncIterator]();
  async function* read() {
    for await (const line of lines) yield JSON.parse(line);
  }
  return inOrder(read());
}

/** Serves stdio on a pair of streams in this process. `end` gives all that was still to be read. */
export async function overPipe(server) {
  const input = new PassThrough();
  const output = new PassThrough();
  const frames = framesOf(output);
  const running = await server.serve(stdio({ input, output }));
  running.closed.then(() => output.end());
  onTestFinished(() => running.close());
  const spell = (message) => (typeof message === 'string' ? message : JSON.stringify(message));
  const send = (...messages) => input.write(messages.map((message) => `${spell(message)}\n`).join(''));
  return { ...frames, input, output, running, send, end: () => input.end() && frames.rest() };
}

/** An HTTP client that adds no header of its own, and lets any be set. */
function rawClient(exchange) {
  function send(method, path, { headers = {}, body = undefined, signal = undefined } = {}) {
    const given = Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined));
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    return exchange(path, { method, headers: given, body: text && Buffer.from(text), signal });
  }
  const usual = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const post = (body, headers = {}, { path = '/mcp', signal = undefined } = {}) =>
    send('POST', path, { headers: { ...usual, ...headers }, body, signal });
  function postModern(message, headers = {}, options = {}) {
    const { name, uri } = message.params ?? {};
    const mirrored = { 'mcp-protocol-version': MODERN, 'mcp-method': message.method, 'mcp-name': name ?? uri };
    return post(message.params?._meta ? message : modern(message), { ...mirrored, ...headers }, options);
  }
  async function session(revision = '2025-11-25', capabilities = {}) {
    const response = await post(hello(revision, capabilities));
    await response.text();
    const id = response.headers.get('mcp-session-id');
    const own = { 'mcp-session-id': id };
    return {
      id,
      post: (body, headers = {}, options = {}) => post(body, { ...own, ...headers }, options),
      get: (signal = undefined) => send('GET', '/mcp', { headers: own, signal }),
      delete: () => send('DELETE', '/mcp', { headers: own }),
    };
  }
  return { send, post, postModern, session };
}

export function clientOf(url) {
  const { port } = new URL(url);
  return rawClient(
    (path, { body, ...options }) =>
      new Promise((resolve, reject) => {
        const sending = request({ host: '127.0.0.1', port, path, agent: false, ...options }, (res) => {
          const init = { status: res.statusCode, headers: res.headers };
          resolve(new Response([204, 304].includes(res.statusCode) ? null : Readable.toWeb(res), init));
        });
        sending.on('error', reject).end(body);
      }),
  );
}

/** Serves a request listener, such as an Express app, on a free loopback port until the test ends. */
export async function host(listener) {
  const server = createHttpServer(listener);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The two runtimes' ways into the one endpoint, which have to behave alike. */
export const BINDINGS = [
  [
    'http()',
    async (server, options = {}) => {
      const { url, close } = await listen(server, options);
      return { ...clientOf(url), close };
    },
  ],
  [
    'fetchHandler',
    (server, options = {}) => {
      const handler = fetchHandler(server, { legacySse: options.sessions !== false, ...options });
      onTestFinished(() => handler.close());
      const client = rawClient((path, init) => handler(new Request(`http://localhost${path}`, init)));
      return { ...client, close: handler.close };
    },
  ],
];
