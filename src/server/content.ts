/** Helpers that say "this is content". Without one, what a handler returns is data. */
import { toBase64 } from '../protocol/crypto.js';
import { defined, type JsonObject } from '../protocol/json.js';
import type { Annotated, Content, PromptMessage, Question, Resource, Result, Role } from '../protocol/types.js';

/** JSON leaves symbols out and a client cannot send one, so data can never pass for a helper's value. */
const KIND: unique symbol = Symbol.for('dragoman.kind');

interface Kinds {
  content: Content;
  message: PromptMessage;
  result: Result;
}

export type Marked<Kind extends keyof Kinds> = Kinds[Kind] & { readonly [KIND]: Kind };

export function isMarked<Kind extends keyof Kinds>(value: unknown, kind: Kind): value is Marked<Kind> {
  return (value as Marked<Kind> | null | undefined)?.[KIND] === kind;
}

function content(block: Content): Marked<'content'> {
  return { ...defined(block), [KIND]: 'content' };
}

function base64(data: Uint8Array | string): string {
  return typeof data === 'string' ? data : toBase64(data);
}

export function text(value: string, options?: Annotated): Marked<'content'> {
  return content({ type: 'text', text: value, ...options });
}

/** `data` is the bytes, or their base64. */
export function image(data: Uint8Array | string, mimeType: string, options?: Annotated): Marked<'content'> {
  return content({ type: 'image', data: base64(data), mimeType, ...options });
}

/** `data` is the bytes, or their base64. */
export function audio(data: Uint8Array | string, mimeType: string, options?: Annotated): Marked<'content'> {
  return content({ type: 'audio', data: base64(data), mimeType, ...options });
}

/** Points at a resource that the client may read. */
export function link(uri: string, options?: Partial<Omit<Resource, 'uri'>>): Marked<'content'> {
  return content({ type: 'resource_link', ...options, uri, name: options?.name ?? uri });
}

/** Carries a resource's contents along. */
export function embed(
  uri: string,
  body: string | Uint8Array,
  { mimeType, ...options }: Annotated & { mimeType?: string } = {},
): Marked<'content'> {
  const contents = typeof body === 'string' ? { text: body } : { blob: toBase64(body) };
  return content({ type: 'resource', resource: defined({ uri, mimeType, ...contents }), ...options });
}

function message(role: Role, said: string | Content): Marked<'message'> {
  return { role, content: typeof said === 'string' ? { type: 'text', text: said } : said, [KIND]: 'message' };
}

export function user(said: string | Content): Marked<'message'> {
  return message('user', said);
}

export function assistant(said: string | Content): Marked<'message'> {
  return message('assistant', said);
}

/** Passes a whole MCP result through. */
export function result(whole: Result): Marked<'result'> {
  return { ...whole, [KIND]: 'result' };
}

/**
 * Ends this round with questions. The handler runs again with the answers in `ctx.inputResponses` and with
 * `state`, which the client can neither read nor change, in `ctx.requestState`.
 */
export function inputRequired(options: {
  requests?: Record<string, Question>;
  state?: unknown;
  _meta?: JsonObject;
}): Marked<'result'> {
  const { requests: inputRequests, state: requestState, _meta } = options;
  return result(defined({ resultType: 'input_required', inputRequests, requestState, _meta }));
}
