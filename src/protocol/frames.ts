import { ErrorCode, type ErrorObject, invalidRequest, Refusal } from './errors.js';
import { isObject, type JsonObject } from './json.js';
import { type Limits, overLimit } from './limits.js';

export type RequestId = string | number;

export interface RequestMessage {
  kind: 'request';
  id: RequestId;
  method: string;
  params: JsonObject;
}

export interface NotificationMessage {
  kind: 'notification';
  method: string;
  params: JsonObject;
}

export interface ResponseMessage {
  kind: 'response';
  id: RequestId | undefined;
  result?: JsonObject;
  error?: ErrorObject;
}

export interface InvalidMessage {
  kind: 'invalid';
  id: RequestId | undefined;
  error: Refusal;
}

export type Message = RequestMessage | NotificationMessage | ResponseMessage | InvalidMessage;

const BYTE_ORDER_MARK = 0xfeff;

/** Reads one frame of text: a message, or a batch of them. */
export function parseFrame(text: string, limits: Limits): Message | Message[] {
  if (nestsDeeperThan(limits.depth, text))
    return invalid(overLimit(limits, 'depth', 'The message nests too deep', 400));
  let value: unknown;
  try {
    value = JSON.parse(text.charCodeAt(0) === BYTE_ORDER_MARK ? text.slice(1) : text);
  } catch {
    return invalid(new Refusal(400, ErrorCode.ParseError, 'The message is not valid JSON.'));
  }
  if (!Array.isArray(value)) return readMessage(value, limits);
  if (value.length === 0) return invalid(invalidRequest('The batch is empty.'));
  if (value.length > limits.batch) return invalid(overLimit(limits, 'batch', 'The batch is too long', 400));
  return value.map((member) => readMessage(member, limits));
}

function readMessage(value: unknown, limits: Limits): Message {
  if (!isObject(value)) return invalid(invalidRequest('A JSON-RPC message must be an object.'));
  const { method } = value;
  const id = isRequestId(value.id) ? value.id : undefined;
  if (method === undefined && ('result' in value || 'error' in value)) return readResponse(id, value);
  if (typeof id === 'string' && id.length > limits.nameLength) {
    return invalid(overLimit(limits, 'nameLength', 'The request id is too long', 400));
  }
  if (value.jsonrpc !== '2.0') return invalid(invalidRequest('"jsonrpc" must be "2.0".'), id);
  if (typeof method !== 'string') return invalid(invalidRequest('"method" must be a string.'), id);
  const params = value.params ?? {};
  // Encoders that cannot tell an empty map from an empty list write [].
  if (Array.isArray(params) && params.length === 0) return readMessage({ ...value, params: {} }, limits);
  if (!isObject(params)) return invalid(new Refusal(400, ErrorCode.InvalidParams, '"params" must be an object.'), id);
  if (id !== undefined) return { kind: 'request', id, method, params };
  if (value.id === undefined || (value.id === null && method.startsWith('notifications/'))) {
    return { kind: 'notification', method, params };
  }
  return invalid(invalidRequest('"id" must be a string, or an integer of at most 53 bits.'));
}

/** Even a malformed response stays a response: answering it could start an endless exchange of errors. */
function readResponse(id: RequestId | undefined, { result, error }: JsonObject): ResponseMessage {
  if (isObject(error)) {
    const code = Number.isInteger(error.code) ? (error.code as number) : ErrorCode.InternalError;
    const message = typeof error.message === 'string' ? error.message : 'Unknown error';
    return { kind: 'response', id, error: { code, message, data: error.data } };
  }
  if (isObject(result)) return { kind: 'response', id, result };
  return { kind: 'response', id, error: { code: ErrorCode.InvalidRequest, message: '"result" must be an object.' } };
}

export function isRequestId(value: unknown): value is RequestId {
  return typeof value === 'string' || Number.isSafeInteger(value);
}

function invalid(error: Refusal, id?: RequestId): InvalidMessage {
  return { kind: 'invalid', id, error };
}

/** Looks at the text, because parsing a hostile nest would already have cost the memory. */
export function nestsDeeperThan(limit: number, text: string): boolean {
  if (text.length <= 2 * limit) return false;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = endOfString(text, at);
    else if (char === '}' || char === ']') depth--;
    else if ((char === '{' || char === '[') && ++depth > limit) return true;
  }
  return false;
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

export function resultFrame(id: RequestId, resultJson: string): string {
  return `{"jsonrpc":"2.0","id":${typeof id === 'number' ? id : JSON.stringify(id)},"result":${resultJson}}`;
}

export function errorFrame(id: RequestId | null | undefined, error: ErrorObject): string {
  return JSON.stringify({ jsonrpc: '2.0', id, error });
}

export function requestFrame(id: RequestId, method: string, params?: JsonObject): string {
  return JSON.stringify({ jsonrpc: '2.0', id, method, params });
}

export function notificationFrame(method: string, params?: JsonObject): string {
  return JSON.stringify({ jsonrpc: '2.0', method, params });
}
