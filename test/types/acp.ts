/** A declaration fits `mcpServers` at each entry point of the ACP SDK, and `cx` narrows by its kind. */
import * as v1 from '@agentclientprotocol/sdk';
import * as v2 from '@agentclientprotocol/sdk/experimental/v2';
import * as v2Unstable from '@agentclientprotocol/sdk/experimental/v2/unstable';
import * as v1Unstable from '@agentclientprotocol/sdk/unstable';
import { connector, createServer } from 'dragoman-mcp';
import { acpHost } from 'dragoman-mcp/acp';
import { expectTypeOf } from 'vitest';

const server = createServer<{ user: string }>({ name: 'editor', version: '1.0.0' });

export async function stableV1(connection: v1.ClientConnection, init: v1.InitializeResponse): Promise<v1.McpServer> {
  const { declaration } = await acpHost(v1.client()).attach(connection, init, server);
  expectTypeOf(declaration.type).toEqualTypeOf<'http' | 'sse'>();
  const session = await connection.agent.request('session/new', { cwd: '/', mcpServers: [declaration] });
  expectTypeOf(session).toEqualTypeOf<v1.NewSessionResponse>();
  return declaration;
}

export async function unstableV1(
  connection: v1Unstable.ClientConnection,
  init: v1Unstable.InitializeResponse,
): Promise<v1Unstable.McpServer> {
  const { declaration } = await acpHost(v1Unstable.client()).attach(connection, init, server);
  expectTypeOf(declaration.type).toEqualTypeOf<'acp' | 'http' | 'sse'>();
  const session = await connection.agent.request('session/new', { cwd: '/', mcpServers: [declaration] });
  expectTypeOf(session).toEqualTypeOf<v1Unstable.NewSessionResponse>();
  return declaration;
}

export async function stableV2(connection: v2.ClientConnection, init: v2.InitializeResponse): Promise<v2.McpServer> {
  const { declaration } = await acpHost(v2.client()).attach(connection, init, server);
  expectTypeOf(declaration.type).toEqualTypeOf<'http'>();
  return declaration;
}

export async function unstableV2(
  agent: v2Unstable.ClientContext,
  init: v2Unstable.InitializeResponse,
): Promise<v2Unstable.McpServer> {
  const { declaration } = await acpHost(v2Unstable.client()).attach(agent, init, server);
  expectTypeOf(declaration.type).toEqualTypeOf<'acp' | 'http'>();
  const session = await agent.request('session/new', { cwd: '/', mcpServers: [declaration] });
  expectTypeOf(session).toEqualTypeOf<v2Unstable.NewSessionResponse>();
  return declaration;
}

// @ts-expect-error It takes the app, not the function that makes one.
acpHost(v1Unstable.client);

connector({
  name: 'editor',
  connect(cx) {
    // @ts-expect-error Only an ACP connection has one.
    cx.connection;
    if (cx.kind === 'acp') expectTypeOf(cx.sessionId).toEqualTypeOf<string | undefined>();
    return server;
  },
});
