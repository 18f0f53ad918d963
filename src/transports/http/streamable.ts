/** Streamable HTTP: both eras on one path. */
import { type Outlet, refuse } from '../../eras/exchange.js';
import { checkBatch, serveLegacy } from '../../eras/legacy/serve.js';
import { blankRecord, Session } from '../../eras/legacy/session.js';
import { Sessions } from '../../eras/legacy/sessions.js';
import { namesModernRevision, revisionNamedIn, serveModern, unsupportedRevision } from '../../eras/modern.js';
import { type Awaitable, andThen, lastly } from '../../protocol/awaitable.js';
import { invalidRequest } from '../../protocol/errors.js';
import type { Message, RequestMessage } from '../../protocol/frames.js';
import { TARGET_PARAMS } from '../../protocol/methods.js';
import { checkMirror, headerMismatch } from '../../protocol/mirrored-headers.js';
import { MODERN, type RevisionTraits, traitsOf, UNNAMED_HTTP } from '../../protocol/revisions.js';
import { readMessages } from './body.js';
import { unrepeated } from './media-types.js';
import { Reply } from './reply.js';
import { checkAcceptsStream, openCallChannel, serveGet } from './session-streams.js';
import type { Site, Visit } from './visit.js';

const REVISION_HEADER = 'mcp-protocol-version';
const SESSION_HEADER = 'mcp-session-id';
const MODERN_REPLY = { modern: true };

type Use = (session: Session) => Awaitable<unknown>;

export function methodNotAllowed(visit: Visit, allow: string): Error {
  visit.addHeaders({ allow });
  return invalidRequest(`This path takes ${allow}.`, 405);
}

function sessionIdOf({ headers }: Visit): string | undefined {
  return unrepeated(headers[SESSION_HEADER]);
}

/** The revision that the request's header names. Throws if we do not have it. */
function revisionOf({ headers }: Visit): RevisionTraits {
  const named = unrepeated(headers[REVISION_HEADER]);
  const traits = named === undefined ? UNNAMED_HTTP : traitsOf(named);
  if (!traits) throw unsupportedRevision(String(named));
  return traits;
}

export class Streamable {
  readonly #site: Site;
  readonly #sessions: Sessions;

  constructor(site: Site) {
    this.#site = site;
    this.#sessions = new Sessions(site.edge, 'http');
  }

  serve(visit: Visit): Awaitable<unknown> {
    const { method } = visit.wire;
    if (method === 'POST') return readMessages(visit, (parsed) => this.#post(visit, parsed));
    if (visit.stateless || (revisionOf(visit).modern && !sessionIdOf(visit))) throw methodNotAllowed(visit, 'POST');
    if (method === 'DELETE') return this.#inSession(visit, (session) => this.#delete(visit, session));
    if (method !== 'GET') throw methodNotAllowed(visit, 'GET, POST, DELETE');
    checkAcceptsStream(visit);
    return this.#inSession(visit, (session) => serveGet(visit, session));
  }

  #post(visit: Visit, parsed: Message | Message[]): Awaitable<unknown> {
    if (Array.isArray(parsed)) {
      const refusal = checkBatch(parsed, revisionOf(visit).modern ? MODERN : UNNAMED_HTTP);
      if (refusal) throw refusal;
      return this.#inSession(visit, (session) => this.#serveBatch(visit, session, parsed));
    }
    if (parsed.kind === 'request') {
      visit.requestId = parsed.id;
      const named = revisionNamedIn(parsed.params);
      if (namesModernRevision(named)) return this.#serveModern(visit, parsed, named);
      if (parsed.method === 'initialize') return this.#initialize(visit, parsed);
      // A proxy that sees this header trusts the others, so a session id must not be a way around their checks.
      if (revisionOf(visit).modern) return this.#serveModern(visit, parsed, named);
    } else {
      const named = parsed.kind === 'notification' ? revisionNamedIn(parsed.params) : undefined;
      // A modern server keeps nothing that a notification could be about.
      if ((revisionOf(visit).modern && !sessionIdOf(visit)) || namesModernRevision(named)) return visit.respond(202);
    }
    return this.#inSession(visit, (session) => this.#serveMessages(visit, session, [parsed], undefined));
  }

