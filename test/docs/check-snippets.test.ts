import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

/** Runs the check in a small package of its own, so that no build is needed. */
function check(pages, { built = true, env } = {}) {
  const root = mkdtempSync(join(tmpdir(), 'snippets-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const folder of ['dist', 'docs', 'scripts']) mkdirSync(join(root, folder));
  for (const name of ['check-snippets.mjs', 'check-snippets.probe.mjs']) {
    cpSync(join('scripts', name), join(root, 'scripts', name));
  }
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
  const files = {
    'package.json': JSON.stringify({ name: 'shop', type: 'module', exports: { '.': './dist/index.js' } }),
    'dist/index.js': 'export const price = 3; export const unpublished = 4;',
    ...(built && { 'dist/index.d.ts': 'export declare const price: number;' }),
    ...pages,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(root, name), text);
  return new Promise((done) =>
    execFile(
      process.execPath,
      [join(root, 'scripts/check-snippets.mjs')],
      { env: { ...process.env, ...env } },
      (error, stdout, stderr) => done({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

const block = (code, info = 'ts') => `\`\`\`${info}\n${code}\n\`\`\`\n`;
const serveOn = (port) => `import { createServer } from 'node:http'; createServer().listen(${port});`;

test('passes snippets that end, serve on a port that is taken, serve on stdio, or only compile', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => taken.close());
  await new Promise((listening) => taken.once('listening', listening));
  const { code, stdout, stderr } = await check({
    'README.md': block("import { price } from 'shop';\nif (price !== 3) throw new Error('wrong');"),
    'docs/a.md': [
      block(serveOn(taken.address().port)),
      block("const name = 1;\nprocess.stdin.on('data', () => name);").replaceAll('\n', '\r\n'),
      block("throw new Error('never run');", 'ts compile-only'),
      block('not TypeScript', 'sh'),
      `\`\`\`\`md\n${block('not a snippet')}\`\`\`\`\n`,
    ].join('\n'),
  });
  expect(stderr).toBe('');
  expect(stdout).toBe('4 snippets: 1 ran to the end, 2 served, 1 only compiled. Failures: 0.\n');
  expect(code).toBe(0);
});

test('names the page and line of each failure', async () => {
  const { code, stderr } = await check({
    'docs/types.md': `# Types\n\n${block("import { unpublished } from 'shop';\nconst n: number = 'one';", 'ts compile-only')}`,
    'docs/throws.md': `- In a list:\n\n${block("type Unused = 1;\n\nthrow new Error('boom');").replace(/^/gm, '  ')}`,
    'docs/late.md': block(`${serveOn(3000)}\nawait new Promise((r) => setTimeout(r, 800));\nthrow new Error('late');`),
    'docs/mark.md': block('export {};', 'ts compileonly'),
  });
  expect(stderr).toMatch(/^docs\/types.md:4: error TS2305/m);
  expect(stderr).toMatch(/^docs\/types.md:5: error TS2322/m);
  expect(stderr).toMatch(/^docs\/throws.md:6: It ended with code 1:[\s\S]*boom/m);
  expect(stderr).toMatch(/^docs\/late.md:4: It ended with code 1/m);
  expect(stderr).toMatch(/^docs\/mark.md:1: "compileonly" means nothing/m);
  expect(code).toBe(1);
});

test('fails a snippet that hangs without serving', async () => {
  const pages = { 'README.md': block('setInterval(() => {}, 1000);') };
  const { code, stderr } = await check(pages, { env: { SNIPPET_PATIENCE_MS: '1000' } });
  expect([code, stderr]).toEqual([1, 'README.md:1: It neither ended nor began to serve.\n']);
});

test('fails when there is nothing to check, or nothing to check against', async () => {
  expect(await check({ 'README.md': '# Empty' })).toMatchObject({ code: 1, stderr: expect.stringMatching(/no ```ts/) });
  expect(await check({}, { built: false })).toMatchObject({ code: 1, stderr: expect.stringMatching(/npm run build/) });
});
