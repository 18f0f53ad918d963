import { type Deferred, deferred } from '../protocol/awaitable.js';
import type { Limits } from '../protocol/limits.js';
import { AgingMap } from './aging-map.js';
import { type Answer, type AnswerStore, type ClaimOutcome, type ClaimRequest, MARKS_PER_ANSWER } from './store.js';

interface Entry {
  /** Undefined when the next claim may ask something else. */
  fingerprint: string | undefined;
  /** `tooLarge`: it ran, and what it left could not be kept. */
  state: 'running' | 'answered' | 'failed' | 'released' | 'tooLarge';
  /** The result, the error or the finished steps, as JSON. */
  json: string | undefined;
  delivered: boolean;
  expiresAt: number;
  waiting: Deferred<void> | undefined;
}

function bytesOf(key: string, { json = '' }: Entry): number {
  return key.length + json.length;
}

export class MemoryAnswers implements AnswerStore {
  readonly #limits: Limits;
  /** In the order they settled. Running ones are among them, and eviction passes over those. */
  readonly #entries = new AgingMap<Entry>();
  /** Single-use keys that have been claimed, with the time until which that matters. */
  readonly #used = new AgingMap<number>();
  /** Marks up to this time were dropped for room, so a key that old cannot be proved unused. */
  #forgottenUntil = 0;
  #settled = 0;
  #bytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  claim({ key, fingerprint, onlyUndelivered, singleUseUntil }: ClaimRequest): ClaimOutcome {
    let entry = this.#entries.get(key);
    if (entry && entry.state !== 'running' && entry.expiresAt <= Date.now()) {
      this.#drop(key, entry);
      entry = undefined;
    }
    if (entry) {
      if ((entry.fingerprint ?? fingerprint) !== fingerprint) return { status: 'conflict' };
      const outcome = recorded(entry, onlyUndelivered);
      if (outcome) return outcome;
      this.#drop(key, entry);
    } else if (singleUseUntil !== undefined && !this.#markUsed(key, singleUseUntil)) {
      return { status: 'evicted' };
    }
    const claimed: Entry = {
      fingerprint,
      state: 'running',
      json: undefined,
      delivered: false,
      expiresAt: 0,
      waiting: undefined,
    };
    this.#entries.set(key, claimed);
    return { status: 'claimed', steps: entry?.state === 'released' ? entry.json : undefined };
  }

  finish(key: string, answer: Answer, delivered: boolean): void {
    const entry = this.#entries.get(key);
    if (entry?.state !== 'running') return;
    entry.delivered = delivered;
    if ('result' in answer) this.#settle(key, entry, 'answered', answer.result);
    else this.#settle(key, entry, 'failed', JSON.stringify(answer.error));
  }

  release(key: string, { steps, anyFingerprint }: { steps?: string; anyFingerprint?: boolean }): void {
    const entry = this.#entries.get(key);
    if (entry?.state !== 'running') return;
    if (anyFingerprint) entry.fingerprint = undefined;
    this.#settle(key, entry, 'released', steps);
  }

  #settle(key: string, entry: Entry, state: Entry['state'], json: string | undefined): void {
    const now = Date.now();
    // One answer that cannot fit must not push out all the others on its way.
    const fits = key.length + (json?.length ?? 0) <= this.#limits.answerBytes;
    entry.state = fits ? state : 'tooLarge';
    entry.json = fits ? json : undefined;
    entry.expiresAt = now + this.#limits.answerTtlMs;
    entry.waiting?.resolve();
    entry.waiting = undefined;
    this.#entries.set(key, entry);
    this.#settled++;
    this.#bytes += bytesOf(key, entry);
    this.#evict(now);
  }

  #evict(now: number): void {
    const { answers, answerBytes } = this.#limits;
    for (let oldest = this.#entries.oldest; oldest && this.#settled > 0; oldest = this.#entries.oldest) {
      const { key, value: entry } = oldest;
      if (entry.state === 'running') this.#entries.set(key, entry);
      else if (this.#settled > answers || this.#bytes > answerBytes || entry.expiresAt <= now) this.#drop(key, entry);
      else return;
    }
  }

  #drop(key: string, entry: Entry): void {
    this.#entries.delete(key);
    this.#settled--;
    this.#bytes -= bytesOf(key, entry);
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

/** What a claim gets from an earlier one for the same request, unless it has to run it again. */
function recorded(entry: Entry, onlyUndelivered: boolean | undefined): ClaimOutcome | undefined {
  const { state, json = '' } = entry;
  if (state === 'running') {
    entry.waiting ??= deferred();
    return { status: 'running', settled: entry.waiting.promise };
  }
  if (state === 'released' || (onlyUndelivered && entry.delivered)) return undefined;
  if (state === 'tooLarge') return { status: 'evicted' };
  entry.delivered = true;
  return { status: 'answered', answer: state === 'answered' ? { result: json } : { error: JSON.parse(json) } };
}