  #serveModern(visit: Visit, request: RequestMessage, named: unknown): void {
    // With no revision in the body there is nothing to compare, and the era names what is missing.
    if (typeof named === 'string') checkHeaders(visit, request, named);
    const { edge } = this.#site;
    const reply = new Reply(visit, MODERN_REPLY);
    const link = edge.link();
    const running = serveModern(edge, link, request, visit, reply);
    link.release();
    if (running) reply.wait(() => running.lose());
  }

  /** The body makes the offer, so the revision header says nothing here. */
  #initialize(visit: Visit, request: RequestMessage): Awaitable<unknown> {
    if (visit.stateless) {
      return this.#inStandIn(visit, UNNAMED_HTTP, (session) =>
        this.#serveMessages(visit, session, [request], undefined),
      );
    }
    const { edge } = this.#site;
    const reply = new Reply(visit, {});
    return this.#sessions.create(visit, (session) => {
      const { id } = session.record;
      // Never a stream: whether there is a session to name is known only with the answer.
      const outlet: Outlet = {
        streams: false,
        send: () => false,
        end(frame, error) {
          if (error) edge.runtime.unattended(() => edge.runtime.store.sessions.delete(id));
          else visit.addHeaders({ [SESSION_HEADER]: id });
          return reply.end(frame, error);
        },
      };
      serveLegacy(edge, session, request, visit, outlet);
    });
  }

  #inSession(visit: Visit, use: Use): Awaitable<unknown> {
    const traits = revisionOf(visit);
    if (visit.stateless) return this.#inStandIn(visit, traits, use);
    const id = sessionIdOf(visit);
    if (id) return this.#sessions.find(id, visit, use);
    throw invalidRequest('The Mcp-Session-Id header is missing. Send initialize first, and repeat the id it gives.');
  }

  /** With `sessions: false`, each request has a session to itself, which knows only the revision. */
  #inStandIn(visit: Visit, traits: RevisionTraits, use: Use): Awaitable<unknown> {
    const record = { ...blankRecord('', 'http', visit), revision: traits.name, initializeId: '' };
    const session = new Session(this.#site.edge, record, undefined);
    // Each request holds the link for itself.
    return lastly(
      () => use(session),
      () => session.link.release(),
    );
  }

  async #serveBatch(visit: Visit, session: Session, messages: Message[]): Promise<void> {
    const refusal = checkBatch(messages, session.traits);
    if (refusal) throw refusal;
    const owed = messages.filter(({ kind }) => kind === 'request' || kind === 'invalid').length;
    for (let counted = 1; counted < owed; counted++) await this.#site.gate.count(visit);
    await this.#serveMessages(visit, session, messages, owed);
  }

  #serveMessages(
    visit: Visit,
    session: Session,
    messages: Message[],
    batchSize: number | undefined,
  ): Awaitable<unknown> {
    const openChannel = session.stored ? () => openCallChannel(visit, session) : undefined;
    const answered = messages.some(({ kind }) => kind === 'request' || kind === 'invalid');
    if (!answered) {
      const heard = messages.map(
        (message) => (message.kind === 'notification' || message.kind === 'response') && session.hear(message),
      );
      return Promise.all(heard).then(() => visit.respond(202));
    }
    const { edge } = this.#site;
    const reply = new Reply(visit, { batchSize, openChannel });
    for (const message of messages) {
      if (message.kind === 'request') serveLegacy(edge, session, message, visit, reply);
      else if (message.kind === 'invalid') refuse(reply, message.id ?? session.traits.unknownId, message.error);
      else edge.runtime.unattended(() => session.hear(message));
    }
    // A lost connection cancels nothing here: the client may resume the stream, or retry.
    return reply.wait();
  }

  #delete(visit: Visit, session: Session): Awaitable<void> {
    return andThen(this.#site.edge.runtime.store.sessions.delete(session.record.id), () => {
      session.end();
      visit.respond(200);
    });
  }
}

function checkHeaders({ headers }: Visit, { method, params }: RequestMessage, revision: string): void {
  if (unrepeated(headers[REVISION_HEADER]) !== revision) {
    throw headerMismatch(
      `The MCP-Protocol-Version header ${headers[REVISION_HEADER] ? 'does not match the body' : 'is missing'}.`,
    );
  }
  // What else an unknown revision sends is not ours to judge.
  if (!traitsOf(revision)?.modern) return;
  if (headers['mcp-method'] !== method) {
    throw headerMismatch(`The Mcp-Method header ${headers['mcp-method'] ? 'does not match the body' : 'is missing'}.`);
  }
  const targetParam = TARGET_PARAMS.get(method);
  const target = targetParam && params[targetParam];
  if (targetParam && (typeof target === 'string' || headers['mcp-name'] !== undefined))
    checkMirror('Mcp-Name', headers['mcp-name'], target);
}
