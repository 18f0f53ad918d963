/** The HTTP+SSE transport of 2024-11-05: one GET stream that carries every answer, and POSTs that carry none. */

import type { Outlet } from '../../eras/exchange.js';
import { checkBatch, serveLegacy } from '../../eras/legacy/serve.js';
import type { Session } from '../../eras/legacy/session.js';
import { Sessions } from '../../eras/legacy/sessions.js';
import { type Awaitable, andThen } from '../../protocol/awaitable.js';
import { invalidRequest, Refusal } from '../../protocol/errors.js';
import type { Message, RequestMessage } from '../../protocol/frames.js';
import { readMessages } from './body.js';
import type { SsePaths } from './options.js';
import { checkAcceptsStream, openSessionStream } from './session-streams.js';
import { methodNotAllowed } from './streamable.js';
import type { Site, Visit } from './visit.js';

/** How long a POST stays open for a refusal, such as a missing scope, that the client needs as a status. */
const REFUSAL_MS = 50;

/** A relative URL still leads to the right place when a proxy has put a prefix before both paths. */
function relativePath(from: string, to: string): string {
  const folders = from.split('/').slice(0, -1);
  const target = to.split('/');
  let common = 0;
  while (common < folders.length && common < target.length - 1 && folders[common] === target[common]) common++;
  const relative = '../'.repeat(folders.length - common) + target.slice(common).join('/');
  // An empty URL would mean the stream itself, and `a:b` a scheme.
  return /^$|^[^/]*:/.test(relative) ? `./${relative}` : relative;
}

export class LegacySse {
  readonly #site: Site;
  readonly #sessions: Sessions;
  readonly #paths: SsePaths;

  constructor(site: Site, paths: SsePaths) {
    this.#site = site;
    this.#sessions = new Sessions(site.edge, 'sse');
    this.#paths = paths;
  }

  stream(visit: Visit): Awaitable<unknown> {
    if (visit.wire.method !== 'GET') throw methodNotAllowed(visit, 'GET');
    checkAcceptsStream(visit);
    const { runtime } = this.#site.edge;
    const { stream: streamPath, messages } = this.#paths;
    const from = streamPath.replace(/\/$/, '') + (visit.path.endsWith('/') ? '/' : '');
    // A stream at the very point where a framework has mounted us is one folder above our other paths.
    const postPath = from ? relativePath(from, messages) : `./${visit.path.split('/').at(-1)}${messages}`;
    return this.#sessions.create(visit, (session) => {
      const { id } = session.record;
      const forget = (): void => runtime.unattended(() => runtime.store.sessions.delete(id));
      try {
        const stream = openSessionStream(visit, session, () => {
          session.end();
          forget();
        });
        session.attach(visit, (frame) => stream.send(frame));
        stream.write(`event: endpoint\ndata: ${postPath}?sessionId=${encodeURIComponent(id)}\n\n`);
      } catch (error) {
        forget();
        throw error;
      }
    });
  }

  post(visit: Visit): void {
    const { method, url } = visit.wire;
    if (method !== 'POST') throw methodNotAllowed(visit, 'POST');
    const id = new URLSearchParams(url.split('?')[1]).get('sessionId');
    if (!id) throw invalidRequest('The sessionId is missing. Post to the URL that the endpoint event gave.');
    readMessages(visit, (parsed) => this.#sessions.find(id, visit, (session) => this.#serve(visit, session, parsed)));
  }

  #serve(visit: Visit, session: Session, parsed: Message | Message[]): Awaitable<unknown> {
    if (Array.isArray(parsed)) throw checkBatch(parsed, session.traits);
    if (parsed.kind === 'invalid') throw parsed.error;
    if (parsed.kind === 'request') return this.#serveRequest(visit, session, parsed);
    return andThen(session.hear(parsed), () => visit.respond(202));
  }

  #serveRequest(visit: Visit, session: Session, request: RequestMessage): void {
    const { edge } = this.#site;
    let timer: ReturnType<typeof setTimeout> | undefined;
    function send(frame: string | undefined): boolean {
      clearTimeout(timer);
      visit.respond(202);
      if (frame === undefined) return true;
      if (session.send) return session.send(frame);
      edge.runtime.tell('session', { kind: 'frame', session: session.record.id, frame });
      return true;
    }
    const outlet: Outlet = {
      streams: true,
      send,
      end(frame, error) {
        if (!frame || !(error instanceof Refusal) || error.status === 200 || visit.wire.closed) return send(frame);
        visit.respondWithError(error.status, frame, error);
        return true;
      },
    };
    if (serveLegacy(edge, session, request, visit, outlet)) timer = setTimeout(() => visit.respond(202), REFUSAL_MS);
  }
}
