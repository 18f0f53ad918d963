import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { createParser } from 'eventsource-parser';
import { httpTransport } from './clients.js';
import { schemaProblems } from './schemas.js';

/** The official transports, tapped below their parsers so that frames are seen just as the server wrote them. */
export class Transcript {
  frames = [];
  #methods = new Map();

  constructor(revision) {
    this.revision = revision;
  }

  problems() {
    return this.frames.flatMap((frame) => schemaProblems(this.revision, frame, this.#methods.get(frame.id)));
  }

  stdio(program, ...args) {
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: ['--import', 'tsx', fileURLToPath(program), ...args],
    });
    const { start, send } = transport;
    transport.start = async () => {
      await start.call(transport);
      createInterface(transport._process.stdout).on('line', (line) => this.frames.push(JSON.parse(line)));
    };
    transport.send = (message) => send.call(transport, this.#noteSent(message));
    return transport;
  }

  http(url, send = fetch) {
    const tapped = async (input, init) => {
      if (init?.body) this.#noteSent(JSON.parse(init.body));
      const response = await send(input, init);
      return response.body ? new Response(response.body.pipeThrough(this.#tap(response)), response) : response;
    };
    return httpTransport(url, this.revision, { fetch: tapped });
  }

  #noteSent(message) {
    if (message.method) this.#methods.set(message.id, message.method);
    return message;
  }

  #tap(response) {
    const keep = (text) => text && this.frames.push(JSON.parse(text));
    const events = createParser({ onEvent: ({ event, data }) => event !== 'endpoint' && keep(data) });
    const streams = response.headers.get('content-type') === 'text/event-stream';
    const decoder = new TextDecoder();
    let body = '';
    return new TransformStream({
      transform(chunk, controller) {
        const text = decoder.decode(chunk, { stream: true });
        if (streams) events.feed(text);
        else body += text;
        controller.enqueue(chunk);
      },
      flush: () => void keep(body),
    });
  }
}
