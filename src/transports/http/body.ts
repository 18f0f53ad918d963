import { timerDelay } from '../../protocol/awaitable.js';
import { invalidRequest, type Refusal } from '../../protocol/errors.js';
import { type Message, parseFrame } from '../../protocol/frames.js';
import { overLimit } from '../../protocol/limits.js';
import { checkContentType } from './media-types.js';
import type { Visit } from './visit.js';
import type { BodyReader } from './wire.js';

type Use = (parsed: Message | Message[]) => unknown;

/** Reads the body within its limits of size and time, and passes on what it says. */
export function readMessages(visit: Visit, use: Use): void {
  checkContentType(visit.headers);
  const reader = new LimitedReader(visit, use);
  if (Number(visit.headers['content-length']) > visit.limits.messageBytes) throw reader.tooLarge();
  try {
    visit.wire.read(reader);
  } catch (error) {
    // A framework in front has parsed a body that is too deep to be written out again.
    throw error instanceof RangeError ? overLimit(visit.limits, 'depth', 'The message nests too deep', 400) : error;
  }
  visit.wire.ifUnfinished(() => reader.startClock());
}

class LimitedReader implements BodyReader {
  readonly #visit: Visit;
  readonly #use: Use;
  #bytes = 0;
  #over = false;
  #clock: ReturnType<typeof setTimeout> | undefined;

  constructor(visit: Visit, use: Use) {
    this.#visit = visit;
    this.#use = use;
  }

  startClock(): void {
    if (this.#over) return;
    const { limits } = this.#visit;
    const giveUp = (): void => this.#refuse(overLimit(limits, 'bodyMs', 'The body came too slowly', 408));
    this.#clock = setTimeout(giveUp, timerDelay(limits.bodyMs));
  }

  tooLarge(): Refusal {
    return overLimit(this.#visit.limits, 'messageBytes', 'The message is too large', 413);
  }

  take(bytes: number): boolean {
    if (this.#over) return false;
    const { limits, budgets } = this.#visit;
    this.#bytes += bytes;
    budgets.input += bytes;
    if (this.#bytes > limits.messageBytes) this.#refuse(this.tooLarge());
    // Each request is sure of its share, so that a few large stalled bodies cannot shut out ordinary calls.
    else if (budgets.input > limits.inputBytes && this.#bytes > limits.inputBytes / limits.requests)
      this.#refuse(overLimit(limits, 'inputBytes', 'Too much input is being read'));
    return !this.#over;
  }

  done(text: string): void {
    if (this.#over) return;
    this.abandon();
    const visit = this.#visit;
    visit.guard(() => {
      const parsed = parseFrame(text, visit.limits);
      if (Array.isArray(parsed) || parsed.kind !== 'invalid') return this.#use(parsed);
      // A framework in front may have unpacked the body, so the encoding is blamed only when nothing can be read.
      const packed = (visit.headers['content-encoding'] ?? 'identity') !== 'identity' && parsed.id === undefined;
      return visit.refuse(
        packed ? invalidRequest('Send the body with no Content-Encoding.', 415) : parsed.error,
        parsed.id,
      );
    });
  }

  abandon(): void {
    this.#over = true;
    this.#visit.budgets.input -= this.#bytes;
    this.#bytes = 0;
    clearTimeout(this.#clock);
  }

  #refuse(error: Refusal): void {
    this.abandon();
    this.#visit.refuse(error);
  }
}
