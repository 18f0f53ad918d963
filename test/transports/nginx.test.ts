import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../support/clients.js';
import { call, clientOf, eventsOf, PATIENT, textOf, workshop } from '../support/raw.js';

const hasNginx = spawnSync('nginx', ['-v']).status === 0;
const ADVICE = 'needs nginx on the PATH (apt install nginx, or brew install nginx)';
if (!hasNginx) process.stderr.write(`Skipped the test behind a proxy: it ${ADVICE}.\n`);
const READ_TIMEOUT_MS = 3000;
const keepAliveMs = 100;

/** nginx as it comes, buffering and all, but quicker to give up on a silent upstream. */
async function behindNginx(url) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const dir = mkdtempSync(join(tmpdir(), 'nginx-'));
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${dir};`);
  const config = `daemon off; master_process off; pid ${dir}/pid; error_log stderr; events {}
    http { access_log off; ${temporary.join(' ')}
      server { listen 127.0.0.1:${port};
        location / { proxy_pass ${new URL(url).origin}; proxy_read_timeout ${READ_TIMEOUT_MS}ms; } } }`;
  writeFileSync(join(dir, 'nginx.conf'), config);
  const nginx = spawn('nginx', ['-p', dir, '-c', 'nginx.conf'], { stdio: 'ignore' });
  onTestFinished(() => {
    nginx.kill('SIGKILL');
    rmSync(dir, { recursive: true, force: true });
  });
  const client = clientOf(`http://127.0.0.1:${port}`);
  await expect.poll(async () => (await client.send('GET', '/health')).status, PATIENT).toBe(200);
  return client;
}

test.skipIf(!hasNginx)("a slow call and a quiet stream outlast nginx's read timeout", async () => {
  const { server, holding } = workshop({ limits: { keepAliveMs, firstByteMs: keepAliveMs } });
  const client = await behindNginx((await listen(server)).url);
  const standing = eventsOf(await (await client.session()).get());
  const calling = eventsOf(await client.postModern(call(1, 'hold')), { comments: true });
  for (let waited = 0; waited < READ_TIMEOUT_MS * 1.2; waited += keepAliveMs) {
    expect(await calling.next()).toEqual({ comment: 'keep-alive' });
  }
  (await holding()).release();
  server.notify('notifications/news');
  expect(textOf((await calling.rest()).at(-1))).toBe('released it');
  expect((await standing.next()).method).toBe('notifications/news');
});
