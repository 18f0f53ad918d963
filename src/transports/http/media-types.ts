import { parse } from 'content-type';
import type { HeaderMap } from '../../protocol/context.js';
import { invalidRequest } from '../../protocol/errors.js';
import { quote } from '../../protocol/json.js';

export const JSON_TYPE = 'application/json';
export const SSE_TYPE = 'text/event-stream';

export interface Accepted {
  json: boolean;
  sse: boolean;
}

const BOTH: Accepted = { json: true, sse: true };

export function accepted(header: string | undefined): Accepted {
  if (!header || header === 'application/json, text/event-stream') return BOTH;
  const weights = new Map(
    header
      .split(',')
      .map((range) => parse(range))
      .map(({ type, parameters }) => [type, parameters.q]),
  );
  function takes(type: string): boolean {
    const range = [type, type.replace(/\/.*/, '/*'), '*/*', '*'].find((candidate) => weights.has(candidate));
    return range !== undefined && Number(weights.get(range) ?? 1) !== 0;
  }
  return { json: takes(JSON_TYPE), sse: takes(SSE_TYPE) };
}

/** Throws unless the body is JSON in UTF-8. A web page can send other types to any site without asking. */
export function checkContentType(headers: HeaderMap): void {
  const header = headers['content-type'];
  if (header === JSON_TYPE) return;
  const { type, parameters } = parse(header ?? '');
  if (type !== JSON_TYPE) throw invalidRequest(`Content-Type must be ${JSON_TYPE}, not ${quote(header)}.`, 415);
  if (!/^(utf-?8|us-ascii)$/i.test(parameters.charset ?? 'utf-8')) {
    throw invalidRequest(`The body must be UTF-8, not ${quote(parameters.charset)}.`, 415);
  }
}
