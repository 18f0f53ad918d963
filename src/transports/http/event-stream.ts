import type { Occupant } from '../../eras/edge.js';
import { inBackground, timerDelay } from '../../protocol/awaitable.js';
import { escapeLineBreaks } from '../../protocol/frames.js';
import { SSE_TYPE } from './media-types.js';
import { LARGE_BODY, type Visit } from './visit.js';

/** A burst written in one turn makes even a fast reader look behind, so it gets a moment to catch up. */
const CATCH_UP_MS = 250;
/** How soon a client should come back after losing a stream. */
const RETRY_MS = 1000;

export function eventText(frame: string, id?: string): string {
  return `event: message\n${id === undefined ? '' : `id: ${id}\n`}data: ${escapeLineBreaks(frame)}\n\n`;
}

/** An open SSE response. It keeps itself alive, never blocks its sender, and ends when its token does. */
export class EventStream implements Occupant {
  readonly drains = false;
  readonly #visit: Visit;
  readonly #timers: ReturnType<typeof setTimeout>[] = [];
  #onEnd: (() => void) | undefined;
  #catchUp: ReturnType<typeof setTimeout> | undefined;
  #unsentFrames = 0;
  #unsentBytes = 0;
  #ended = false;

  /** `onEnd` is called once, whichever side ends it. */
  constructor(visit: Visit, onEnd?: () => void) {
    const { wire, limits, expiresAt, site } = visit;
    this.#visit = visit;
    this.#onEnd = onEnd;
    const unbuffered = { 'cache-control': 'no-cache, no-transform', 'x-accel-buffering': 'no' };
    wire.open({ 'content-type': SSE_TYPE, ...unbuffered, ...visit.extraHeaders });
    this.#timers.push(inBackground(setInterval(() => this.comment(), timerDelay(limits.keepAliveMs))));
    if (expiresAt) this.endAfter(expiresAt - Date.now());
    site.edge.add(this);
    wire.onClose(() => {
      this.#unsentBytes = 0;
      visit.budgets.sent(wire);
      this.#cleanUp();
    });
  }

  get open(): boolean {
    return !this.#ended && !this.#visit.wire.closed;
  }

  send(frame: string, id?: string): boolean {
    return this.write(eventText(frame, id));
  }

  /** Sends what the client missed. It comes all at once, which does not make the reader slow. */
  resend(frame: string, id: string): void {
    const { wire, budgets } = this.#visit;
    const text = eventText(frame, id);
    const { length } = text;
    if (this.open) budgets.queue(wire, length);
    if (this.open) wire.write(text, () => budgets.sent(wire, length));
  }

  /** Gives the client an id to resume from before any message has come. */
  prime(id: string): void {
    this.write(`id: ${id}\nretry: ${RETRY_MS}\ndata: \n\n`);
  }

  comment(): void {
    if (this.#unsentFrames === 0) this.write(': keep-alive\n\n');
  }

  write(text: string): boolean {
    if (!this.open) return false;
    const { wire, budgets } = this.#visit;
    const { length } = text;
    budgets.queue(wire, length);
    if (!this.open) return false;
    this.#unsentFrames++;
    this.#unsentBytes += length;
    wire.write(text, () => this.#sent(length));
    if (this.#isBehind()) this.#catchUp ??= setTimeout(() => this.#dropIfBehind(), CATCH_UP_MS);
    return true;
  }

  end(): void {
    const visit = this.#visit;
    if (this.open) {
      if (visit.budgets.unsent(visit.wire) >= LARGE_BODY) visit.drainAtShutdown();
      visit.wire.end();
    }
    this.#cleanUp();
  }

  endAfter(ms: number): void {
    if (ms < Infinity) this.#timers.push(inBackground(setTimeout(() => this.end(), timerDelay(ms))));
  }

  shutDown(): void {
    this.end();
  }

  #sent(bytes: number): void {
    this.#unsentFrames--;
    this.#unsentBytes -= bytes;
    this.#visit.budgets.sent(this.#visit.wire, bytes);
  }

  #isBehind(): boolean {
    const { slowReaderFrames, slowReaderBytes } = this.#visit.limits;
    return this.#unsentFrames > slowReaderFrames && this.#unsentBytes > slowReaderBytes;
  }

  #dropIfBehind(): void {
    this.#catchUp = undefined;
    if (!this.#isBehind()) return;
    const about = { limit: 'slowReaderBytes', unsentBytes: this.#unsentBytes };
    this.#visit.site.edge.runtime.logger.info(about, 'A slow reader was dropped');
    this.#visit.wire.drop();
  }

  #cleanUp(): void {
    this.#ended = true;
    for (const timer of this.#timers) clearTimeout(timer);
    this.#visit.site.edge.remove(this);
    const onEnd = this.#onEnd;
    this.#onEnd = undefined;
    onEnd?.();
  }
}
