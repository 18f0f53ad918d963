import type { Edge, Occupant } from '../../eras/edge.js';
import { isPromise } from '../../protocol/awaitable.js';
import type { HeaderMap } from '../../protocol/context.js';
import { ErrorCode, McpError, Refusal } from '../../protocol/errors.js';
import { errorFrame, type RequestId } from '../../protocol/frames.js';
import { callerOf, type Identity } from '../../protocol/identity.js';
import type { JsonObject } from '../../protocol/json.js';
import type { Limits } from '../../protocol/limits.js';
import { traitsOf, UNNAMED_HTTP } from '../../protocol/revisions.js';
import type { Origin } from '../../server/calls/peer.js';
import type { Budgets } from './budgets.js';
import type { Gate } from './gate.js';
import { JSON_TYPE } from './media-types.js';
import type { ResponseHeaders, Wire } from './wire.js';

/** What all requests to one endpoint share. */
export interface Site {
  readonly edge: Edge;
  readonly gate: Gate;
  readonly budgets: Budgets;
  readonly stateless: boolean;
}

/** Anything smaller goes straight into the socket's own buffer. */
export const LARGE_BODY = 64 * 1024;

/** One HTTP request to the endpoint: where it came from, and the ways to answer it. */
export class Visit implements Origin {
  readonly site: Site;
  readonly wire: Wire;
  readonly headers: HeaderMap;
  /** The path that the client asked for. */
  path = '';
  auth: Identity | undefined;
  caller: string;
  /** When its token runs out. */
  expiresAt: number | undefined;
  /** Sent with whatever the response is. */
  extraHeaders: ResponseHeaders | undefined;
  /** The id for a refusal to carry, once the body has been read. */
  requestId: RequestId | undefined;

  constructor(site: Site, wire: Wire) {
    this.site = site;
    this.wire = wire;
    this.headers = wire.headers;
    this.auth = wire.auth;
    this.caller = callerOf(wire.auth);
  }

  get locals(): JsonObject | undefined {
    return this.wire.locals;
  }

  get stateless(): boolean {
    return this.site.stateless;
  }

  get limits(): Limits {
    return this.site.edge.runtime.limits;
  }

  get budgets(): Budgets {
    return this.site.budgets;
  }

  addHeaders(headers: ResponseHeaders): void {
    this.extraHeaders = this.extraHeaders ? { ...this.extraHeaders, ...headers } : headers;
  }

  /** Answers whatever `work` throws, now or later. */
  guard(work: () => unknown): void {
    try {
      const outcome = work();
      if (isPromise(outcome)) outcome.catch((error: unknown) => this.#fail(error));
    } catch (error) {
      this.#fail(error);
    }
  }

  respond(status: number, body = '', type = JSON_TYPE): void {
    const { wire } = this;
    if (wire.closed) return;
    const headers: ResponseHeaders = body ? { 'content-type': type } : {};
    wire.respond(status, this.extraHeaders ? { ...headers, ...this.extraHeaders } : headers, body);
    if (body.length < LARGE_BODY) return;
    wire.onClose(() => this.budgets.sent(wire));
    this.budgets.queue(wire, body.length);
    this.drainAtShutdown();
  }

  /** Makes shutdown wait until the response, which has been ended, is also sent. */
  drainAtShutdown(): void {
    const { edge } = this.site;
    const sending: Occupant = { drains: true, shutDown: () => this.wire.drop() };
    edge.add(sending);
    this.wire.onClose(() => edge.remove(sending));
  }

  refuse(error: McpError, id = this.requestId): void {
    const { unknownId } = traitsOf(this.headers['mcp-protocol-version']) ?? UNNAMED_HTTP;
    this.respondWithError(error instanceof Refusal ? error.status : 400, errorFrame(id ?? unknownId, error), error);
  }

  respondWithError(status: number, frame: string, error: McpError): void {
    const challenge = this.site.gate.challenge(error, this);
    if (challenge) this.addHeaders({ 'www-authenticate': challenge });
    if (status === 429 || status === 503) {
      const { retryAfterMs = 0 } = (error.data ?? {}) as { retryAfterMs?: number };
      this.addHeaders({ 'retry-after': Math.max(1, Math.ceil(retryAfterMs / 1000)) });
    }
    this.respond(status, frame);
  }

  #fail(err: unknown): void {
    if (!(err instanceof McpError)) this.site.edge.runtime.logger.error({ err }, 'An HTTP request failed');
    this.refuse(err instanceof McpError ? err : new Refusal(500, ErrorCode.InternalError, 'Internal error.'));
  }
}
