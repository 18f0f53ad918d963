const NEWLINE = 0x0a;

/** Cuts a byte stream into lines, however it is chunked. A line past the limit is reported once and never held. */
export class LineReader {
  readonly #limit: number;
  readonly #onLine: (line: string) => void;
  readonly #onTooLong: () => void;
  #parts: Buffer[] = [];
  #bytes = 0;

  constructor(limit: number, onLine: (line: string) => void, onTooLong: () => void) {
    this.#limit = limit;
    this.#onLine = onLine;
    this.#onTooLong = onTooLong;
  }

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      if (this.#bytes === 0 && end - start <= this.#limit) this.#emit(chunk.toString('utf8', start, end));
      else {
        this.#keep(chunk.subarray(start, end));
        this.end();
      }
      start = end + 1;
    }
    if (start < chunk.length) this.#keep(chunk.subarray(start));
  }

  /** Takes what is held as a whole line. */
  end(): void {
    const line = Buffer.concat(this.#parts).toString();
    this.#parts = [];
    this.#bytes = 0;
    this.#emit(line);
  }

  #keep(part: Buffer): void {
    if (this.#bytes > this.#limit) return;
    this.#bytes += part.length;
    this.#parts.push(part);
    if (this.#bytes <= this.#limit) return;
    this.#parts = [];
    this.#onTooLong();
  }

  #emit(line: string): void {
    if (line.trim()) this.#onLine(line);
  }
}
