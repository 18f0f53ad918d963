import fc from 'fast-check';
import { expect, test } from 'vitest';
import { dial, ERAS, gate, serve, textOf } from '../support/guards.js';

/** What a client or a tool may do next to one of two calls. `breathe` lets the bytes in flight arrive. */
const move = fc.record({
  does: fc.constantFrom('send', 'send', 'drop', 'cancel', 'advance', 'advance', 'breathe', 'breathe'),
  call: fc.constantFrom(0, 1),
});

const STEPS = ['reserve', 'charge'];

test.each(ERAS)('under any order of drop, cancel and resend (%s), each step runs once', async (era) => {
  const { server, url } = await serve({ firstByteMs: 2 });
  const orders = new Map();
  server.tool('order', async ({ name }, ctx) => {
    const order = orders.get(name);
    const run = ++order.runs;
    order.overlapped ||= order.running++ > 0;
    try {
      for (const [index, step] of STEPS.entries()) {
        await ctx.step(step, () => order.steps.push(step) && order.gates[index]);
      }
      return order.watches && ctx.signal.aborted ? 'cut short' : `${name} run ${run}`;
    } finally {
      order.running--;
    }
  });

  async function play(moves, watches) {
    const caller = await dial(url, era);
    const calls = [1, 2].map((id) => {
      const name = crypto.randomUUID();
      const order = { id, name, watches, runs: 0, running: 0, steps: [], gates: STEPS.map(gate), advanced: 0 };
      orders.set(name, order);
      return Object.assign(order, { wires: [], cancels: [], aborts: 0 });
    });
    const send = (call) => call.wires[call.wires.push(caller.start('order', { name: call.name }, { id: call.id })) - 1];
    for (const { does, call: index } of moves) {
      const call = calls[index];
      const wire = call.wires.findLast(({ req }) => !req.destroyed);
      if (does === 'send') send(call);
      else if (does === 'advance') call.gates[call.advanced++]?.open();
      else if (does === 'breathe') await new Promise((resolve) => setTimeout(resolve, 2));
      else if (wire) {
        if (does === 'cancel' || era === 'modern') call.aborts++;
        if (does === 'cancel') call.cancels.push(caller.cancel(wire));
        else wire.drop();
      }
    }
    for (const call of calls) {
      await Promise.all(call.cancels);
      for (const each of call.gates) each.open();
      const final = textOf(await send(call).answer);
      expect(final).toMatch(new RegExp(`^${call.name} run`));
      expect(textOf(await send(call).answer)).toBe(final);
      const heard = (caller.stream ? [caller.stream] : call.wires).flatMap(({ messages }) => messages);
      expect(new Set(heard.filter(({ id }) => id === call.id).map(textOf))).toEqual(new Set([final]));
      expect([call.steps, call.overlapped]).toEqual([STEPS, false]);
      expect(call.runs).toBeLessThanOrEqual(1 + call.aborts);
    }
  }

  const moves = fc.array(move, { maxLength: 20, size: 'max' });
  await fc.assert(fc.asyncProperty(moves, fc.boolean(), play), { seed: 3, numRuns: 60 });
});
