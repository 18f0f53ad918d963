import { ignore } from '../protocol/awaitable.js';
import type { JsonObject } from '../protocol/json.js';
import type { Logger, LogMethod } from '../protocol/logger.js';

const REDACTED = '[redacted]';

/** The one list of what never reaches a log: fields by their name, and text by its look. */
const SECRET_FIELDS = /^(.*authorization|.*cookie|.*token|.*secret|password|.*api[-_]?key|requestState)$/i;
const SESSION_FIELDS = /session[-_]?id$/i;
const SECRET_TEXT = [
  /\bBearer\s+[\w.~+/-]{8,}=*/gi,
  /(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]*/g, // a JWT
  /\bds1\.[\w-]{32,}/g, // something we sealed
  /(?<=:\/\/)[^\s/:@]*:[^\s/@]+(?=@)/g, // credentials in a URL
  /(?<=sessionId=)[\w%-]+/gi,
];
/** Enough of a session id to follow it through a log. */
const SESSION_PREFIX = 8;
const DEEPEST = 6;

function redactText(text: string, secrets: readonly string[]): string {
  return [...secrets, ...SECRET_TEXT].reduce<string>((rest, secret) => rest.replaceAll(secret, REDACTED), text);
}

function redact(value: unknown, secrets: readonly string[], depth = 0): unknown {
  if (typeof value === 'string') return redactText(value, secrets);
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  if (depth > DEEPEST) return '[too deep]';
  if (Array.isArray(value)) return value.map((item) => redact(item, secrets, depth + 1));
  // An error's other properties often hold the whole request that failed.
  const fields = value instanceof Error ? errorFields(value) : value;
  const redactField = ([name, field]: [string, unknown]): [string, unknown] => {
    if (field === undefined) return [name, field];
    if (SECRET_FIELDS.test(name)) return [name, REDACTED];
    if (SESSION_FIELDS.test(name)) return [name, sessionPrefix(String(field))];
    return [name, redact(field, secrets, depth + 1)];
  };
  return Object.fromEntries(Object.entries(fields).map(redactField));
}

function sessionPrefix(id: string): string {
  return id.slice(0, Math.min(SESSION_PREFIX, id.length / 2));
}

function errorFields(error: Error & { code?: unknown }): JsonObject {
  return { type: error.name, message: error.message, code: error.code, stack: error.stack, cause: error.cause };
}

/** A logger that passes on nothing from the list above, and none of `secrets`. */
export function redacting(logger: Logger, secrets: readonly string[] = []): Logger {
  const method =
    (level: keyof Logger): LogMethod =>
    (fields, message) => {
      if (logger[level] !== ignore) logger[level](redact(fields, secrets) as JsonObject, redactText(message, secrets));
    };
  return { debug: method('debug'), info: method('info'), warn: method('warn'), error: method('error') };
}

/** JSON escapes most control characters, but not these, which a terminal also obeys. */
const UNESCAPED_CONTROLS = /[\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

function toStderr(level: string): LogMethod {
  return (fields, msg) => {
    const line = JSON.stringify({ level, time: new Date().toISOString(), msg, ...fields });
    console.error(line.replace(UNESCAPED_CONTROLS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`));
  };
}

/** One JSON object a line. */
export function stderrLogger(least: 'info' | 'warn' = 'warn'): Logger {
  const info = least === 'info' ? toStderr('info') : ignore;
  return { debug: ignore, info, warn: toStderr('warn'), error: toStderr('error') };
}
