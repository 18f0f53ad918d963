import { Client, SSEClientTransport, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { http } from 'dragoman-mcp/node';
import { onTestFinished } from 'vitest';

export const MODERN = '2026-07-28';
export const REVISIONS = ['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25', MODERN];

/** Keeps expected failures out of the test output. */
export const quiet = { debug() {}, info() {}, warn() {}, error() {} };

/** Serves on a free loopback port until the test ends. */
export async function listen(server, options = {}) {
  const running = await server.serve(
    http({ port: 0, legacySse: options.sessions !== false, signals: false, ...options }),
  );
  onTestFinished(() => running.close());
  return running;
}

/** The official client, held to one revision and not yet connected. */
export function officialClient(revision, options = {}) {
  const pin =
    revision === MODERN
      ? { versionNegotiation: { mode: { pin: revision } } }
      : { supportedProtocolVersions: [revision] };
  return new Client({ name: 'test', version: '1.0.0' }, { ...pin, ...options });
}

/** The HTTP transport that belongs to a revision. */
export function httpTransport(url, revision, options = {}) {
  if (revision === '2024-11-05') return new SSEClientTransport(new URL('/sse', url), options);
  return new StreamableHTTPClientTransport(new URL(url), options);
}

/** Connects the official client until the test ends. With a handler for a question, it declares that capability. */
export async function connectOfficial(
  url,
  revision,
  { onElicit, onSample, roots, capabilities, headers, transport } = {},
) {
  const client = officialClient(revision, {
    capabilities: {
      ...(onElicit && { elicitation: { form: {}, url: {} } }),
      ...(onSample && { sampling: {} }),
      ...(roots && { roots: { listChanged: true } }),
      ...capabilities,
    },
  });
  if (onElicit) client.setRequestHandler('elicitation/create', ({ params }) => onElicit(params));
  if (onSample) client.setRequestHandler('sampling/createMessage', ({ params }) => onSample(params));
  if (roots) client.setRequestHandler('roots/list', () => ({ roots }));
  await client.connect(transport ?? httpTransport(url, revision, { requestInit: { headers } }));
  onTestFinished(() => client.close());
  return client;
}
