import { Edge } from '../../eras/edge.js';
import { type Awaitable, andThen } from '../../protocol/awaitable.js';
import { invalidRequest, unavailable } from '../../protocol/errors.js';
import { isObject } from '../../protocol/json.js';
import { checkOptionNames, invalidOption } from '../../protocol/settings.js';
import type { Service } from '../../server/service.js';
import { budgetsOf } from './budgets.js';
import { corsHeaders, preflightHeaders } from './cors.js';
import { Gate } from './gate.js';
import { LegacySse } from './legacy-sse.js';
import { type EndpointOptions, ssePathsOf } from './options.js';
import { METADATA_PATH } from './protected-resource.js';
import { siteCheck } from './sites.js';
import { methodNotAllowed, Streamable } from './streamable.js';
import { type Site, Visit } from './visit.js';
import type { Wire } from './wire.js';

type Route = (visit: Visit) => Awaitable<unknown>;

/** What a binding adds to the user's options. */
export interface Binding {
  /** Whether to answer `/health`. */
  health?: boolean;
  /** Ends the serving, when a connector's background task has failed. */
  stop?(): unknown;
}

function pathOf(url: string): string {
  const query = url.indexOf('?');
  const target = query === -1 ? url : url.slice(0, query);
  // A client that takes us for a proxy sends the whole URL.
  return target[0] === '/' ? target : target.replace(/^https?:\/\/[^/]*/i, '');
}

/** Those of all three bindings, so that one object of options serves for any. */
const OPTIONS = [
  ...['path', 'legacySse', 'sessions', 'auth', 'allowedHosts', 'allowedOrigins', 'rateLimit', 'fallback'],
  ...['host', 'port', 'signals'],
];

/** A misspelled `auth` would serve everyone. */
function checkOptions(options: EndpointOptions & { fallback?: unknown }): void {
  const { legacySse, rateLimit, sessions = true, fallback } = options;
  checkOptionNames('The HTTP transport', options, OPTIONS);
  if (isObject(legacySse)) checkOptionNames('`legacySse`', legacySse, ['stream', 'messages']);
  if (isObject(rateLimit)) checkOptionNames('`rateLimit`', rateLimit, ['max', 'windowMs', 'addressHeader']);
  if (typeof sessions !== 'boolean') throw invalidOption('`sessions` takes true or false.');
  if (legacySse && !sessions)
    throw invalidOption('legacySse needs sessions. Drop one of legacySse and sessions: false.');
  if (fallback && typeof fallback !== 'function') {
    throw invalidOption('`fallback` takes a function, such as staticFiles(dir).');
  }
}

function checkPaths(paths: string[]): void {
  const wellFormed = paths.every((path) => /^\/[!-~]*$/.test(path) && !/[?#]/.test(path));
  if (wellFormed && new Set(paths.map((path) => path.replace(/\/$/, ''))).size === paths.length) return;
  throw invalidOption(`Paths must differ and look like /mcp, but they are: ${paths.join(', ')}.`);
}

/** Everything about MCP over HTTP that does not depend on the runtime. */
export class Endpoint {
  readonly path: string;
  readonly edge: Edge;
  readonly #site: Site;
  readonly #checkSite: (headers: Wire['headers']) => void;
  readonly #routes = new Map<string, Route>();
  #closed: Promise<void> | undefined;

  constructor(service: Service, options: EndpointOptions, { health, stop }: Binding = {}) {
    checkOptions(options);
    const { path = '/mcp', sessions = true } = options;
    const ssePaths = ssePathsOf(options);
    const paths = ssePaths ? [path, ssePaths.stream, ssePaths.messages] : [path];
    checkPaths(paths);
    const gate = new Gate(service.runtime, options, path);
    this.#checkSite = siteCheck(options);
    this.path = path;
    this.edge = new Edge(service, { stop: stop ?? (() => this.close()) });
    this.#site = { edge: this.edge, gate, budgets: budgetsOf(service.runtime), stateless: !sessions };

    if (health) this.#addDocument('/health', () => service.health());
    const streamable = new Streamable(this.#site);
    this.#addGuarded(path, (visit) => streamable.serve(visit));
    if (ssePaths) {
      const sse = new LegacySse(this.#site, ssePaths);
      this.#addGuarded(ssePaths.stream, (visit) => sse.stream(visit));
      this.#addGuarded(ssePaths.messages, (visit) => sse.post(visit));
    }
    if (!gate.hasMetadata) return;
    this.#addDocument(METADATA_PATH, ({ wire }) => gate.metadata(wire, path));
    const resources = [options.auth?.resource || [], options.auth?.otherResources ?? []].flat();
    for (const each of [...paths, ...resources.map((url) => new URL(url).pathname)]) {
      this.#addDocument(METADATA_PATH + each, ({ wire }) => gate.metadata(wire, each));
    }
  }

  /** Whether the request is for one of our paths. */
  owns(wire: Wire): boolean {
    return this.#routeFor(wire) !== undefined;
  }

  /** A request for another path goes to `fallback`, once its `Host` and `Origin` have passed. */
  handle(wire: Wire, fallback?: () => unknown): void {
    const visit = new Visit(this.#site, wire);
    visit.guard(() => {
      this.#checkSite(visit.headers);
      const route = this.#routeFor(wire);
      if (!route && fallback) return fallback();
      if (!route) throw invalidRequest(`There is nothing at this path. MCP is at ${this.path}.`, 404);
      visit.path = pathOf(wire.originalUrl ?? wire.url);
      const { origin } = visit.headers;
      if (origin !== undefined) visit.addHeaders(corsHeaders(origin));
      if (wire.method !== 'OPTIONS') return route(visit);
      visit.addHeaders(preflightHeaders(visit.headers));
      return visit.respond(204);
    });
  }

  /** Lets running calls finish, then ends the streams. */
  close(): Promise<void> {
    this.#closed ??= this.edge.drain(this.edge.runtime.limits.drainMs).then(() => this.edge.serving.end());
    return this.#closed;
  }

  #routeFor({ url, originalUrl }: Wire): Route | undefined {
    return this.#routes.get(pathOf(url)) ?? (originalUrl ? this.#routes.get(pathOf(originalUrl)) : undefined);
  }

  #add(path: string, route: Route): void {
    const bare = path.replace(/\/$/, '');
    this.#routes.set(bare, route).set(`${bare}/`, route);
  }

  #addGuarded(path: string, route: Route): void {
    this.#add(path, (visit) => {
      // While calls drain, POSTs still bring them answers and cancellations; the eras refuse new requests.
      if (this.edge.closing && visit.wire.method === 'GET') throw unavailable('The server is shutting down.');
      return andThen(this.#site.gate.admit(visit), () => route(visit));
    });
  }

  #addDocument(path: string, read: (visit: Visit) => object): void {
    this.#add(path, (visit) => {
      if (visit.wire.method !== 'GET' && visit.wire.method !== 'HEAD') throw methodNotAllowed(visit, 'GET');
      if (this.edge.closing) throw unavailable('The server is shutting down.');
      visit.respond(200, JSON.stringify(read(visit)));
    });
  }
}
