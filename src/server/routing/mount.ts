import type { Awaitable } from '../../protocol/awaitable.js';
import { shortHash } from '../../protocol/crypto.js';
import type { Dispatcher, McpRequest } from '../../protocol/dispatcher.js';
import { DefinitionError, ErrorCode, McpError } from '../../protocol/errors.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import { LIST_FIELDS, type ListMethod } from '../../protocol/methods.js';
import { mirroredArguments } from '../../protocol/mirrored-headers.js';
import type { Result, ServerCapabilities, SubscriptionFilter } from '../../protocol/types.js';
import { AgingMap } from '../../store/aging-map.js';
import type { Call } from '../calls/call.js';
import { once } from '../calls/once.js';
import { checkMirroredArguments } from '../catalog/tool.js';
import { findService } from '../service.js';
import { keyOf } from './paging.js';

const SEPARATOR = '__';
const LONGEST_NAME = 64;
const MOST_PAGES = 1000;
const MOST_ENTRIES = 100_000;

export type NamedList = 'tools/list' | 'prompts/list';

/** A dispatcher that is part of a server, and the names under which its things appear there. */
export class Mount {
  readonly prefix: string;
  readonly dispatcher: Dispatcher;
  /** It is one of our servers, which keeps its own rules for retries and tasks. */
  readonly native: boolean;
  /** What it has listed to anyone, by list and outer name. This finds the way; access is its own to check. */
  readonly #seen = new AgingMap<JsonObject>();

  constructor(prefix: string, dispatcher: Dispatcher) {
    if (!/^[\w-]{0,48}$/.test(prefix)) {
      throw new DefinitionError(
        'INVALID_PREFIX',
        `The prefix "${prefix}" must be at most 48 letters, digits, _ and -.`,
      );
    }
    if (typeof dispatcher?.dispatch !== 'function') {
      throw new DefinitionError(
        'NOT_A_DISPATCHER',
        'Only a server, an upstream or an object with dispatch() can be mounted.',
      );
    }
    this.prefix = prefix;
    this.dispatcher = dispatcher;
    this.native = findService(dispatcher) !== undefined;
  }

  /** A name that every client takes. One that had to be changed ends in a hash, so that it stays its own. */
  outerName(name: string): string {
    if (!this.prefix) return name;
    const whole = `${this.prefix}${SEPARATOR}${name}`;
    const safe = whole.replace(/[^\w-]/g, '_');
    if (safe === whole && whole.length <= LONGEST_NAME) return whole;
    const hash = shortHash(whole);
    return `${safe.slice(0, LONGEST_NAME - hash.length - 1)}_${hash}`;
  }

  mayOwn(outerName: string): boolean {
    return !this.prefix || outerName.startsWith(`${this.prefix}${SEPARATOR}`);
  }

  /** The entry, as the dispatcher itself listed it. */
  seen(list: ListMethod, outerKey: string): JsonObject | undefined {
    return this.#seen.get(`${list} ${outerKey}`);
  }

  /** The name to try when no list has shown this one. */
  guessName(outerName: string): string {
    return this.prefix ? outerName.slice(this.prefix.length + SEPARATOR.length) : outerName;
  }

  async capabilities(call: Call): Promise<ServerCapabilities> {
    return ((await this.discover(call)).capabilities ?? {}) as ServerCapabilities;
  }

  async discover(call: Call): Promise<Result> {
    return this.dispatcher.dispatch({ method: 'server/discover', params: {} }, call);
  }

  /** Every page of one list, under outer names. A dispatcher that fails is logged and lists nothing. */
  async list(method: ListMethod, call: Call): Promise<JsonObject[]> {
    let entries: JsonObject[] = [];
    const cursors = new Set<unknown>();
    try {
      for (let cursor: unknown; cursors.size < MOST_PAGES && entries.length < MOST_ENTRIES && !cursors.has(cursor); ) {
        cursors.add(cursor);
        const page = await this.dispatcher.dispatch({ method, params: cursor === undefined ? {} : { cursor } }, call);
        entries = entries.concat([page[LIST_FIELDS[method]]].flat().filter(isObject));
        cursor = page.nextCursor ?? undefined;
      }
    } catch (err) {
      const hasNoSuchList = err instanceof McpError && err.code === ErrorCode.MethodNotFound;
      if (!hasNoSuchList) call.report('warn', { err, prefix: this.prefix }, 'A mounted dispatcher could not be listed');
    }
    return entries.map((entry) => this.remember(method, entry));
  }

  /** Notes an entry of one of its lists, and returns it as clients see it. */
  remember(method: ListMethod, entry: JsonObject): JsonObject {
    const named = method === 'tools/list' || method === 'prompts/list';
    const outer = named ? { ...entry, name: this.outerName(String(entry.name)) } : entry;
    this.#seen.set(`${method} ${keyOf(outer)}`, entry);
    this.#seen.trim(MOST_ENTRIES);
    return outer;
  }

  forward(request: McpRequest, call: Call): Awaitable<Result> {
    return this.dispatcher.dispatch(request, call);
  }

  callTool(outerName: string, request: McpRequest, call: Call): Awaitable<Result> {
    if (this.native) return this.forward(request, call);
    const { inputSchema, outputSchema, annotations } = this.seen('tools/list', outerName) ?? {};
    if (isObject(inputSchema)) checkMirroredArguments(mirroredIn(inputSchema), call);
    call.wrapsOutput = isObject(outputSchema) && outputSchema.type !== 'object';
    const readOnly = isObject(annotations) && annotations.readOnlyHint === true;
    return readOnly ? this.forward(request, call) : once(call, () => this.forward(request, call));
  }

  async listen(notifications: SubscriptionFilter, call: Call): Promise<Result> {
    return this.forward({ method: 'subscriptions/listen', params: { notifications } }, call);
  }
}

const mirrored = new WeakMap<JsonObject, ReturnType<typeof mirroredArguments>>();

function mirroredIn(schema: JsonObject): ReturnType<typeof mirroredArguments> {
  let found = mirrored.get(schema);
  try {
    found ??= mirroredArguments(schema);
  } catch {
    // Clients drop a tool with a bad mark, so there are no headers to expect.
    found = [];
  }
  mirrored.set(schema, found);
  return found;
}
