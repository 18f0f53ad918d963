/** Who is calling, and whether they may call now. */
import { type Awaitable, andThen, attempt } from '../../protocol/awaitable.js';
import {
  DefinitionError,
  ErrorCode,
  type McpError,
  MissingScopeError,
  Refusal,
  unavailable,
} from '../../protocol/errors.js';
import { callerOf } from '../../protocol/identity.js';
import { defined, type JsonObject } from '../../protocol/json.js';
import { redacting } from '../../server/log.js';
import type { Runtime } from '../../server/runtime.js';
import type { Authenticator, EndpointOptions, RateLimit } from './options.js';
import type { Visit } from './visit.js';
import type { Wire } from './wire.js';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';

class Unauthorized extends Refusal {
  /** A token was sent. */
  readonly rejected: boolean;

  constructor(rejected: boolean) {
    const message = rejected
      ? 'The token is not valid here, or has expired.'
      : 'Send a token: Authorization: Bearer <token>.';
    super(401, ErrorCode.Unauthorized, message);
    this.rejected = rejected;
  }
}

export class Gate {
  readonly #runtime: Runtime;
  readonly #auth: Authenticator | undefined;
  readonly #rateLimit: RateLimit | undefined;
  readonly #path: string;

  constructor(runtime: Runtime, { auth, rateLimit }: EndpointOptions, path: string) {
    if (auth && typeof auth.verify !== 'function') {
      throw new DefinitionError('INVALID_OPTION', '`auth` takes jwt() or bearer() from dragoman-mcp/auth.');
    }
    if (rateLimit && !(rateLimit.max > 0 && rateLimit.windowMs > 0)) {
      throw new DefinitionError('INVALID_OPTION', '`rateLimit` needs `max` and `windowMs`, both above zero.');
    }
    this.#runtime = runtime;
    this.#auth = auth;
    this.#rateLimit = rateLimit;
    this.#path = path;
  }

  get hasMetadata(): boolean {
    return this.#auth !== undefined;
  }

  admit(visit: Visit): Awaitable<void> {
    if (!this.#auth || visit.auth) return this.count(visit);
    return andThen(this.#authenticate(this.#auth, visit), () => this.count(visit));
  }

  #authenticate(auth: Authenticator, visit: Visit): Awaitable<void> {
    const token = /^Bearer +(\S+) *$/i.exec(visit.headers.authorization ?? '')?.[1];
    if (!token) throw new Unauthorized(false);
    return attempt(
      () => auth.verify(token),
      (verified) => {
        if (!verified || (verified.expiresAt ?? Infinity) <= Date.now()) throw new Unauthorized(true);
        visit.auth = verified.identity;
        visit.caller = callerOf(verified.identity);
        visit.expiresAt = verified.expiresAt;
      },
      (err) => {
        redacting(this.#runtime.logger, [token]).error({ err }, 'A token could not be checked');
        throw unavailable('The token could not be checked just now.');
      },
    );
  }

  /** Counts one request against the rate limit. */
  count({ caller, wire }: Visit): Awaitable<void> {
    if (!this.#rateLimit) return;
    const { max, windowMs, addressHeader } = this.#rateLimit;
    // A client can put what it likes at the front of the list; our proxy writes the end.
    const forwarded =
      addressHeader && wire.headers[addressHeader.toLowerCase()]?.split(',').at(-1)?.trim().slice(0, 64);
    const key = `${this.#path} ${windowMs} ${caller || forwarded || wire.address}`;
    return andThen(this.#runtime.store.rates.hit(key, windowMs), ({ count, resetMs }) => {
      if (count <= max) return;
      const message = `Too many requests (rateLimit is ${max} in ${windowMs} ms).`;
      throw new Refusal(429, ErrorCode.LimitExceeded, message, { limit: 'rateLimit', max, retryAfterMs: resetMs });
    });
  }

  /** The document of RFC 9728, for the endpoint at `path`. */
  metadata(wire: Wire, path: string): JsonObject {
    return defined({
      resource: this.#auth?.resource ?? `${siteOf(wire)}${path}`,
      resource_name: this.#runtime.info.title ?? this.#runtime.info.name,
      authorization_servers: this.#auth?.authorizationServers,
      scopes_supported: this.#auth?.scopes,
      bearer_methods_supported: ['header'],
    });
  }

  /** The `WWW-Authenticate` header that goes with an error, if any does. */
  challenge(error: McpError, { wire, path }: Visit): string | undefined {
    const lacksScope = error instanceof MissingScopeError;
    if (!lacksScope && !(error instanceof Unauthorized)) return undefined;
    const resource = this.#auth?.resource ? new URL(this.#auth.resource) : undefined;
    const fields = {
      error: lacksScope ? 'insufficient_scope' : error.rejected && 'invalid_token',
      scope: (lacksScope ? error.scopes : this.#auth?.scopes)?.join(' '),
      resource_metadata:
        this.#auth &&
        `${resource?.origin ?? siteOf(wire)}${METADATA_PATH}${(resource?.pathname ?? path).replace(/\/$/, '')}`,
    };
    const quoted = Object.entries(fields).flatMap(([name, value]) =>
      value ? `${name}="${value.replace(/[^ -~]|["\\]/g, '')}"` : [],
    );
    return `Bearer ${quoted.join(', ')}`;
  }
}

function siteOf({ secure, headers }: Wire): string {
  return `${secure || headers['x-forwarded-proto']?.startsWith('https') ? 'https' : 'http'}://${headers.host}`;
}
