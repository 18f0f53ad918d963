import { type Awaitable, andThen } from '../../protocol/awaitable.js';
import type { McpRequest } from '../../protocol/dispatcher.js';
import { invalidParams } from '../../protocol/errors.js';
import { unsupported } from '../../protocol/features.js';
import { isObject, type JsonObject } from '../../protocol/json.js';
import {
  isList,
  isResourceNotFound,
  methodNotFound,
  objectParam,
  resourceNotFound,
  stringParam,
  unknownName,
} from '../../protocol/methods.js';
import {
  type CacheHint,
  type Implementation,
  Meta,
  type Result,
  type ServerCapabilities,
  TASKS_EXTENSION,
} from '../../protocol/types.js';
import type { Call } from '../calls/call.js';
import { Catalog } from '../catalog/catalog.js';
import type { Entry } from '../catalog/entry.js';
import { cacheFields } from '../catalog/resource.js';
import { Hub } from './hub.js';
import { listen } from './listen.js';
import { Lists } from './lists.js';
import type { Mount, NamedList } from './mount.js';

const MOST_COMPLETIONS = 100;

export interface Description {
  info: Implementation;
  instructions: string | undefined;
  cache: CacheHint | undefined;
}

interface Route {
  mount: Mount;
  name: string;
}

/** Finds who answers a request: the server's own catalog, or something mounted on it. */
export class Router {
  readonly hub: Hub = new Hub((uri, call) => this.catalog.ownerOf(uri)?.resource.permits(call) ?? true);
  readonly catalog: Catalog = new Catalog((change) => this.hub.listChanged(change));
  readonly mounts: Mount[] = [];
  /** The server's `dispatcher` option, which also gets the methods that nobody else knows. */
  readonly #root: Mount | undefined;
  readonly #description: Description;
  readonly #lists: Lists;

  constructor(description: Description, root: Mount | undefined) {
    this.#description = description;
    this.#root = root;
    this.#lists = new Lists(this, description.cache);
    if (root) this.mounts.push(root);
  }

  /** The hand-written dispatcher, when it is all there is. */
  get passthrough(): Mount | undefined {
    return this.mounts.length === 1 && this.catalog.isEmpty ? this.#root : undefined;
  }

  dispatch(request: McpRequest, call: Call): Awaitable<Result> {
    const { method, params } = request;
    switch (method) {
      case 'tools/call':
        return this.#callTool(request, call);
      case 'prompts/get':
        return this.#getPrompt(request, call);
      case 'resources/read':
        return this.#read(request, call);
      case 'completion/complete':
        return this.#complete(request, call);
      case 'server/discover':
        return this.#discover(call);
      case 'subscriptions/listen':
        return listen(this, params, call);
      case 'tasks/get':
      case 'tasks/update':
      case 'tasks/cancel':
        return this.serveTask(request, call);
      case 'tasks/list':
        return call.runtime.tasks.list(params.cursor, call, (task) => this.#isTaskListed(task.id, call));
    }
    if (isList(method)) return this.#lists.read(method, params, call);
    if (this.#root) return this.#root.forward(request, call);
    throw methodNotFound(method);
  }

  #callTool({ method, params }: McpRequest, call: Call): Awaitable<Result> {
    const name = stringParam(params, 'name');
    return andThen(this.catalog.tools.find(name, call), (tool) => {
      if (tool) return tool.call(params.arguments ?? {}, call);
      return andThen(this.#route('tools/list', name, call), (route) => {
        if (!route) throw unknownName('tool', name);
        const inner = { ...params, name: route.name, arguments: params.arguments ?? {} };
        return route.mount.callTool(name, { method, params: inner }, call);
      });
    });
  }

