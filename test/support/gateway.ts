import { fileURLToPath } from 'node:url';
import { createServer } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { connect } from 'dragoman-mcp/testing';
import { onTestFinished } from 'vitest';
import { quiet } from './clients.js';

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
