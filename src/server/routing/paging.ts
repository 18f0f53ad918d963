import type { Awaitable } from '../../protocol/awaitable.js';
import { fromBase64, toBase64, toBytes, toText } from '../../protocol/crypto.js';
import { invalidParams } from '../../protocol/errors.js';
import type { JsonObject } from '../../protocol/json.js';

export interface Page {
  entries: readonly JsonObject[];
  nextCursor?: string;
}

/** Something that lists entries, in pages of its own. */
export type Source = (cursor: string | undefined) => Awaitable<Page>;

interface Position {
  source: number;
  /** The source's own cursor. */
  cursor?: string;
  offset: number;
  /** The entry at `offset`, so that a change to the list before it neither skips nor repeats one. */
  key?: string;
}

/** A source that gives endless empty pages must not hold a request for ever. */
const MOST_FETCHES = 1000;

export function keyOf(entry: JsonObject): string {
  return String(entry.uriTemplate ?? entry.uri ?? entry.name);
}

export function encodeCursor(position: Position): string {
  return toBase64(toBytes(JSON.stringify(position)));
}

export function decodeCursor(cursor: unknown): Position {
  // Some clients send an empty cursor for the first page.
  if (cursor === undefined || cursor === null || cursor === '') return { source: 0, offset: 0 };
  try {
    const position: Position = JSON.parse(toText(fromBase64(cursor as string)));
    const counts = [position.source, position.offset].every((count) => Number.isSafeInteger(count) && count >= 0);
    if (counts && typeof (position.cursor ?? '') === 'string') return position;
  } catch {
    // Refused below, like any other cursor that is not ours.
  }
  throw invalidParams('This cursor is not one that the server gave. List again without it.');
}

/** One page of `size` entries, filled from the sources in turn. */
export async function readPage(sources: readonly Source[], from: unknown, size: number): Promise<Page> {
  let position = decodeCursor(from);
  let entries: JsonObject[] = [];
  for (let fetches = 0; position.source < sources.length; fetches++) {
    if (fetches === MOST_FETCHES) return { entries, nextCursor: encodeCursor(position) };
    const { source, cursor, offset, key } = position;
    const page = await (sources[source] as Source)(cursor);
    const found = key === undefined ? -1 : page.entries.findIndex((entry) => keyOf(entry) === key);
    const start = found === -1 ? offset : found;
    const end = start + size - entries.length;
    entries = entries.concat(page.entries.slice(start, end));
    const next = page.entries[end];
    if (next) return { entries, nextCursor: encodeCursor({ source, cursor, offset: end, key: keyOf(next) }) };
    const goesOn = Boolean(page.nextCursor) && page.nextCursor !== cursor;
    position = goesOn ? { source, cursor: page.nextCursor, offset: 0 } : { source: source + 1, offset: 0 };
    if (goesOn && entries.length === size) return { entries, nextCursor: encodeCursor(position) };
  }
  return { entries };
}
