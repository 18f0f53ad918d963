/** The streams of a legacy session. Each event is kept in the history, so that `Last-Event-ID` can pick up from it. */
import type { Session } from '../../eras/legacy/session.js';
import { andThen, attempt } from '../../protocol/awaitable.js';
import { invalidRequest } from '../../protocol/errors.js';
import { EventStream } from './event-stream.js';
import { accepted, SSE_TYPE } from './media-types.js';
import type { Channel } from './reply.js';
import type { Visit } from './visit.js';

/** The stream of all that happens outside calls. */
const STANDING = 'main';
const EVENT_ID = /^([\w-]{1,64})\.(\d{1,15})$/;

/** The stream that answers one POST. It goes on into the history when its connection is lost. */
export function openCallChannel(visit: Visit, session: Session): Channel {
  const { runtime } = visit.site.edge;
  const { history } = runtime.store;
  const { id } = session.record;
  const name = crypto.randomUUID();
  const stream = new EventStream(visit);
  runtime.unattended(() => history.open(id, name));
  if (session.traits.primedStreams) stream.prime(`${name}.0`);
  else stream.comment();
  function append(frame: string, last: boolean): void {
    const write = (seq?: number): void => {
      if (frame) stream.send(frame, seq ? `${name}.${seq}` : undefined);
      if (last) stream.end();
    };
    // A frame that cannot be kept can still be sent.
    attempt(
      () => history.append(id, name, frame, last),
      write,
      () => write(),
    );
  }
  return {
    send(frame) {
      append(frame, false);
      return true;
    },
    end(frame) {
      const present = stream.open;
      append(frame ?? '', true);
      return present;
    },
  };
}

/** Opens a stream that counts against the limit on streams, and that keeps its session in use. */
export function openSessionStream(visit: Visit, session: Session, onEnd: () => void): EventStream {
  const { streams } = visit.site.edge.runtime;
  const full = streams.enter(visit.caller);
  if (full) throw full;
  const removeFromSession = session.addStream(() => stream.end());
  const stream = new EventStream(visit, () => {
    streams.leave(visit.caller);
    onEnd();
    removeFromSession();
  });
  return stream;
}

export function checkAcceptsStream({ headers }: Visit): void {
  if (!accepted(headers.accept).sse) throw invalidRequest(`A GET must accept ${SSE_TYPE}.`, 406);
}

/** Serves a GET: the rest of a call's stream, or else the standing one. */
export async function serveGet(visit: Visit, session: Session): Promise<void> {
  const { history } = visit.site.edge.runtime.store;
  const { id } = session.record;
  const [, name = '', seen] = EVENT_ID.exec(visit.headers['last-event-id']?.trim() ?? '') ?? [];
  // An id that is not from this session is like none at all.
  const position = name && name !== STANDING ? await history.position(id, name) : undefined;
  if (!position) return serveStanding(visit, session, name === STANDING ? Number(seen) : Infinity);
  // 204 tells an SSE client to stop coming back.
  if (position.ended && Number(seen) >= position.seq) return visit.respond(204);
  let unfollow: (() => void) | undefined;
  const stream = openSessionStream(visit, session, () => unfollow?.());
  stream.comment();
  unfollow = history.follow(id, name, Number(seen), ({ seq, frame, last }) => {
    if (frame) stream.send(frame, `${name}.${seq}`);
    if (last) stream.end();
  });
  if (!stream.open) unfollow();
}

/** The GET connections of each session, newest last. A message may go to only one, and the newest is likeliest alive. */
const readers = new WeakMap<Session, EventStream[]>();

function serveStanding(visit: Visit, session: Session, seen: number): void | Promise<void> {
  const { runtime } = visit.site.edge;
  const { history } = runtime.store;
  const { id } = session.record;
  return andThen(history.open(id, STANDING), (position) => {
    const from = Math.min(seen, position.seq);
    const open = readers.get(session) ?? [];
    let unfollow: (() => void) | undefined;
    const stream = openSessionStream(visit, session, () => {
      unfollow?.();
      open.splice(open.indexOf(stream), 1);
    });
    open.push(stream);
    readers.set(session, open);
    if (session.traits.primedStreams && seen === Infinity) stream.prime(`${STANDING}.${from}`);
    else stream.comment();
    unfollow = history.follow(id, STANDING, from, ({ seq, frame }) => {
      if (open.at(-1) === stream) stream.send(frame, `${STANDING}.${seq}`);
    });
    if (!stream.open) unfollow();
    session.attach(visit, (frame) => {
      runtime.unattended(() => history.append(id, STANDING, frame, false));
      return open.length > 0;
    });
  });
}
