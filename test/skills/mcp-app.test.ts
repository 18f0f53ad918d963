import { runInNewContext } from 'node:vm';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, test } from 'vitest';
import { connectOfficial, MODERN } from '../support/clients.js';

/** Runs the page's script with just enough of a window, and passes its tool calls on as a host does. */
function host(html, client) {
  const listeners = {};
  const addEventListener = (type, listener) => Object.assign(listeners, { [type]: listener });
  const elements = { output: {}, button: { addEventListener } };
  const methods = [];
  const tell = (data) => listeners.message({ source: parent, data });
  const parent = {
    async postMessage({ id, method, params }) {
      methods.push(method);
      const result = method === 'tools/call' ? await client.callTool(structuredClone(params)) : {};
      if (id) tell({ id, result });
    },
  };
  const document = { querySelector: (name) => elements[name], documentElement: {} };
  runInNewContext(/<script[^>]*>(.*)<\/script>/s.exec(html)[1], { parent, document, addEventListener });
  return { methods, tell, output: elements.output, click: () => listeners.click() };
}

test.each([MODERN, '2025-11-25'])(
  'at %s, a tool leads to its view, which shows a roll and can call it again',
  async (revision) => {
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: ['--import', 'tsx', 'examples/mcp-app.ts'],
    });
    const client = await connectOfficial(undefined, revision, { transport });
    const [tool] = (await client.listTools()).tools;
    const [view] = (await client.readResource({ uri: tool._meta.ui.resourceUri })).contents;
    expect(view).toMatchObject({ uri: expect.stringMatching(/^ui:\/\//), mimeType: 'text/html;profile=mcp-app' });

    const page = host(view.text, client);
    await expect.poll(() => page.methods).toEqual(['ui/initialize', 'ui/notifications/initialized']);
    const result = await client.callTool({ name: tool.name, arguments: { count: 3 } });
    expect(JSON.parse(result.content[0].text)).toEqual(result.structuredContent);
    page.tell({ method: 'ui/notifications/tool-input', params: { arguments: { count: 3 } } });
    page.tell({ method: 'ui/notifications/tool-result', params: result });
    const faces = () => page.output.textContent.split(' ').map((face) => face.codePointAt(0) - 0x267f);
    expect(faces()).toEqual(result.structuredContent.faces);

    page.output.textContent = '';
    await page.click();
    expect(faces()).toHaveLength(3);
  },
);
