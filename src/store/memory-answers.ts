import { type Deferred, deferred } from '../protocol/awaitable.js';
import type { Limits } from '../protocol/limits.js';
import { AgingMap } from './aging-map.js';
import type { Answer, AnswerStore, ClaimOutcome, ClaimRequest } from './store.js';

interface Running {
  fingerprint: string;
  waiting: Deferred<void> | undefined;
}

interface Settled {
  fingerprint: string | undefined;
  answer: Answer | undefined;
  steps: string | undefined;
  delivered: boolean;
  /** It ran, and what it left could not be kept. */
  tooLarge: boolean;
  bytes: number;
  expiresAt: number;
}

/** A mark that a key was used is far smaller than its answer, so many more of them are kept. */
const MARKS_PER_ANSWER = 25;

export class MemoryAnswers implements AnswerStore {
  readonly #limits: Limits;
  readonly #running = new Map<string, Running>();
  readonly #settled = new AgingMap<Settled>();
  /** Single-use keys that have been claimed, with the time until which that matters. */
  readonly #used = new AgingMap<number>();
  /** Marks up to this time were dropped for room, so a key that old cannot be proved unused. */
  #forgottenUntil = 0;
  #bytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  claim({ key, fingerprint, onlyUndelivered, singleUseUntil }: ClaimRequest): ClaimOutcome {
    const running = this.#running.get(key);
    if (running) {
      if (running.fingerprint !== fingerprint) return { status: 'conflict' };
      running.waiting ??= deferred();
      return { status: 'running', settled: running.waiting.promise };
    }
    this.#evict();
    const settled = this.#settled.get(key);
    if (settled) {
      if ((settled.fingerprint ?? fingerprint) !== fingerprint) return { status: 'conflict' };
      const runsAgain = onlyUndelivered && settled.delivered;
      if (settled.tooLarge && !runsAgain) return { status: 'evicted' };
      if (settled.answer && !runsAgain) {
        settled.delivered = true;
        return { status: 'answered', answer: settled.answer };
      }
      this.#drop(key);
    } else if (singleUseUntil !== undefined && !this.#markUsed(key, singleUseUntil)) {
      return { status: 'evicted' };
    }
    this.#running.set(key, { fingerprint, waiting: undefined });
    return { status: 'claimed', steps: settled?.steps };
  }

  finish(key: string, answer: Answer, delivered: boolean): void {
    this.#settle(key, answer, undefined, delivered, false);
  }

  release(key: string, { steps, anyFingerprint = false }: { steps?: string; anyFingerprint?: boolean }): void {
    this.#settle(key, undefined, steps, false, anyFingerprint);
  }

  #settle(key: string, answer: Answer | undefined, steps: string | undefined, delivered: boolean, any: boolean): void {
    const running = this.#running.get(key);
    if (!running) return;
    this.#running.delete(key);
    const text = answer && ('result' in answer ? answer.result : JSON.stringify(answer.error));
    const bytes = key.length + (text ?? steps ?? '').length;
    const expiresAt = Date.now() + this.#limits.answerTtlMs;
    const fingerprint = any ? undefined : running.fingerprint;
    // One answer that cannot fit must not push out all the others on its way.
    const settled: Settled =
      bytes <= this.#limits.answerBytes
        ? { fingerprint, answer, steps, delivered, tooLarge: false, bytes, expiresAt }
        : { fingerprint, answer: undefined, steps: undefined, delivered, tooLarge: true, bytes: key.length, expiresAt };
    this.#settled.set(key, settled);
    this.#bytes += settled.bytes;
    this.#evict();
    running.waiting?.resolve();
  }

  #evict(): void {
    const { answers, answerBytes } = this.#limits;
    const now = Date.now();
    for (let oldest = this.#settled.oldest; oldest; oldest = this.#settled.oldest) {
      if (this.#settled.size <= answers && this.#bytes <= answerBytes && oldest.value.expiresAt > now) return;
      this.#drop(oldest.key);
    }
  }

  #drop(key: string): void {
    this.#bytes -= this.#settled.delete(key)?.bytes ?? 0;
  }

  /** False if the key was, or may have been, used before. */
  #markUsed(key: string, until: number): boolean {
    if (until <= this.#forgottenUntil || this.#used.get(key) !== undefined) return false;
    this.#used.set(key, until);
    for (let oldest = this.#used.oldest; oldest; oldest = this.#used.oldest) {
      if (oldest.value > Date.now() && this.#used.size <= MARKS_PER_ANSWER * this.#limits.answers) break;
      this.#forgottenUntil = Math.max(this.#forgottenUntil, oldest.value);
      this.#used.delete(oldest.key);
    }
    return true;
  }
}
