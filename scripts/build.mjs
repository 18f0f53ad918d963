// The code is bundled because Node takes far longer to load a hundred small modules than a few large ones.
import { execSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const outputs = [...Object.values(exports).flatMap((entry) => entry.default ?? []), bin.dragoman];

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: outputs.map((file) => file.replace('dist/', 'src/').replace(/\.js$/, '.ts')).filter(existsSync),
  outdir: 'dist',
  outbase: 'src',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  packages: 'external',
  format: 'esm',
  platform: 'neutral',
  target: 'es2022',
  tsconfig: 'tsconfig.build.json',
});
execSync('tsc -p tsconfig.build.json', { stdio: 'inherit' });
if (existsSync(bin.dragoman)) chmodSync(bin.dragoman, 0o755);
