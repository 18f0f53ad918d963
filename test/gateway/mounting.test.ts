import { embed, link, user } from 'dragoman-mcp';
import { upstream } from 'dragoman-mcp/gateway';
import { skills } from 'dragoman-mcp/skills';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { listen, MODERN } from '../support/clients.js';
import { answering, blank, client, LEGACY, namesOf, PATIENTLY, textOf } from '../support/gateway.js';
import { workshop } from './workshop.js';

/** A dispatcher with tools of any names, which answer with their own. */
const toolsNamed = (names) => ({
  dispatch: ({ method, params }) =>
    method === 'tools/list'
      ? { tools: names.map((name) => ({ name, inputSchema: { type: 'object' } })) }
      : { content: [{ type: 'text', text: params.name }] },
});

describe('names', () => {
  test('any name gets one that every client takes, the same each time, and leads back to it', async () => {
    const anyNames = fc.uniqueArray(fc.string({ unit: 'grapheme', minLength: 1, maxLength: 90, size: 'max' }), {
      maxLength: 5,
    });
    const property = fc.asyncProperty(anyNames, async (some) => {
      const names = [...new Set(['a.b', 'a_b', 'a/b', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`, ...some])];
      const [first, second] = await Promise.all([1, 2].map(() => client(blank().mount('p', toolsNamed(names)))));
      const outer = namesOf((await first.listTools()).tools);
      for (const name of outer) expect(name).toMatch(/^p__[\w-]{1,61}$/);
      expect((await Promise.all(outer.map((name) => second.callTool({ name })))).map(textOf)).toEqual(names);
    });
    await fc.assert(property, { seed: 5, numRuns: 20 });
  });

  test('a tool has one name only', async () => {
    const caller = await client(blank().mount('p', toolsNamed(['a.b'])));
    await expect(caller.callTool({ name: 'p__a.b' })).rejects.toThrow('Unknown tool');
  });

  test('with no prefix, a call reaches the tool that its caller is shown', async () => {
    const first = blank()
      .tool('same', { visible: (ctx) => ctx.auth?.subject === 'ada' }, () => 'first')
      .tool('own', () => 'first');
    const server = blank()
      .tool('own', () => 'own')
      .mount('', first)
      .mount(
        '',
        blank().tool('same', () => 'second'),
      );
    const [ada, bob] = [await client(server, { auth: { subject: 'ada' } }), await client(server)];
    expect(namesOf((await ada.listTools()).tools)).toEqual(['own', 'same']);
    const results = [ada.callTool({ name: 'own' }), ada.callTool({ name: 'same' }), bob.callTool({ name: 'same' })];
    expect((await Promise.all(results)).map(textOf)).toEqual(['own', 'first', 'second']);
  });

  test('mistakes are named at registration', () => {
    const server = blank().mount('a', blank());
    expect(() => server.mount('a', blank())).toThrow('already mounted');
    expect(() => server.mount('a b', blank())).toThrow('letters, digits');
    expect(() => server.mount(blank())).toThrow('prefix');
    expect(() => server.mount('b', {})).toThrow('dispatch()');
    expect(() => server.mount('b', blank().mount('c', server))).toThrow('inside itself');
  });
});

describe.each([MODERN, LEGACY])('a server in a server, at %s', (revision) => {
  test('keeps its scopes, middleware, questions, tasks and instructions', async () => {
    const seen = [];
    const inner = workshop('modern', { instructions: 'Mind the saw.' })
      .tool('pay', { scopes: ['pay'] }, () => 'paid')
      .use((request, _, next) => {
        if (request.method === 'tools/call') seen.push(request.params.name);
        return next();
      });
    const server = blank({ limits: { taskPollMs: 20 } }).mount('a', blank().mount('b', inner));
    const caller = await client(server, { revision, auth: { subject: 'ada' }, onElicit: answering('Ada') });
    expect(caller.getInstructions()).toContain('Mind the saw.');
    expect(textOf(await caller.callTool({ name: 'a__b__ask' }))).toBe('Ada');
    expect(textOf(await caller.callTool({ name: 'a__b__research' }))).toBe('about Ada');
    await expect(caller.callTool({ name: 'a__b__pay' })).rejects.toThrow('scope pay');
    expect([...new Set(seen)]).toEqual(['ask', 'research', 'pay']);
  });

  test("routes the tasks of an inner server's upstream", async () => {
    const ups = await Promise.all([1, 2].map(async () => upstream({ url: (await listen(workshop('modern'))).url })));
    const server = blank().mount('first', ups[0]).mount('a', blank().mount('b', ups[1]));
    await client(server);
    await Promise.all(ups.map((up) => up.ready()));
    const caller = await client(server, { revision, onElicit: answering('Ada') });
    expect(textOf(await caller.callTool({ name: 'a__b__research' }))).toBe('about Ada');
    expect(server.health().upstreams.a.upstreams.b.state).toBe('up');
  });

  test('tells of its changes, also when it is mounted while serving', async () => {
    const inner = blank();
    const server = blank();
    const caller = await client(server, { revision });
    const changed = vi.fn();
    caller.setNotificationHandler('notifications/tools/list_changed', changed);
    await caller.listen({ toolsListChanged: true });
    server.mount('late', inner);
    await expect.poll(() => changed, PATIENTLY).toHaveBeenCalledTimes(1);
    inner.tool('new', { input: z.object({}) }, () => 'new');
    await expect.poll(() => changed, PATIENTLY).toHaveBeenCalledTimes(2);
    expect(namesOf((await caller.listTools()).tools)).toEqual(['late__new']);
  });
});

function notes(label) {
  return blank()
    .resource('doc://readme', () => `${label} readme`)
    .resource(`doc://only-${label}`, () => `${label} alone`)
    .resource(
      `note://{id_${label}}`,
      { complete: { [`id_${label}`]: () => [label] } },
      (_, ctx) => `${label} ${ctx.uri}`,
    )
    .tool('point', () => [
      link('doc://readme'),
      link('note://7'),
      link(`doc://only-${label}`),
      link('https://example.com/'),
      embed('doc://readme', 'text'),
    ])
    .prompt('point', () => user(link('doc://readme')));
}

describe.each(['servers', 'upstreams'])('two %s with the same URIs', (kind) => {
  async function both(revision = MODERN) {
    const [a, b] = [notes('a'), notes('b')];
    const mounted =
      kind === 'servers'
        ? [a, b]
        : [upstream({ url: (await listen(a)).url }), upstream({ url: (await listen(b)).url })];
    const server = blank().mount('a', mounted[0]).mount('b', mounted[1]);
    const caller = await client(server, { revision });
    await Promise.all(mounted.map((each) => each.ready?.()));
    const read = async (uri) => (await caller.readResource({ uri })).contents.map((part) => [part.uri, part.text])[0];
    return { a, b, server, caller, read };
  }

  test('are both listed and read, and the first keeps them', async () => {
    const { caller, read } = await both();
    const uris = (await caller.listResources()).resources.map(({ uri }) => uri);
    expect(await Promise.all(uris.map(read))).toEqual([
      ['doc://readme', 'a readme'],
      ['doc://only-a', 'a alone'],
      ['via://b/doc://readme', 'b readme'],
      ['doc://only-b', 'b alone'],
    ]);
    await expect(read('via://a/doc://readme')).rejects.toThrow('not found');
    await expect(read('doc://none')).rejects.toThrow('not found');
  });

  test('have their own templates and completions', async () => {
    const { caller, read } = await both();
    const templates = (await caller.listResourceTemplates()).resourceTemplates.map(({ uriTemplate }) => uriTemplate);
    expect(templates).toEqual(['note://{id_a}', 'via://b/note://{id_b}']);
    expect([await read('note://1'), await read('via://b/note://1')]).toEqual([
      ['note://1', 'a note://1'],
      ['via://b/note://1', 'b note://1'],
    ]);
    const { completion } = await caller.complete({
      ref: { type: 'ref/resource', uri: templates[1] },
      argument: { name: 'id_b', value: '' },
    });
    expect(completion.values).toEqual(['b']);
  });

  test('give links that lead to their own, though nothing has been listed', async () => {
    const { caller, read } = await both();
    const { content } = await caller.callTool({ name: 'b__point' });
    const uris = content.map((block) => block.uri ?? block.resource.uri);
    expect(uris).toEqual([
      'via://b/doc://readme',
      'via://b/note://7',
      'doc://only-b',
      'https://example.com/',
      'via://b/doc://readme',
    ]);
    expect(await read(uris[1])).toEqual([uris[1], 'b note://7']);
    expect((await caller.getPrompt({ name: 'b__point' })).messages[0].content.uri).toBe('via://b/doc://readme');
    expect((await caller.callTool({ name: 'a__point' })).content[0].uri).toBe('doc://readme');
  });

  test.each([MODERN, LEGACY])('tell of updates under the URI that was subscribed to, at %s', async (revision) => {
    const { a, b, caller } = await both(revision);
    const heard = [];
    caller.setNotificationHandler('notifications/resources/updated', ({ params }) => heard.push(params.uri));
    await caller.subscribeResource({ uri: 'via://b/doc://readme' });
    await caller.subscribeResource({ uri: 'note://1' });
    expect([a.resourceUpdated('doc://readme').delivered, b.resourceUpdated('note://1').delivered]).toEqual([0, 0]);
    b.resourceUpdated('doc://readme');
    a.resourceUpdated('note://1');
    await expect.poll(() => heard.toSorted(), PATIENTLY).toEqual(['note://1', 'via://b/doc://readme']);
  });

  test("give way to the server's own", async () => {
    const { server, read } = await both();
    server.resource('doc://readme', () => 'own readme');
    expect([(await read('doc://readme'))[1], (await read('via://a/doc://readme'))[1]]).toEqual([
      'own readme',
      'a readme',
    ]);
  });
});

test('a link to something unlisted is read from the mount that gave it', async () => {
  const unlisted = (label) => ({
    dispatch({ method, params }) {
      if (method === 'tools/call') return { content: [{ type: 'resource_link', name: 'report', uri: 'tmp://report' }] };
      return method === 'resources/read' ? { contents: [{ uri: params.uri, text: label }] } : {};
    },
  });
  const caller = await client(blank().mount('a', unlisted('a')).mount('b', unlisted('b')));
  const uris = [];
  for (const name of ['b__report', 'a__report']) uris.push((await caller.callTool({ name })).content[0].uri);
  const texts = uris.map(async (uri) => (await caller.readResource({ uri })).contents[0].text);
  expect(await Promise.all(texts)).toEqual(['b', 'a']);
});

test('a mount that fails does not take the others with it', async () => {
  const fail = () => {
    throw new Error('Broken');
  };
  const close = vi.fn();
  const server = blank()
    .mount('bad', { dispatch: fail, open: fail, close: fail })
    .mount('good', { ...toolsNamed(['fine']), close });
  const caller = await client(server);
  expect(namesOf((await caller.listTools()).tools)).toEqual(['good__fine']);
  await caller.close();
  expect(close).toHaveBeenCalledOnce();
});

test('skills are offered only where their methods can be reached', async () => {
  const skilled = () => blank().use(skills(new URL('../../examples/skills', import.meta.url)));
  const [plain, prefixed] = [await client(blank().mount('', skilled())), await client(blank().mount('x', skilled()))];
  expect(plain.getServerCapabilities().extensions).toHaveProperty(['io.modelcontextprotocol/skills']);
  expect((await plain.request({ method: 'skills/list' })).skills).not.toHaveLength(0);
  expect(prefixed.getServerCapabilities().extensions).toBeUndefined();
});

test('listening to many mounts draws no warning from the runtime', async () => {
  const warned = vi.fn();
  process.on('warning', warned);
  onTestFinished(() => void process.off('warning', warned));
  const server = blank();
  for (let count = 0; count < 20; count++) server.mount(`m${count}`, blank());
  await (await client(server)).listen({ toolsListChanged: true });
  await new Promise(setImmediate);
  expect(warned).not.toHaveBeenCalled();
});
