/** What `jwt()` and `bearer()` share: reading their options, and judging the identity that comes out. */
import { DefinitionError, MissingScopeError } from '../protocol/errors.js';
import { hasScopes, type Identity } from '../protocol/identity.js';
import { Unauthorized } from '../transports/http/gate.js';

/** The characters that RFC 6749 allows in a scope. */
const SCOPE = /^[\x21\x23-\x5b\x5d-\x7e]+$/;

export function invalidOption(message: string): DefinitionError {
  return new DefinitionError('INVALID_OPTION', message);
}

export function isWebUrl(text: unknown): text is string {
  return typeof text === 'string' && /^https?:\/\//i.test(text) && URL.canParse(text);
}

/** A misspelled guard would silently guard nothing. */
export function checkOptions(owner: string, options: { scopes?: readonly string[] }, known: string[]): void {
  const stranger = Object.keys(options).find((name) => !known.includes(name));
  if (stranger) throw invalidOption(`${owner} has no option "${stranger}"; the options are ${known.join(', ')}.`);
  const { scopes = [] } = options;
  if (!Array.isArray(scopes) || !scopes.every((scope) => typeof scope === 'string' && SCOPE.test(scope))) {
    throw invalidOption(`${owner} needs its scopes as a list with no spaces or quotes in any, such as ['mcp'].`);
  }
}

/** Issuers give scopes as a list, or as one string with spaces. */
export function scopeList(scopes: unknown): string[] {
  const all: unknown[] = typeof scopes === 'string' ? scopes.split(' ') : Array.isArray(scopes) ? scopes : [];
  return all.filter((scope): scope is string => typeof scope === 'string' && scope !== '');
}

/** Throws unless `found` names a caller who holds the scopes that every request needs. */
export function admitted(found: Partial<Identity>, required: readonly string[] | undefined): Identity {
  // Without this, all such tokens would be one caller, and `keys[token]` would admit the token "constructor".
  if (typeof found.subject !== 'string' || !found.subject) throw new Unauthorized('It names no subject.');
  const identity = { ...found, subject: found.subject };
  if (found.scopes !== undefined) identity.scopes = scopeList(found.scopes);
  if (required && !hasScopes(identity, required)) throw new MissingScopeError(required);
  return identity;
}
