/** An agent on stdio that uses the server it is given, and reports what it saw. Arguments: ACP version, transport. */
import { Readable, Writable } from 'node:stream';
import { introduce } from '../support/acp-versions.js';

const version = Number(process.argv[2]);
const acp = await import(`@agentclientprotocol/sdk/${version === 1 ? '' : 'experimental/v2/'}unstable`);
const capabilities = { elicitation: { form: {} } };
const caller = new acp.McpOverAcpCaller({ clientCapabilities: capabilities });
const seen = { questions: [], progress: [] };

function answer({ message }) {
  seen.questions.push(message);
  return { action: 'accept', content: { ok: true } };
}

function overAcp(client, { serverId }) {
  async function send(method, params, { signal, onprogress } = {}) {
    const onNotification = (notification) => onprogress(notification.params);
    const sent = { ...params, ...(onprogress && { _meta: { progressToken: 1 } }) };
    const { result, error } = await caller.request(client, serverId, method, sent, { signal, onNotification });
    if (error) throw new Error(error.message);
    if (result.resultType !== 'input_required') return result;
    const answers = Object.entries(result.inputRequests).map(([key, question]) => [key, answer(question.params)]);
    return send(method, { ...params, requestState: result.requestState, inputResponses: Object.fromEntries(answers) });
  }
  return { listTools: () => send('tools/list'), callTool: (params, options) => send('tools/call', params, options) };
}

async function overHttp({ url, headers }) {
  const { Client, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
  const options = { capabilities, supportedProtocolVersions: ['2025-11-25'] };
  const client = new Client({ name: 'agent', version: '1.0.0' }, options);
  client.setRequestHandler('elicitation/create', ({ params }) => answer(params));
  const requestInit = { headers: Object.fromEntries(headers.map(({ name, value }) => [name, value])) };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return client;
}

let mcp: ReturnType<typeof overAcp>;

async function work() {
  const textOf = async (name, args, options) =>
    (await mcp.callTool({ name, arguments: args }, options)).content[0].text;
  seen.greeting = await textOf('greet', { name: 'Ada' });
  await textOf('index', {}, { onprogress: ({ progress }) => seen.progress.push(progress) });
  const cancel = new AbortController();
  seen.cancelled = await textOf('wait', {}, { signal: cancel.signal, onprogress: () => cancel.abort() }).then(
    () => false,
    (error) => ({ code: error.code }),
  );
  seen.answered = await textOf('discard', {});
  return seen;
}

const connection = acp
  .agent()
  .onRequest('initialize', () => introduce(version, [process.argv[3]]))
  .onRequest('session/new', async ({ params, client }) => {
    const [declaration] = params.mcpServers;
    mcp = declaration.type === 'acp' ? overAcp(client, declaration) : await overHttp(declaration);
    // Before session/new has returned, as real agents do.
    seen.tools = (await mcp.listTools()).tools.map(({ name }) => name);
    return { sessionId: 'session' };
  })
  .onRequest('_agent/work', (params) => params, work)
  .onRequest(
    '_agent/hang',
    (params) => params,
    () => mcp.callTool({ name: 'wait', arguments: {} }),
  )
  .onNotification('mcp/message', caller.handleNotification)
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
await connection.closed;
process.exit();