  async #getPrompt({ method, params }: McpRequest, call: Call): Promise<Result> {
    const name = stringParam(params, 'name');
    const prompt = await this.catalog.prompts.find(name, call);
    if (prompt) return prompt.get(params.arguments ?? {}, call);
    const route = await this.#route('prompts/list', name, call);
    if (!route) throw unknownName('prompt', name);
    return route.mount.forward({ method, params: { ...params, name: route.name } }, call);
  }

  /** Which mount has a tool or prompt, and what it is called there. */
  #route(list: NamedList, name: string, call: Call): Awaitable<Route | undefined> {
    if (this.passthrough) return { mount: this.passthrough, name };
    const candidates = this.mounts.filter((mount) => mount.mayOwn(name));
    const known = (): Route | undefined => {
      const mount = candidates.find((candidate) => candidate.seen(list, name));
      return mount && { mount, name: String(mount.seen(list, name)?.name) };
    };
    // What a caller lacks the scope for is not listed, and yet its owner must be asked, to say which scope.
    const guess = (): Route | undefined => {
      const mount = candidates.find(({ prefix }) => prefix) ?? candidates[0];
      return mount && { mount, name: mount.guessName(name) };
    };
    return known() ?? Promise.all(candidates.map((mount) => mount.list(list, call))).then(() => known() ?? guess());
  }

  async #read(request: McpRequest, call: Call): Promise<Result> {
    const uri = stringParam(request.params, 'uri');
    const owner = this.catalog.ownerOf(uri);
    if (owner && (await owner.resource.admits(call))) return owner.resource.read(uri, owner.variables, call);
    if (this.passthrough) return this.passthrough.forward(request, call);
    const listers = this.mounts.filter((mount) => mount.seen('resources/list', uri));
    for (const mount of new Set([...listers, ...this.mounts])) {
      try {
        return await mount.forward(request, call);
      } catch (error) {
        if (!isResourceNotFound(error)) throw error;
      }
    }
    throw resourceNotFound(uri);
  }

  async #complete({ method, params }: McpRequest, call: Call): Promise<Result> {
    const ref = objectParam(params, 'ref');
    if (ref.type === 'ref/prompt') {
      const name = stringParam(ref, 'name');
      const prompt = await this.catalog.prompts.find(name, call);
      if (prompt) return suggest(prompt, params, call);
      const route = await this.#route('prompts/list', name, call);
      if (!route) throw unknownName('prompt', name);
      return route.mount.forward({ method, params: { ...params, ref: { ...ref, name: route.name } } }, call);
    }
    if (ref.type !== 'ref/resource') throw invalidParams('"ref.type" must be "ref/prompt" or "ref/resource".');
    const uri = stringParam(ref, 'uri');
    const resource = (await this.catalog.templates.find(uri, call)) ?? (await this.catalog.resources.find(uri, call));
    if (resource) return suggest(resource, params, call);
    const lister = (): Mount | undefined => this.mounts.find((mount) => mount.seen('resources/templates/list', uri));
    if (!this.passthrough && !lister())
      await Promise.all(this.mounts.map((mount) => mount.list('resources/templates/list', call)));
    const mount = this.passthrough ?? lister();
    if (!mount) throw resourceNotFound(uri);
    return mount.forward({ method, params }, call);
  }

  /** A request about a task goes the way of the call that made it, so that the same guards hold. */
  async serveTask(request: McpRequest, call: Call): Promise<Result> {
    if (!call.peer.takesTask) throw unsupported('tasks');
    const id = stringParam(request.params, 'taskId');
    const task = await call.runtime.tasks.find(id, call);
    if (!task && this.#root) return this.#root.forward(request, call);
    if (!task) throw unknownName('task', id);
    const name = call.taskTool ?? String(task.call.params.name);
    const tool = this.catalog.tools.get(name);
    if (tool && !(await tool.admits(call))) throw unknownName('task', id);
    const route = tool ? undefined : await this.#route('tools/list', name, call);
    if (!route?.mount.native) return call.runtime.tasks.serve(request, task, call);
    const outerTool = call.taskTool;
    try {
      call.taskTool = route.name;
      return await route.mount.forward(request, call);
    } finally {
      call.taskTool = outerTool;
    }
  }

  #isTaskListed(taskId: string, call: Call): Promise<boolean> {
    return this.serveTask({ method: 'tasks/get', params: { taskId } }, call).then(
      () => true,
      () => false,
    );
  }

  async #discover(call: Call): Promise<Result> {
    const { info, instructions, cache } = this.#description;
    const theirs = await this.passthrough?.discover(call);
    return {
      ...cacheFields(cache),
      ...theirs,
      capabilities: theirs ? (theirs.capabilities ?? {}) : await this.capabilities(call),
      instructions: instructions ?? theirs?.instructions,
      _meta: { ...theirs?._meta, [Meta.serverInfo]: info },
    };
  }

  /** Things can be added while serving, so every kind is offered even while there is none of it. */
  async capabilities(call: Call): Promise<ServerCapabilities> {
    if (this.passthrough) return this.passthrough.capabilities(call);
    const mounted = await Promise.all(
      this.mounts.map((mount) => mount.capabilities(call).catch((): ServerCapabilities => ({}))),
    );
    const own = this.catalog.hasTasks ? { [TASKS_EXTENSION]: {} } : {};
    const extensions = Object.assign({}, ...mounted.map((capabilities) => capabilities.extensions), own);
    return {
      tools: { listChanged: true },
      prompts: { listChanged: true },
      resources: { listChanged: true, subscribe: true },
      completions: {},
      logging: {},
      ...(Object.keys(extensions).length > 0 && { extensions }),
    };
  }
}

async function suggest(entry: Entry, params: JsonObject, call: Call): Promise<Result> {
  const argument = objectParam(params, 'argument');
  const filled = isObject(params.context) ? objectParam(params.context, 'arguments') : {};
  const typed = argument.value === undefined ? '' : stringParam(argument, 'value');
  const all = await entry.complete(stringParam(argument, 'name'), typed, filled as Record<string, string>, call);
  const values = all.slice(0, MOST_COMPLETIONS).map(String);
  return { completion: { values, total: all.length, hasMore: all.length > values.length } };
}
