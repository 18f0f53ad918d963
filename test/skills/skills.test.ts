import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createServer, McpError } from 'dragoman-mcp';
import { skills } from 'dragoman-mcp/skills';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Caller, people, WAYS } from '../support/auth.js';
import { connectOfficial, listen, quiet, REVISIONS } from '../support/clients.js';

const manifest = (name, more = '') => `---\nname: ${name}\ndescription: About ${name}\n${more}---\nDo it.\n`;
const blank = (options) => createServer({ name: 'library', version: '1', logger: quiet, ...options });

function folder(files) {
  const root = mkdtempSync(join(tmpdir(), 'skills-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), bytes);
  }
  return root;
}

const library = () =>
  folder({
    'README.md': 'Not part of any skill',
    'acme/refunds/SKILL.md': `\uFEFF${manifest('refunds', 'metadata:\n  version: "2.0"\n').replaceAll('\n', '\r\n')}`,
    'acme/refunds/.env': 'KEY=1',
    'acme/refunds/assets/logo.png': Buffer.from([0x89, 0x50, 0xff]),
    'acme/refunds/assets/café & co #1.csv': '\uFEFFa,b\r\n',
    'acme/refunds/check.ts': 'export {};',
    'acme/refunds/disputes/SKILL.md': manifest('disputes'),
  });

async function open(server, way = 'modern', token = undefined) {
  return Caller.open((await listen(server, { auth: token && people() })).url, way, token);
}

async function everyPage(caller, method, field, params) {
  const uris = [];
  let cursor: string | undefined;
  do {
    const { result } = await caller.request(method, { ...params, cursor });
    uris.push(...result[field].map(({ uri }) => uri));
    cursor = result.nextCursor;
  } while (cursor);
  return uris;
}

describe.each(WAYS)('%s', (way) => {
  test('each skill is listed whole, and each file read matches its digest', async () => {
    const root = library();
    const caller = await open(blank().use(skills(root)), way);
    writeFileSync(join(root, 'acme/refunds/check.ts'), 'changed since');
    const [refunds, disputes] = (await caller.request('skills/list')).result.skills;
    expect(refunds.frontmatter).toEqual({
      name: 'refunds',
      description: 'About refunds',
      metadata: { version: '2.0' },
    });
    expect(refunds.resources.map(({ uri }) => uri.replace('skill://acme/refunds/', ''))).toEqual([
      'SKILL.md',
      'assets/caf%C3%A9%20%26%20co%20%231.csv',
      'assets/logo.png',
      'check.ts',
      'disputes/SKILL.md',
    ]);
    expect(disputes.resources).toEqual(refunds.resources.slice(-1));
    expect((await caller.request('skills/get', { uri: refunds.uri })).result.skill).toEqual(refunds);
    const types = [];
    for (const { uri, digest, size } of refunds.resources) {
      const [{ text, blob, mimeType }] = (await caller.request('resources/read', { uri })).result.contents;
      const bytes = blob ? Buffer.from(blob, 'base64') : Buffer.from(text);
      expect([`sha256:${createHash('sha256').update(bytes).digest('hex')}`, bytes.length]).toEqual([digest, size]);
      types.push(mimeType);
    }
    expect(types).toEqual(['text/markdown', 'text/csv', 'image/png', 'text/plain', 'text/markdown']);
  });

  test('`scopes` and `visible` guard every way in', async () => {
    const uses = [
      ['skills/get', { uri: 'skill://acme/refunds/SKILL.md' }],
      ['resources/read', { uri: 'skill://acme/refunds/check.ts' }],
      ['resources/directory/read', { uri: 'skill://acme' }],
    ];
    const bobAt = (root, options) => open(blank().use(skills(root, options)), way, 'token-of-bob');
    const scoped = await bobAt(library(), { scopes: ['pay'] });
    const hidden = await bobAt(library(), { visible: async (ctx) => ctx.auth.subject === 'ada' });
    const broken = await bobAt(library(), { visible: () => Promise.reject(new Error('No database')) });
    const absent = await bobAt(folder({ 'other/SKILL.md': manifest('other') }));
    const allowed = await bobAt(library(), { scopes: ['payroll'], visible: () => true });
    for (const use of uses) {
      expect((await scoped.request(...use)).status).toBe(403);
      expect((await hidden.request(...use)).error).toEqual((await absent.request(...use)).error ?? 'an error');
      expect((await broken.request(...use)).error).toEqual((await hidden.request(...use)).error);
      expect((await allowed.request(...use)).result).toBeDefined();
    }
    for (const caller of [scoped, hidden, broken]) {
      expect(await everyPage(caller, 'skills/list', 'skills')).toEqual([]);
      expect(await everyPage(caller, 'resources/list', 'resources')).toEqual([]);
    }
  });
});

test.each(REVISIONS)('to the official client at %s, a skill is an ordinary resource', async (revision) => {
  const server = blank().use(skills(new URL('../../examples/skills', import.meta.url)));
  const client = await connectOfficial((await listen(server)).url, revision);
  const { resources } = await client.listResources();
  expect(resources).toMatchObject([{ name: 'release-notes', mimeType: 'text/markdown' }]);
  expect((await client.readResource({ uri: resources[0].uri })).contents[0].text).toContain('# Release notes');
});

test("a file's whole name is not taken for its extension", async () => {
  const root = folder({ 'ship/SKILL.md': manifest('ship'), 'ship/deploy': '#!/bin/sh' });
  const caller = await open(blank().use(skills(root)));
  const { result } = await caller.request('resources/read', { uri: 'skill://ship/deploy' });
  expect(result.contents).toMatchObject([{ mimeType: 'text/plain', text: '#!/bin/sh' }]);
});

test('a directory lists its own children, and nothing else is a directory or a skill', async () => {
  const caller = await open(blank().use(skills(library())));
  const children = async (uri) => (await caller.request('resources/directory/read', { uri })).result.resources;
  expect(await children('skill://acme')).toEqual([
    { uri: 'skill://acme/refunds', name: 'refunds', mimeType: 'inode/directory' },
  ]);
  expect((await children('skill://acme/refunds/')).map(({ name }) => name)).toEqual([
    'refunds',
    'assets',
    'check.ts',
    'disputes',
  ]);
  for (const [method, uri] of [
    ['resources/directory/read', 'skill://acme/refunds/SKILL.md'],
    ['skills/get', 'skill://acme/refunds/check.ts'],
    ['skills/get', undefined],
    ['resources/read', 'skill://README.md'],
    ['resources/read', 'skill://acme/refunds/.env'],
    ['resources/read', 'skill://acme/refunds/../../README.md'],
    ['resources/read', 'skill://%'],
  ]) {
    expect((await caller.request(method, { uri })).error.code).toBe(-32602);
  }
  const lessEscaped = 'skill://acme/refunds/assets/caf%c3%a9%20&%20co%20%231.csv';
  expect((await caller.request('resources/read', { uri: lessEscaped })).result.contents[0].text).toBe('\uFEFFa,b\r\n');
});

test("two folders and the server's own resources page as one list", async () => {
  const many = (prefix) =>
    folder(Object.fromEntries(Array.from({ length: 120 }, (_, n) => [`${prefix}/s${n}/SKILL.md`, manifest(`s${n}`)])));
  const server = blank({ limits: { pageSize: 2 } })
    .use(skills(many('a')))
    .use(skills(many('b')));
  for (const n of [1, 2, 3]) server.resource(`notes://${n}`, () => 'note');
  const caller = await open(server);
  for (const [length, ...list] of [
    [240, 'skills/list', 'skills'],
    [243, 'resources/list', 'resources'],
    [120, 'resources/directory/read', 'resources', { uri: 'skill://b' }],
  ]) {
    const uris = await everyPage(caller, ...list);
    expect([uris.length, new Set(uris).size]).toEqual([length, length]);
  }
  expect((await caller.request('resources/read', { uri: 'notes://1' })).result.contents[0].text).toBe('note');
  expect((await caller.request('skills/list', { cursor: 'nonsense' })).error.code).toBe(-32602);
});

test('the extension is declared with resources, even over a dispatcher that has none', async () => {
  const dispatch = ({ method }) => {
    if (method === 'server/discover') return { capabilities: { tools: {} } };
    throw new McpError(-32601, 'Unknown method');
  };
  const one = join(folder({ 'solo/SKILL.md': manifest('solo') }), 'solo');
  const caller = await open(blank({ dispatcher: { dispatch } }).use(skills(one)));
  expect((await caller.greet()).result.capabilities).toEqual({
    tools: {},
    resources: {},
    extensions: { 'io.modelcontextprotocol/skills': { directoryRead: true } },
  });
  expect(await everyPage(caller, 'resources/list', 'resources')).toEqual(['skill://solo/SKILL.md']);
});

test.each([
  ['holds no skill', { 'a/notes.md': '' }],
  ['must be called SKILL.md', { 'a/skill.md': manifest('a') }],
  ['must begin with', { 'a/SKILL.md': '# A' }],
  ['at line 4', { 'a/SKILL.md': manifest('a', 'note: use when: asked\n') }],
  ['UTF-8', { 'a/SKILL.md': Buffer.from(`\uFEFF${manifest('a')}`, 'utf16le') }],
  ['lower-case', { 'My_Skill/SKILL.md': manifest('My_Skill') }],
  ['its folder must be called that', { 'b/SKILL.md': manifest('a') }],
  ['needs a `description`', { 'a/SKILL.md': '---\nname: a\n---' }],
  ['16 MiB', { 'a/SKILL.md': manifest('a'), 'a/big': Buffer.alloc(16 * 1024 * 1024) }],
  [
    '512 files',
    { 'a/SKILL.md': manifest('a'), ...Object.fromEntries(Array.from({ length: 512 }, (_, n) => [`a/${n}`, ''])) },
  ],
])('a faulty folder is refused at once: %s', (message, files) => {
  expect(() => skills(folder(files))).toThrow(message);
});

test('a link may lead within the folder, but not out of it or in a circle', () => {
  const linked = (target) => {
    const root = folder({ 'in/a/SKILL.md': manifest('a'), 'in/shared.md': '', 'inner.md': '' });
    symlinkSync(target, join(root, 'in/a/link'));
    return () => skills(join(root, 'in'));
  };
  expect(linked('../shared.md')).not.toThrow();
  expect(linked('../../inner.md')).toThrow('leads out');
  expect(linked('.')).toThrow('a folder that holds it');
});

test('a skill is found in whichever mount with no prefix has it', async () => {
  const shelf = (name) => blank().use(skills(folder({ [`${name}/SKILL.md`]: manifest(name) })));
  const caller = await open(blank().mount('', shelf('a')).mount('', shelf('b')));
  const get = (name) => caller.request('skills/get', { uri: `skill://${name}/SKILL.md` });
  expect((await get('b')).result?.skill.frontmatter.name).toBe('b');
  expect((await caller.request('resources/directory/read', { uri: 'skill://b' })).result.resources).toHaveLength(1);
  expect((await get('c')).error.code).toBe(-32602);
});

test('every page of a list with skills has the same cache scope', async () => {
  const server = blank({ cache: { scope: 'public' }, limits: { pageSize: 1 } }).use(skills(library()));
  const caller = await open(server.resource('notes://1', () => '').resource('notes://2', () => ''));
  const { result: first } = await caller.request('resources/list', {});
  const { result: last } = await caller.request('resources/list', { cursor: first.nextCursor });
  expect([first.cacheScope, last.cacheScope]).toEqual(['private', 'private']);
});

test.each(['skills/list', 'skills/get'])('%s has cache hints even when its dispatcher gives none', async (method) => {
  const caller = await open(blank({ dispatcher: { dispatch: () => ({}) } }));
  expect((await caller.request(method, {})).result).toMatchObject({ ttlMs: 0, cacheScope: 'private' });
});
