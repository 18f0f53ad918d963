/** A stand-in for a coding agent. It has no model: whatever it is asked, it mends one typo with the editor's tools. */
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk/unstable';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

type Params = Record<string, unknown>;
type Send = (method: 'tools/list' | 'tools/call', params: Params) => Promise<unknown>;

interface ToolResult {
  content: [{ text: string }];
  structuredContent: { paths: string[] };
}

const caller = new acp.McpOverAcpCaller();
const sessions = new Map<string, Send>();

async function reach(server: acp.McpServer | undefined, client: acp.AgentContext): Promise<Send> {
  if (acp.isMcpServerAcp(server)) {
    return async (method, params) => {
      const outcome = await caller.request(client, server.serverId, method, params);
      if ('error' in outcome) throw new Error(outcome.error.message);
      return outcome.result;
    };
  }
  if (!server || !('url' in server)) throw new Error("This agent needs the editor's MCP server.");
  const mcp = new Client({ name: 'scripted-agent', version: '1.0.0' });
  const headers = Object.fromEntries(server.headers.map(({ name, value }) => [name, value]));
  await mcp.connect(new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers } }));
  return (method, params) => mcp.request({ method, params });
}

async function mendTypos(send: Send, say: (text: string) => Promise<void>): Promise<void> {
  const call = (name: string, args: Params): Promise<ToolResult> =>
    send('tools/call', { name, arguments: args }) as Promise<ToolResult>;
  const { tools } = (await send('tools/list', {})) as { tools: { name: string }[] };
  await say(`I can use ${tools.map(({ name }) => name).join(', ')}.`);
  for (const path of (await call('open_files', {})).structuredContent.paths) {
    if (!(await call('read_buffer', { path })).content[0].text.includes('teh')) continue;
    const edited = await call('replace_text', { path, from: 'teh', to: 'the' });
    await say(`I ${edited.content[0].text}.`);
  }
}

acp
  .agent({ name: 'scripted-agent' })
  .onRequest('initialize', () => ({
    protocolVersion: acp.PROTOCOL_VERSION,
    agentCapabilities: { mcpCapabilities: { http: true, acp: !process.argv.includes('--http') } },
  }))
  .onRequest('session/new', async ({ params, client }) => {
    const sessionId = crypto.randomUUID();
    sessions.set(sessionId, await reach(params.mcpServers[0], client));
    return { sessionId };
  })
  .onRequest('session/prompt', async ({ params: { sessionId }, client }) => {
    const send = sessions.get(sessionId);
    if (!send) throw acp.RequestError.invalidParams({ sessionId }, 'There is no such session.');
    await mendTypos(send, (text) =>
      client.notify('session/update', {
        sessionId,
        update: { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } },
      }),
    );
    return { stopReason: 'end_turn' };
  })
  .onNotification('mcp/message', caller.handleNotification)
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
