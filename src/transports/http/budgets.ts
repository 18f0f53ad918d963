import type { Runtime } from '../../server/runtime.js';
import type { Wire } from './wire.js';

/** The bytes that a server's HTTP connections hold, coming in and going out. */
export class Budgets {
  input = 0;
  readonly #runtime: Runtime;
  /** The connections that are behind, the one that has been so for longest first. */
  readonly #unsent = new Map<Wire, number>();
  #output = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  unsent(wire: Wire): number {
    return this.#unsent.get(wire) ?? 0;
  }

  /** When too much is waiting, the readers that have kept it waiting longest are dropped. */
  queue(wire: Wire, bytes: number): void {
    const { limits, logger } = this.#runtime;
    const unsent = this.unsent(wire) + bytes;
    this.#unsent.set(wire, unsent);
    this.#output += bytes;
    while (this.#output > limits.outputBytes) {
      // Dropping all the others would make no room for one that is too large by itself.
      const [slowest = wire] = unsent > limits.outputBytes ? [] : this.#unsent.keys();
      logger.warn({ limit: 'outputBytes' }, 'Too much output was waiting, so a reader was dropped');
      this.sent(slowest);
      slowest.drop();
    }
  }

  /** That many bytes have left our memory; by default, all. */
  sent(wire: Wire, bytes = Infinity): void {
    const unsent = this.unsent(wire);
    this.#output -= Math.min(bytes, unsent);
    if (bytes < unsent) this.#unsent.set(wire, unsent - bytes);
    else this.#unsent.delete(wire);
  }
}

const budgets = new WeakMap<Runtime, Budgets>();

export function budgetsOf(runtime: Runtime): Budgets {
  const found = budgets.get(runtime) ?? new Budgets(runtime);
  budgets.set(runtime, found);
  return found;
}
