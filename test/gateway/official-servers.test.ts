import { once } from 'node:events';
import { createServer } from 'node:http';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { expect, onTestFinished, test } from 'vitest';
import { client, fixture, gatewayTo, LEGACY, namesOf, textOf } from '../support/gateway.js';

async function expectHello(gateway) {
  const caller = await client(gateway);
  expect(namesOf((await caller.listTools()).tools)).toEqual(['up__hello']);
  expect(textOf(await caller.callTool({ name: 'up__hello' }))).toBe('hello');
}

test.each([0, 2100])('the official server of both eras is served on stdio, when it starts %i ms late', async (ms) => {
  await expectHello(await gatewayTo({ command: process.execPath, args: [fixture('official-server.mjs'), `${ms}`] }));
});

test.each([
  ['with a session', { sessionIdGenerator: () => crypto.randomUUID() }],
  ['with none', {}],
  ['with JSON responses', { enableJsonResponse: true }],
])('the official legacy server is served over HTTP, %s', async (_, options) => {
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    let transport = sessions.get(request.headers['mcp-session-id']);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        ...options,
        onsessioninitialized: (id) => void sessions.set(id, transport),
      });
      const server = new McpServer({ name: 'official', version: '1.0.0' });
      server.registerTool('hello', {}, () => ({ content: [{ type: 'text', text: 'hello' }] }));
      await server.connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close().closeAllConnections());
  const gateway = await gatewayTo({ url: `http://127.0.0.1:${listener.address().port}/mcp` });
  expect(gateway.up.health()).toMatchObject({ state: 'up', revision: LEGACY });
  await expectHello(gateway);
});
