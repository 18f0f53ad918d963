/** A raw HTTP client that can do what the official one will not: drop, stall, resend and resume on cue. */
import { request } from 'node:http';
import { connect } from 'node:net';
import { createServer } from 'dragoman-mcp';
import { createParser } from 'eventsource-parser';
import { expect, onTestFinished } from 'vitest';
import { listen, MODERN, quiet } from './clients.js';

export const ERAS = ['modern', 'session', 'sse'];
export const REVISION_OF = { modern: MODERN, session: '2025-11-25', sse: '2024-11-05' };
/** The resource that `Caller.listen` watches. */
export const FEED = 'feed://news';
export const POST_HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

export const until = (check) => expect.poll(check, { interval: 5, timeout: 15_000 });
export const textOf = (answer) => answer.result?.content?.[0].text ?? answer.error;

/** A promise with its `open` function. */
export function gate() {
  let open = (_) => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

export const aborted = (signal) =>
  new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', resolve)));

/** Tokens are `subject`, `subject:scope` or `subject:scope:expiresAt`. */
export const auth = {
  verify(token) {
    const [subject, scope, expiresAt] = token.split(':');
    return { identity: { subject, scopes: [scope] }, expiresAt: Number(expiresAt) || undefined };
  },
};

/** Serves `echo`, and `hold`, which runs until its gate in `held` is opened or its call is aborted. */
export async function serve(limits = {}, options = {}, serverOptions = {}) {
  const held = [];
  const server = createServer({ name: 'guarded', version: '1.0.0', logger: quiet, limits, ...serverOptions })
    .tool('echo', ({ text = 'ok' }) => text)
    .tool('hold', async (_, ctx) => {
      held.push(Object.assign(gate(), { ctx }));
      return Promise.race([held.at(-1), aborted(ctx.signal)]).then((text) => (ctx.signal.aborted ? 'cut' : text));
    });
  const running = await listen(server, options);
  onTestFinished(() => {
    for (const each of held) each.open('over');
  });
  return { server, running, url: running.url, held };
}

/** Starts one request on a connection of its own. With no `body`, a POST is left open for `req.write`. */
export function open(url, { method = 'POST', headers = {}, body, onMessage } = {}) {
  const req = request(url, { method, headers: { connection: 'keep-alive', ...headers }, agent: false });
  const wire = { req, events: [], messages: [], comments: [], text: '', head: gate(), closed: gate(), isClosed: false };
  const take = (json) => {
    for (const message of [JSON.parse(json)].flat()) {
      wire.messages.push(message);
      onMessage?.(message, wire);
    }
  };
  const close = () => {
    wire.isClosed = true;
    wire.closed.open(wire);
  };
  req.on('error', close).on('response', (res) => {
    Object.assign(wire, { res, status: res.statusCode, headers: res.headers });
    const streamed = res.headers['content-type'] === 'text/event-stream';
    const parser = createParser({
      onComment: (comment) => wire.comments.push(comment),
      onEvent(event) {
        wire.events.push(event);
        if (event.data && event.event !== 'endpoint') take(event.data);
      },
    });
    res.setEncoding('utf8').on('data', (text) => {
      if (streamed) parser.feed(text);
      else wire.text += text;
    });
    res.on('end', () => wire.text && take(wire.text));
    res.on('error', () => {}).on('close', close);
    wire.head.open(wire);
  });
  wire.drop = () => req.destroy();
  wire.lastId = () => wire.events.findLast(({ id }) => id)?.id;
  onTestFinished(wire.drop);
  if (body !== undefined || method !== 'POST') req.end(typeof body === 'object' ? JSON.stringify(body) : body);
  return wire;
}

/** A bare socket to the server, for bytes that no HTTP client would send. */
export function socketTo(url) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  const wire = { socket, text: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
  socket.on('data', (bytes) => {
    wire.text += bytes;
  });
  onTestFinished(() => void socket.destroy());
  return wire;
}

export function headOf(method, url, headers) {
  const { pathname, search, host } = new URL(url);
  const lines = Object.entries({ host, ...headers }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `${method} ${pathname}${search} HTTP/1.1\r\n${lines.join('')}\r\n`;
}

/** One client in one era. Sending again with the same `id` is that era's way to retry. */
export class Caller {
  #nextId = 1000;
  #salt = crypto.randomUUID();
  #awaited = [];

  constructor(url, era, { token, capabilities = { elicitation: {} }, revision = REVISION_OF[era] } = {}) {
    Object.assign(this, { url, postUrl: url, era, capabilities, revision });
    this.headers = { ...POST_HEADERS, ...(token && { authorization: `Bearer ${token}` }) };
  }

  async greet() {
    if (this.era === 'modern') return this;
    if (this.era === 'sse') {
      const onMessage = (message) => {
        const at = this.#awaited.findLastIndex(({ id }) => !message.method && id === message.id);
        if (at !== -1) this.#awaited.splice(at, 1)[0].answer.open(message);
      };
      this.stream = open(new URL('/sse', this.url), { method: 'GET', headers: this.headers, onMessage });
      await until(() => this.stream.events.length > 0 || this.stream.isClosed).toBe(true);
      if (this.stream.status !== 200) return Object.assign(this, { greeting: answerOf(this.stream) });
      this.postUrl = new URL(this.stream.events[0].data, new URL('/sse', this.url)).href;
    }
    const params = { protocolVersion: this.revision, capabilities: this.capabilities, clientInfo: { name: 'raw' } };
    const sent = this.send('initialize', params, { id: 0 });
    this.greeting = await sent.answer;
    const session = sent.headers?.['mcp-session-id'];
    if (session) Object.assign(this.headers, { 'mcp-session-id': session, 'mcp-protocol-version': this.revision });
    return this;
  }

  /** The headers and body of a request. */
  frame(method, params = {}, id = this.#nextId++) {
    if (this.era !== 'modern') return { headers: this.headers, body: { jsonrpc: '2.0', id, method, params } };
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': MODERN,
      'io.modelcontextprotocol/clientCapabilities': this.capabilities,
      ...params._meta,
    };
    const mirrors = { 'mcp-protocol-version': MODERN, 'mcp-method': method };
    if (params.name ?? params.uri) mirrors['mcp-name'] = params.name ?? params.uri;
    const body = { jsonrpc: '2.0', id, method, params: { ...params, _meta } };
    return { headers: { ...this.headers, ...mirrors }, body };
  }

  send(method, params, { id, headers } = {}) {
    const frame = this.frame(method, params, id);
    const key = this.era === 'modern' && id !== undefined && { 'idempotency-key': `${this.#salt} ${id}` };
    const awaited = { id: frame.body.id, answer: gate() };
    if (this.era === 'sse') this.#awaited.push(awaited);
    const onMessage = (message, wire) => {
      if (message.method) return;
      this.#forget(awaited);
      awaited.answer.open(answerOf(wire, message));
    };
    const wire = open(this.postUrl, { headers: { ...frame.headers, ...key, ...headers }, body: frame.body, onMessage });
    return Object.assign(wire, awaited);
  }

  start(name, args, options) {
    return this.send('tools/call', { name, arguments: args, _meta: { progressToken: 'p' } }, options);
  }

  call(name, args, options) {
    return this.start(name, args, options).answer;
  }

  async text(name, args, options) {
    return textOf(await this.call(name, args, options));
  }

  post(message) {
    return open(this.postUrl, { headers: this.headers, body: { jsonrpc: '2.0', ...message } }).closed;
  }

  async cancel(sent) {
    this.#awaited = this.#awaited.filter(({ id }) => id !== sent.id);
    if (this.era === 'modern') sent.drop();
    else await this.post({ method: 'notifications/cancelled', params: { requestId: sent.id } });
  }

  get(lastEventId, headers) {
    const resume = lastEventId && { 'last-event-id': lastEventId };
    return open(this.url, { method: 'GET', headers: { ...this.headers, ...resume, ...headers } });
  }

  /** The stream on which this era hears of changes, once it is open or refused. */
  async listen() {
    if (this.era !== 'modern' && this.greeting.result) await this.send('resources/subscribe', { uri: FEED }).answer;
    if (this.era === 'sse') return this.stream;
    if (this.era === 'session') return this.get().head;
    return this.send('subscriptions/listen', { notifications: { resourceSubscriptions: [FEED] } }).head;
  }

  #forget(awaited) {
    this.#awaited = this.#awaited.filter((other) => other !== awaited);
  }
}

export function dial(url, era, options) {
  return new Caller(url, era, options).greet();
}

/** A message, with the status and headers that it came with out of the way of `toEqual`. */
export function answerOf(wire, message = wire.messages.at(-1)) {
  return Object.defineProperties({ ...message }, { status: { value: wire.status }, headers: { value: wire.headers } });
}

/** Checks that an answer is a refusal that names its limit, to people and to programs. */
export function expectRefusal(answer, limit, status) {
  expect(answer.error).toMatchObject({ code: -31004, message: expect.stringContaining(`limits.${limit}`) });
  expect(answer.error.data.limit).toBe(limit);
  if (status) expect(answer.status).toBe(status);
  if (status === 503) expect(Number(answer.headers['retry-after'])).toBeGreaterThanOrEqual(1);
}
