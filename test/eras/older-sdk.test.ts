import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../support/clients.js';
import { servers } from './programs/showcase.js';

test.each([
  ['/mcp', StreamableHTTPClientTransport, { result: [2, 3, 5] }],
  ['/sse', SSEClientTransport, undefined],
])('the client of SDK 1, which checks output against its schema, works at %s', async (path, Transport, primes) => {
  const client = new Client({ name: 'older', version: '1.0.0' });
  await client.connect(new Transport(new URL(path, (await listen(servers.showcase())).url)));
  onTestFinished(() => client.close());
  expect((await client.listTools()).tools.map(({ name }) => name)).toContain('primes');
  expect((await client.callTool({ name: 'primes' })).structuredContent).toEqual(primes);
  expect((await client.callTool({ name: 'media' })).content).toHaveLength(6);
});
