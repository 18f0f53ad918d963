/**
 * An editor that lends its unsaved buffers to a coding agent.
 *
 *   npx tsx examples/acp/editor.ts           the agent takes MCP over the ACP connection
 *   npx tsx examples/acp/editor.ts --http    the agent takes only HTTP; nothing in this file changes
 */
import { spawn } from 'node:child_process';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import * as acp from '@agentclientprotocol/sdk/unstable';
import { createServer } from 'dragoman-mcp';
import { acpHost } from 'dragoman-mcp/acp';
import { z } from 'zod';

const buffers = new Map([['notes.md', 'Ship teh release on Friday.']]);

function read(path: string): string {
  const content = buffers.get(path);
  if (content === undefined) throw new Error(`${path} is not open.`);
  return content;
}

const File = z.object({ path: z.string() });
const Edit = File.extend({ from: z.string().min(1), to: z.string() });

const tools = createServer({ name: 'editor', version: '1.0.0' })
  .tool('open_files', { description: 'List the open files' }, () => ({ paths: [...buffers.keys()] }))
  .tool('read_buffer', { description: 'Read a file, with unsaved changes', input: File }, ({ path }) => read(path))
  .tool('replace_text', { description: 'Edit an open file', input: Edit }, ({ path, from, to }) => {
    if (!read(path).includes(from)) throw new Error(`${path} does not contain "${from}".`);
    buffers.set(path, read(path).split(from).join(to));
    return `changed "${from}" to "${to}" in ${path}`;
  });

const app = acp.client({ name: 'editor' }).onNotification('session/update', ({ params: { update } }) => {
  if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text') {
    console.log(`agent: ${update.content.text}`);
  }
});
const host = acpHost(app);

// Any ACP agent can take the place of this scripted one.
const script = fileURLToPath(new URL('agent.ts', import.meta.url));
const child = spawn(process.execPath, [...process.execArgv, script, ...process.argv.slice(2)], {
  stdio: ['pipe', 'pipe', 'inherit'],
});
const connection = app.connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
const { agent } = connection;

try {
  const initialized = await agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION });
  const { declaration } = await host.attach(connection, initialized, tools);
  console.log(`The agent gets the editor's tools over ${declaration.type}.`);

  const { sessionId } = await agent.request('session/new', { cwd: process.cwd(), mcpServers: [declaration] });
  await agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'Fix my typos.' }] });
  console.log(`notes.md now reads: ${read('notes.md')}`);
} finally {
  // This also ends the attachment.
  connection.close();
  child.kill();
}
