import { createServer as createHttpServer } from 'node:http';
import { bearer } from 'dragoman-mcp/auth';
import { createParser } from 'eventsource-parser';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, onTestFinished } from 'vitest';

export const WAYS = ['modern', 'session', 'sse'];
const REVISION = { modern: '2026-07-28', session: '2025-11-25', sse: '2024-11-05' };

export const PEOPLE = {
  'token-of-ada': { subject: 'ada', tenant: 'acme', scopes: ['pay'] },
  'token-of-ada-unscoped': { subject: 'ada', tenant: 'acme' },
  'token-of-bob': { subject: 'bob', tenant: 'acme', scopes: ['payroll'] },
  'token-of-ada-elsewhere': { subject: 'ada', tenant: 'other', scopes: ['pay'] },
  'token-of-ada-by-another-issuer': { subject: 'ada', tenant: 'acme', issuer: 'other', scopes: ['pay'] },
};
export const people = (options) => bearer((token) => PEOPLE[token], options);

/** A plain HTTP server on loopback, until the test ends. Its listener can be added later. */
export async function plainServer(listener) {
  const server = createHttpServer(listener);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}

export async function signingKey(kid, alg = 'ES256') {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  return { privateKey, header: { alg, kid }, jwk: { ...(await exportJWK(publicKey)), kid } };
}

/** An issuer whose keys, documents and health the test can change. */
export async function keyServer({ path = '', metadataAt = '/.well-known/openid-configuration' } = {}) {
  const state = { keys: [await signingKey('first')], down: false, requests: [], metadata: {} };
  const { origin } = await plainServer((req, res) => {
    state.requests.push(req.url);
    if (state.down) return req.socket.destroy();
    if (req.url === '/keys') return res.end(JSON.stringify({ keys: state.keys.map(({ jwk }) => jwk) }));
    if (req.url !== metadataAt) return res.writeHead(404).end();
    res.end(JSON.stringify({ issuer: origin + path, jwks_uri: `${origin}/keys`, ...state.metadata }));
  });
  const sign = (claims = {}, { header, privateKey } = state.keys[0]) =>
    new SignJWT({ iss: origin + path, sub: 'ada', aud: 'shop', exp: Date.now() / 1000 + 600, ...claims })
      .setProtectedHeader(header)
      .sign(privateKey);
  return Object.assign(state, { origin, url: origin + path, sign });
}

/** A client that shows statuses and headers, and speaks in one of the three `WAYS`. */
export class Caller {
  heard = [];
  events = [];
  openStreams = 0;
  #nextId = 1;
  #abort = new AbortController();

  constructor(url, way, token) {
    Object.assign(this, { url, way, token, postUrl: url });
    onTestFinished(() => this.#abort.abort());
  }

  static async open(url, way, token) {
    const caller = new Caller(url, way, token);
    expect((await caller.greet()).status).toBeLessThan(300);
    return caller;
  }

  /** The first thing that a client sends. */
  async greet() {
    if (this.way === 'modern') return this.request('server/discover');
    if (this.way === 'sse') {
      const opened = await this.get();
      if (opened.status !== 200) return opened;
      await expect.poll(() => this.events.length, { timeout: 10_000 }).toBeGreaterThan(0);
      this.postUrl = new URL(this.events[0].data, new URL('sse', this.url)).href;
      this.sessionId = new URL(this.postUrl).searchParams.get('sessionId');
    }
    const capabilities = { elicitation: {}, sampling: {} };
    const clientInfo = { name: 'test', version: '1' };
    const reply = await this.request('initialize', { protocolVersion: REVISION[this.way], capabilities, clientInfo });
    this.sessionId ??= reply.headers.get('mcp-session-id');
    if (reply.result) await this.post({ method: 'notifications/initialized' });
    return reply;
  }

  fetch(url, { headers, ...init } = {}) {
    const all = {
      ...(this.token && { authorization: `Bearer ${this.token}` }),
      ...(this.way === 'session' && this.sessionId && { 'mcp-session-id': this.sessionId }),
      ...this.headers,
      ...headers,
    };
    return fetch(url, { ...init, headers: all, signal: this.#abort.signal });
  }

  async get(headers) {
    const url = this.way === 'sse' ? new URL('sse', this.url) : this.url;
    return this.#read(await this.fetch(url, { headers: { accept: 'text/event-stream', ...headers } }));
  }

  async post(message, headers) {
    const types = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
    const body = JSON.stringify({ jsonrpc: '2.0', ...message });
    return this.#read(await this.fetch(this.postUrl, { method: 'POST', body, headers: { ...types, ...headers } }));
  }

  /** Sends a request without waiting for an answer that comes on a stream. */
  async send(method, params = {}, { id = this.#nextId++, headers, capabilities } = {}) {
    if (this.way !== 'modern') return { id, ...(await this.post({ id, method, params }, headers)) };
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': REVISION.modern,
      'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} }, ...capabilities },
      ...params._meta,
    };
    const name = params.name ?? params.uri ?? params.taskId;
    const mirrors = {
      'mcp-protocol-version': REVISION.modern,
      'mcp-method': method,
      ...(name && { 'mcp-name': name }),
    };
    return { id, ...(await this.post({ id, method, params: { ...params, _meta } }, { ...mirrors, ...headers })) };
  }

  async request(method, params, options) {
    const from = this.heard.length;
    const reply = await this.send(method, params, options);
    if (reply.result || reply.error) return reply;
    const answer = () => this.heard.slice(from).find((message) => message.id === reply.id && !message.method);
    await expect.poll(answer, { interval: 5, timeout: 10_000 }).toBeDefined();
    return { ...reply, result: answer().result, error: answer().error };
  }

  call(name, params, options) {
    return this.request('tools/call', { name, ...params }, options);
  }

  /** Subscribes to a resource, with a stream to hear of it on. */
  async watch(uri) {
    if (this.way === 'session') await this.get();
    if (this.way !== 'modern') return this.request('resources/subscribe', { uri });
    return this.send('subscriptions/listen', { notifications: { resourceSubscriptions: [uri] } });
  }

  notifications(method) {
    return this.heard.filter((message) => message.method === method).map(({ params }) => params);
  }

  async #read(response) {
    const { status, headers } = response;
    const reply = { status, headers, challenge: headers.get('www-authenticate') };
    if (!headers.get('content-type')?.startsWith('text/event-stream')) {
      const { result, error } = JSON.parse((await response.text()) || '{}');
      return { ...reply, result, error };
    }
    const parser = createParser({
      onEvent: (event) => {
        this.events.push(event);
        if (event.data.startsWith('{')) this.heard.push(JSON.parse(event.data));
      },
    });
    this.openStreams++;
    const sink = new WritableStream({ write: (text) => parser.feed(text) });
    const ended = () => this.openStreams--;
    response.body.pipeThrough(new TextDecoderStream()).pipeTo(sink).then(ended, ended);
    return reply;
  }
}
