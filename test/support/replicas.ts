import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { shop } from '../fleet/shop.js';
import { listen } from './clients.js';
import { askModern, eventually, gate } from './fleet.js';

const SHOP = fileURLToPath(new URL('../fleet/shop.ts', import.meta.url));

/** Replicas of one shop. `points` notes each point that a handler reaches, as "point@replica". */
export function fleetOn(redisServer, { prefix = redisServer.newPrefix(), limits } = {}) {
  const settings = { url: redisServer.url, prefix, limits: { drainMs: 500, ...limits } };
  const points = [];
  const gates = new Map();
  function create(replica, more) {
    function reach(point) {
      points.push(`${point}@${replica}`);
      return gates.get(point)?.opened;
    }
    return shop({ ...settings, replica, reach, ...more });
  }
  return {
    prefix,
    points,
    create,
    reached: (point) => eventually(() => expect(points.join()).toContain(point)),
    /** Handlers in this process wait at `point` until the returned function is called. */
    holdAt(point) {
      gates.set(point, gate());
      return () => gates.get(point).open();
    },
    async start(replica, options) {
      const server = create(replica);
      return { server, ...(await listen(server, options)) };
    },
    /** Its handlers wait at the given points until it is sent a message. */
    async spawn(waitsAt = []) {
      const child = fork(SHOP, [JSON.stringify({ ...settings, waitsAt })], { execArgv: ['--import', 'tsx'] });
      onTestFinished(() => void child.kill('SIGKILL'));
      child.on('message', ({ point }) => point && points.push(`${point}@child`));
      const [{ url }] = await once(child, 'message');
      return { child, url };
    },
  };
}

export async function startTask(url, name, headers) {
  return (await askModern(url, 'tools/call', { name }, headers)).result.taskId;
}

export function taskReaches(url, taskId, status, headers) {
  return eventually(async () => {
    const { result } = await askModern(url, 'tasks/get', { taskId }, headers);
    expect(result?.status).toBe(status);
    return result;
  }, 25_000);
}
