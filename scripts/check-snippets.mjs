// Type-checks every ```ts block of the manual against the built package, and runs those not marked `compile-only`.
// Usage, after `npm run build`: node scripts/check-snippets.mjs [page.md …]
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
const tsc = join(dirname(createRequire(import.meta.url).resolve('typescript/package.json')), 'bin', 'tsc');
const probe = new URL('check-snippets.probe.mjs', import.meta.url).href;

/** How long a snippet may take to end or to start serving, and then to stop. */
const PATIENCE_MS = Number(process.env.SNIPPET_PATIENCE_MS ?? 30_000);
const FENCE = /^(\s*(?:>\s*)*)(`{3,}|~{3,})\s*([^`]*)$/;
const COMPILER_OPTIONS = {
  target: 'es2022',
  lib: ['es2023', 'esnext.disposable'],
  module: 'nodenext',
  moduleDetection: 'force',
  types: ['node'],
  strict: true,
  verbatimModuleSyntax: true,
  skipLibCheck: true,
  inlineSourceMap: true,
  rootDir: '.',
};

const failures = [];

function fail({ page, line }, problem, offset = 0) {
  failures.push(`${page}:${line + offset}: ${problem.trimEnd().replaceAll('\n', '\n    ')}`);
}

/** A snippet's `line` is that of its opening fence, so its own line 1 is one further down. */
function snippetsOf(page) {
  const snippets = [];
  let open;
  for (const [index, text] of readFileSync(page, 'utf8').split(/\r?\n/).entries()) {
    const [, margin, fence, info] = FENCE.exec(text) ?? [];
    if (!open) {
      if (fence) open = { page, line: index + 1, margin, fence, words: info.trim().split(/\s+/), code: '' };
    } else if (fence?.startsWith(open.fence) && !info) {
      if (/^(?:ts|typescript)$/i.test(open.words[0])) snippets.push(open);
      open = undefined;
    } else
      open.code += `${text.startsWith(open.margin) ? text.slice(open.margin.length) : text.replace(/^[\s>]*/, '')}\n`;
  }
  if (open) fail(open, 'This block is never closed.');
  for (const snippet of snippets) {
    const stranger = snippet.words.slice(1).find((word) => word !== 'compile-only');
    if (stranger) fail(snippet, `"${stranger}" means nothing here. The only mark is compile-only.`);
  }
  return snippets;
}

/** Returns the snippets that compiled. The folder is inside the package, so its name resolves through `exports`. */
function compile(snippets, folder) {
  for (const [index, { code }] of snippets.entries()) writeFileSync(join(folder, `snippet-${index}.ts`), code);
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions: COMPILER_OPTIONS }));
  const { status, stdout, stderr } = spawnSync(process.execPath, [tsc, '--pretty', 'false'], {
    cwd: folder,
    encoding: 'utf8',
  });
  const broken = new Set();
  for (const error of stdout.split(/\n(?! )/).filter(Boolean)) {
    const [, index, line, problem] = /^snippet-(\d+)\.ts\((\d+),\d+\): (.*)/s.exec(error) ?? [];
    if (index) fail(snippets[index], problem, Number(line));
    else failures.push(error);
    broken.add(snippets[index]);
  }
  if (status !== 0 && broken.size === 0) failures.push(`tsc failed: ${stderr}`);
  // After a syntax error tsc checks no types, so the others are not known to be good either.
  const compiled = snippets.map((snippet, index) => ({ ...snippet, file: join(folder, `snippet-${index}.js`) }));
  return compiled.filter(({ file }, index) => !broken.has(snippets[index]) && existsSync(file));
}

/** Resolves to 'ended', 'served' or 'failed'. */
async function run(snippet) {
  const child = spawn(process.execPath, ['--enable-source-maps', '--import', probe, snippet.file], {
    cwd: dirname(snippet.file),
    stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
  });
  let stderr = '';
  let served = false;
  let overdue = false;
  child.stderr.on('data', (chunk) => {
    stderr = (stderr + chunk).slice(-4000);
  });
  child.stdio[3].once('data', () => {
    served = true;
    timer.refresh();
    child.kill('SIGTERM');
  });
  const timer = setTimeout(() => {
    overdue = true;
    child.kill('SIGKILL');
  }, PATIENCE_MS);
  const [code, signal] = await new Promise((resolve) => child.once('exit', (...end) => resolve(end)));
  clearTimeout(timer);
  // A child of the snippet's may hold the pipe open for longer.
  if (!child.stderr.closed)
    await new Promise((resolve) => child.stderr.once('close', resolve) && setTimeout(resolve, 500).unref());
  for (const stream of child.stdio) stream?.destroy();
  if (code === 0 || (served && signal === 'SIGTERM')) return served ? 'served' : 'ended';
  if (overdue)
    fail(snippet, served ? 'It served, but did not stop on SIGTERM.' : 'It neither ended nor began to serve.');
  else
    fail(
      snippet,
      `It ended with ${signal ?? `code ${code}`}:\n${stderr}`,
      Number(/snippet-\d+\.ts:(\d+)/.exec(stderr)?.[1] ?? 0),
    );
  return 'failed';
}

function manual() {
  process.chdir(root);
  const docs = existsSync('docs') ? readdirSync('docs').filter((name) => name.endsWith('.md')) : [];
  return ['README.md', ...docs.sort().map((name) => `docs/${name}`)].filter(existsSync);
}

if (!existsSync(join(root, 'dist', 'index.d.ts'))) {
  console.error('The snippets are checked against the built package. Run "npm run build" first.');
  process.exit(1);
}
const pages = process.argv.length > 2 ? process.argv.slice(2) : manual();
const snippets = pages.flatMap(snippetsOf);
const outcomes = [];
mkdirSync(join(root, 'out'), { recursive: true });
const folder = mkdtempSync(join(root, 'out', 'snippets-'));
try {
  if (snippets.length === 0) failures.push(`There is no \`\`\`ts block in ${pages.join(', ') || 'the manual'}.`);
  const compiled = snippets.length > 0 ? compile(snippets, folder) : [];
  for (const snippet of compiled)
    outcomes.push(snippet.words.includes('compile-only') ? 'compiled' : await run(snippet));
} finally {
  rmSync(folder, { recursive: true, force: true });
}

const count = (outcome) => outcomes.filter((other) => other === outcome).length;
for (const failure of failures) console.error(failure);
console.log(
  `${snippets.length} snippets: ${count('ended')} ran to the end, ${count('served')} served, ${count('compiled')} only compiled. Failures: ${failures.length}.`,
);
process.exitCode = failures.length > 0 ? 1 : 0;
