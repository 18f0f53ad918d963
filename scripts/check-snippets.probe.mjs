// Loaded before each snippet. It writes to descriptor 3 once the snippet has been serving for a while.
import { writeSync } from 'node:fs';
import { Server } from 'node:net';
import { pathToFileURL } from 'node:url';

const STAYS_UP_MS = 300;
const REPORT = 3;

const servers = [];
const { listen } = Server.prototype;

// Whatever address the page shows, take a free port on loopback, since 3000 may be in use.
Server.prototype.listen = function (...args) {
  servers.push(this);
  return listen.call(this, 0, '127.0.0.1', ...args.filter((arg) => typeof arg === 'function'));
};

function isServing() {
  const readsStdin = process.stdin.listenerCount('data') + process.stdin.listenerCount('readable') > 0;
  return readsStdin || servers.some((server) => server.listening);
}

// Waiting for the module's last line keeps a snippet that serves and then goes on from being stopped halfway.
// One that awaits the end of its own serving never gets there, and is given longer.
const AWAITS_ITS_END_MS = 5000;
let needsMs = AWAITS_ITS_END_MS;
let since;

setImmediate(() =>
  import(pathToFileURL(process.argv[1]).href).then(
    () => {
      needsMs = STAYS_UP_MS;
      since = undefined;
    },
    // Node reports the same error for the main module.
    () => {},
  ),
);

const watch = setInterval(() => {
  since = isServing() ? (since ?? Date.now()) : undefined;
  if (since === undefined || Date.now() - since < needsMs) return;
  clearInterval(watch);
  writeSync(REPORT, 'serving');
}, 50).unref();
