import type { Runtime } from '../../server/runtime.js';
import type { Wire } from './wire.js';

/** The bytes that a server's HTTP connections hold, coming in and going out. */
export class Budgets {
  input = 0;
  readonly #limit: number;
  /** The connections that are behind, the one that has been so for longest first. */
  readonly #unsent = new Map<Wire, number>();
  #output = 0;

  constructor(outputLimit: number) {
    this.#limit = outputLimit;
  }

  /** When too much is waiting, the readers that have kept it waiting longest are dropped. */
  setUnsent(wire: Wire, bytes: number): void {
    this.#output += bytes - (this.#unsent.get(wire) ?? 0);
    if (bytes > 0) this.#unsent.set(wire, bytes);
    else this.#unsent.delete(wire);
    if (this.#output <= this.#limit) return;
    const [slowest = wire] = this.#unsent.keys();
    slowest.drop();
    this.setUnsent(slowest, 0);
  }
}

const budgets = new WeakMap<Runtime, Budgets>();

export function budgetsOf(runtime: Runtime): Budgets {
  const found = budgets.get(runtime) ?? new Budgets(runtime.limits.outputBytes);
  budgets.set(runtime, found);
  return found;
}
