// Not the global one: a test's fake timers would drop it unfired, and no later request would get another.
import { setTimeout } from 'node:timers';
import { Roster, type Seat } from '../eras/roster.js';

const GRACE_MS = 2;

/** Most requests are answered in a moment, and so need no timers. One timer finds those that are not. */
export class Grace {
  static readonly #running = new Roster<Grace>();
  static #timerIsSet = false;
  #listeners: (() => void)[] = [];
  #seat: Seat<Grace> | undefined;

  static #expireAll(): void {
    Grace.#timerIsSet = false;
    for (const grace of Grace.#running.members) {
      const listeners = grace.#listeners;
      grace.cancel();
      for (const listener of listeners) listener();
    }
  }

  onExpiry(listener: () => void): void {
    this.#listeners.push(listener);
    this.#seat ??= Grace.#running.add(this);
    if (!Grace.#timerIsSet) setTimeout(Grace.#expireAll, GRACE_MS);
    Grace.#timerIsSet = true;
  }

  cancel(): void {
    if (!this.#seat) return;
    Grace.#running.remove(this.#seat);
    this.#seat = undefined;
    this.#listeners = [];
  }
}
