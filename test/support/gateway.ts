import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { createServer } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { connect } from 'dragoman-mcp/testing';
import { onTestFinished } from 'vitest';
import { MODERN, quiet } from './clients.js';
import { host } from './raw.js';

export const LEGACY = '2025-11-25';
export const textOf = (result) => result.content[0].text;
export const namesOf = (entries) => entries.map(({ name }) => name);
export const fixture = (name) => fileURLToPath(new URL(`../gateway/${name}`, import.meta.url));
export const blank = (options = {}) => createServer({ name: 'gateway', version: '1.0.0', logger: quiet, ...options });
export const answering = (name) => () => ({ action: 'accept', content: { name } });
export const onSample = () => ({ role: 'assistant', model: 'test', content: { type: 'text', text: 'sampled' } });
export const PATIENTLY = { timeout: 20_000 };

/** The hand-written legacy server, with some of its quirks. */
export const scripted = (...quirks) => ({ command: process.execPath, args: [fixture('scripted.mjs'), ...quirks] });

/** A logger that keeps its lines. */
export function recorder() {
  const lines = [];
  const method = (level) => (fields, message) => lines.push({ level, message, ...fields });
  return { lines, debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}

/** Connects with no port until the test ends. */
export async function client(server, options = {}) {
  const connected = await connect(server, options);
  onTestFinished(() => connected.close());
  return connected;
}

/** A gateway with one upstream, mounted as `up`, that has had its first try and stays served until the test ends. */
export async function gatewayTo(options, serverOptions = {}) {
  const up = upstream(options);
  const gateway = blank(serverOptions).mount('up', up);
  gateway.open();
  onTestFinished(() => gateway.close());
  await up.ready();
  return Object.assign(gateway, { up });
}

/** A directory that lasts until the test ends. */
export function scratch() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'dragoman-')));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** A file in which scripted servers note their process ids and calls. */
export function journal() {
  const file = join(scratch(), 'journal');
  writeFileSync(file, '');
  const lines = () => readFileSync(file, 'utf8').split('\n').filter(Boolean);
  const pids = () => lines().flatMap((line) => (line.startsWith('pid ') ? [Number(line.slice(4))] : []));
  return { quirk: `journal=${file}`, lines, pids };
}

/** In a container with no init, an orphan that has ended stays in the process table. */
export function isAlive(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** Sends one modern request over HTTP, and leaves its rounds to the test. */
export async function post(url, method, params, headers = {}, signal = undefined) {
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': MODERN,
    'io.modelcontextprotocol/clientCapabilities': { elicitation: { form: {} } },
  };
  const response = await fetch(url, {
    method: 'POST',
    signal,
    headers: {
      'content-type': 'application/json',
      accept: 'application/json',
      'mcp-protocol-version': MODERN,
      'mcp-method': method,
      'mcp-name': params.name,
      ...headers,
    },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { ...params, _meta } }),
  });
  return response.json();
}

/** An HTTP server that answers with `methods`, each given its parameters and a way to ask. `push` speaks outside any call. */
export async function handWritten(revision, capabilities, methods) {
  const serverInfo = { name: 'hand-written', version: '1' };
  const greetings =
    revision === MODERN
      ? { 'server/discover': () => ({ supportedVersions: [MODERN], capabilities }) }
      : { initialize: () => ({ protocolVersion: revision, capabilities, serverInfo }), ping: () => ({}) };
  const questions = [];
  const state = { seen: [] };
  const origin = await host(async (request, response) => {
    const { id, method, params, ...answer } = JSON.parse((await text(request)) || '{}');
    const send = (message) => response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
    const open = () => response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
    if (request.method === 'GET') {
      state.push = send;
      return open();
    }
    if (method) state.seen.push(method);
    else questions[id]?.(answer);
    if (!method || id === undefined) return response.writeHead(202).end();
    open();
    const ask = (method, params) => new Promise((resolve) => send({ id: questions.push(resolve) - 1, method, params }));
    const handle = methods[method] ?? greetings[method] ?? (() => Promise.reject({ code: -32601, message: 'Unknown' }));
    await Promise.resolve(handle(params, ask)).then(
      (result) => send({ id, result }),
      (error) => send({ id, error }),
    );
    response.end();
  });
  return Object.assign(state, { url: `${origin}/mcp` });
}
