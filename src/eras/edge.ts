import { type Deferred, deferred, waitAtMost } from '../protocol/awaitable.js';
import type { Runtime } from '../server/runtime.js';
import type { Link, Service, Serving, ServingOptions, Setting } from '../server/service.js';
import { Roster, type Seat } from './roster.js';

/** Something that shutdown has to end: a call in flight, a stream, a session's component. */
export interface Occupant {
  /** Shutdown waits for it to finish by itself. */
  readonly drains: boolean;
  /** It is a subscription, which has last words as a call does. */
  readonly listens?: boolean;
  /** The edge's own note of where it keeps it. */
  seat?: Seat<Occupant>;
  shutDown(): void;
}

/** One transport's serving of a server: what it has open, and how that ends. */
export class Edge {
  readonly service: Service;
  readonly runtime: Runtime;
  readonly serving: Serving;
  /** Shutdown has begun, so new requests are refused. */
  closing = false;
  readonly #setting: Setting | undefined;
  readonly #occupants = new Roster<Occupant>();
  #draining = 0;
  #drained: Deferred<void> | undefined;

  constructor(service: Service, options: ServingOptions = {}) {
    this.service = service;
    this.runtime = service.runtime;
    this.serving = service.begin(options);
    this.#setting = options.setting;
  }

  /** What answers one new connection. The caller must release it. */
  link(): Link {
    return this.service.link(this.#setting);
  }

  add(occupant: Occupant): void {
    if (occupant.seat) return;
    occupant.seat = this.#occupants.add(occupant);
    if (occupant.drains) this.#draining++;
  }

  remove(occupant: Occupant): void {
    if (!occupant.seat) return;
    this.#occupants.remove(occupant.seat);
    occupant.seat = undefined;
    if (occupant.drains && --this.#draining === 0) this.#drained?.resolve();
  }

  /** Gives running calls `ms` to finish, then ends whatever is left. */
  async drain(ms: number): Promise<void> {
    this.closing = true;
    const deadline = Date.now() + ms;
    if (this.#draining > 0) await this.#waitUntil(deadline);
    this.#endAll();
    // The streams that were just ended may have much left to send.
    if (this.#draining === 0) return;
    await this.#waitUntil(deadline);
    this.#endAll();
  }

  #waitUntil(deadline: number): Promise<void> {
    this.#drained = deferred();
    return waitAtMost(deadline - Date.now(), this.#drained.promise);
  }

  #endAll(): void {
    // Calls go first, so that their last words still find a stream.
    const speaks = ({ drains, listens }: Occupant): number => Number(drains || listens === true);
    const left = this.#occupants.members.sort((a, b) => speaks(b) - speaks(a));
    for (const occupant of left) occupant.shutDown();
  }
}
