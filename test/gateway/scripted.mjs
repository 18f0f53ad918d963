/** A legacy stdio server with no library behind it, so that its arguments can give it the quirks of real ones. */
import { spawn } from 'node:child_process';
import { appendFileSync, existsSync } from 'node:fs';
import { createInterface } from 'node:readline';

const quirks = new Map(process.argv.slice(2).map((quirk) => quirk.split('=')));
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\r\n`);
const text = (value) => ({
  content: [{ type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value) }],
});
const note = (line) => quirks.has('journal') && appendFileSync(quirks.get('journal'), `${line}\n`);
const never = new Promise(() => {});
const questions = new Map();
const gates = new Map();
const seen = [];
let greeted = false;

function gate(name) {
  if (!gates.has(name)) {
    const opened = {};
    opened.promise = new Promise((resolve) => Object.assign(opened, { resolve }));
    gates.set(name, opened);
  }
  return gates.get(name);
}

function ask(method, params) {
  const id = `q${questions.size}`;
  send({ id, method, params });
  return new Promise((resolve) => questions.set(id, resolve));
}

const tools = {
  pid: () => text(`${process.pid}`),
  env: () => text(process.env),
  seen: () => text(seen),
  open({ name }) {
    gate(name).resolve();
    return text('opened');
  },
  /** Says that it has begun, waits for `after` to be opened, and then logs and asks as told. */
  async work({ label, after, asks }, progressToken) {
    note(`work ${label}`);
    if (progressToken !== undefined)
      send({ method: 'notifications/progress', params: { progressToken, progress: 1, message: label } });
    if (after) await gate(after).promise;
    send({ method: 'notifications/message', params: { level: 'info', data: label } });
    if (!asks) return text(label);
    const requestedSchema = { type: 'object', properties: { name: { type: 'string' } } };
    const { result, error } = await ask('elicitation/create', { message: label, requestedSchema });
    seen.push(`answered ${label}: ${result?.content?.name ?? error?.message}`);
    return text(result?.content?.name ?? `refused: ${error?.message}`);
  },
  /** Asks again once the file `trigger` exists, and ends without waiting for either answer. */
  async twice({ trigger }) {
    const put = (message) =>
      ask('elicitation/create', { message, requestedSchema: { type: 'object', properties: {} } });
    put('first');
    while (!existsSync(trigger)) await new Promise((resolve) => setTimeout(resolve, 10));
    put('second');
    // The gateway answers a ping only after it has read what came before.
    setImmediate(() => ask('ping').then(() => note('ended')));
    return text('ended');
  },
  crash() {
    note('crash');
    process.exit(3);
  },
  nothing() {},
  garbled: async () => text((await ask('elicitation/create', 'no object')).error.message),
  huge: () => text('x'.repeat(20_000)),
  'delete.all': () => text('deleted'),
};

const methods = {
  initialize() {
    greeted = true;
    const capabilities = { tools: {}, logging: {} };
    return {
      protocolVersion: quirks.get('revision') ?? '2025-06-18',
      capabilities,
      serverInfo: { name: 'scripted', version: '1' },
    };
  },
  ping: () => ({}),
  'logging/setLevel': () => (quirks.has('no-levels') ? never : {}),
  async 'tools/list'() {
    if (quirks.has('slow-list')) await gate('list').promise;
    return {
      tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: 'object' } })),
      nextCursor: quirks.get('cursor'),
    };
  },
  'tools/call': ({ name, arguments: args, _meta }) => tools[name.toLowerCase()](args, _meta?.progressToken),
};

async function receive({ id, method, params, ...response }) {
  if (!method) return questions.get(id)(response);
  seen.push(method);
  if (id === undefined) return;
  if (quirks.has('hangs') || (quirks.has('silent') && !methods[method])) await never;
  if (quirks.has('strict') && !greeted && method !== 'initialize') process.exit(1);
  if (methods[method]) send({ id, result: await methods[method](params) });
  else send({ id, error: { code: -32601, message: 'Method not found' } });
}

note(`pid ${process.pid}`);
if (quirks.has('needs') && !existsSync(quirks.get('needs'))) {
  console.error(`Error: no licence for ${process.env.API_KEY}\n    at main (server.js:1:1)`);
  process.exit(2);
}
if (quirks.has('untidy')) process.stdout.write('\uFEFFServer running on stdio\r\n\r\n[info] ready\n{ half a frame\n');
if (quirks.has('stubborn')) {
  process.on('SIGTERM', () => {});
  setInterval(() => {}, 1000);
  const program = 'process.on("SIGTERM", () => {}); setInterval(() => {}, 1000)';
  note(`pid ${spawn(process.execPath, ['-e', program], { stdio: 'ignore' }).pid}`);
}
createInterface({ input: process.stdin }).on('line', (line) => receive(JSON.parse(line)));
