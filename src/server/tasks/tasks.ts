import { deferred, waitAtMost } from '../../protocol/awaitable.js';
import type { McpRequest } from '../../protocol/dispatcher.js';
import { ANONYMOUS } from '../../protocol/identity.js';
import { defined, type JsonObject, omit } from '../../protocol/json.js';
import { hasEnded, type Result, type TaskStatus } from '../../protocol/types.js';
import type { TaskRecord } from '../../store/store.js';
import type { Call } from '../calls/call.js';
import { readResponses } from '../calls/rounds.js';
import { decodeCursor, encodeCursor } from '../routing/paging.js';
import type { Runtime } from '../runtime.js';
import type { Link } from '../service.js';

type Change = (task: TaskRecord) => Partial<TaskRecord> | undefined;
type Watcher = (status: TaskStatus) => void;

/** What a task was started with that cannot be stored. It serves the runs that happen in this process. */
interface Pin {
  link: Link;
  locals: JsonObject | undefined;
}

/** Anonymous callers are not one caller, so only a session can list their tasks. */
function listFor({ peer }: Call): string | undefined {
  if (peer.origin.caller !== ANONYMOUS) return `caller ${peer.origin.caller}`;
  return peer.sessionId && `session ${peer.sessionId}`;
}

function summarize(task: TaskRecord, pollIntervalMs: number): JsonObject {
  return defined({
    taskId: task.id,
    status: task.status,
    statusMessage: task.statusMessage,
    createdAt: new Date(task.createdAt).toISOString(),
    lastUpdatedAt: new Date(task.updatedAt).toISOString(),
    ttlMs: task.expiresAt === undefined ? null : task.expiresAt - task.createdAt,
    pollIntervalMs,
  });
}

/** The life of tasks, as their clients see it. `worker.ts` runs them. */
export class Tasks {
  readonly #runtime: Runtime;
  readonly #watchers = new Map<string, Set<Watcher>>();
  readonly #pins = new Map<string, Pin>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    runtime.store.bus.subscribe('task', ({ id, status }) => this.#hear(id, status));
  }

  /** Makes a task of `call`. With `result`, the task is born finished. */
  async start(call: Call, result?: Result): Promise<Result> {
    const { peer, link } = call;
    const now = Date.now();
    const task: TaskRecord = {
      id: this.#runtime.newId(),
      owner: peer.origin.caller,
      listedFor: listFor(call),
      status: 'working',
      createdAt: now,
      updatedAt: now,
      attempt: 0,
      call: {
        params: omit(call.request.params, ['requestState', 'inputResponses', 'task']),
        requestId: peer.requestId,
        revision: peer.traits.name,
        capabilities: peer.capabilities,
        client: peer.info,
        auth: call.auth && storable(call.auth),
      },
      journal: call.journal?.serialize(),
      ...(result && this.ending({ status: 'completed', result, wrapsOutput: call.wrapsOutput })),
    };
    if (!result && (link.exclusive || peer.origin.locals)) {
      link.hold();
      this.#pins.set(task.id, { link, locals: peer.origin.locals });
    }
    try {
      await this.#runtime.store.tasks.create(task);
    } catch (error) {
      this.#unpin(task.id);
      throw error;
    }
    return { resultType: 'task', ...summarize(task, this.#runtime.limits.taskPollMs) };
  }

  /** Another caller's task is not found. */
  async find(id: string, call: Call): Promise<TaskRecord | undefined> {
    const task = await this.#runtime.store.tasks.get(id);
    return task?.owner === call.peer.origin.caller ? task : undefined;
  }

  /** Answers `tasks/get`, `tasks/update` or `tasks/cancel`, for a task that the caller may use. */
  async serve({ method, params }: McpRequest, task: TaskRecord, call: Call): Promise<Result> {
    call.wrapsOutput = task.wrapsOutput ?? false;
    if (method === 'tasks/get') return this.describe(task);
    if (method === 'tasks/update') await this.#answer(task.id, readResponses(params));
    else
      await this.change(task.id, () => this.ending({ status: 'cancelled', statusMessage: 'Cancelled by the client.' }));
    return {};
  }

  async list(cursor: unknown, call: Call, permits: (task: TaskRecord) => Promise<boolean>): Promise<Result> {
    const { store, limits } = this.#runtime;
    const { offset } = decodeCursor(cursor);
    const listedFor = listFor(call);
    const found = listedFor === undefined ? [] : await store.tasks.list(listedFor, offset, limits.pageSize + 1);
    const tasks: JsonObject[] = [];
    for (const task of found.slice(0, limits.pageSize)) {
      if (await permits(task)) tasks.push({ ...summarize(task, limits.taskPollMs), isError: task.result?.isError });
    }
    const more = found.length > limits.pageSize;
    return { tasks, nextCursor: more ? encodeCursor({ source: 0, offset: offset + limits.pageSize }) : undefined };
  }

  describe(task: TaskRecord): JsonObject {
    const { inputRequests, error } = task;
    const result = task.result && { resultType: 'complete', ...task.result };
    return { ...summarize(task, this.#runtime.limits.taskPollMs), ...defined({ inputRequests, result, error }) };
  }

  /** Changes a task that has not ended, and tells whoever watches it. */
  async change(id: string, change: Change): Promise<TaskRecord | undefined> {
    const task = await this.#runtime.store.tasks.update(id, (before) => {
      const changes = hasEnded(before.status) ? undefined : change(before);
      return changes && { ...changes, updatedAt: Date.now() };
    });
    if (task) {
      this.#hear(id, task.status);
      this.#runtime.tell('task', { id, status: task.status });
    }
    return task;
  }

  /** The changes that end a task: its clock starts, and what only a run needs is dropped. */
  ending(outcome: Partial<TaskRecord>): Partial<TaskRecord> {
    const expiresAt = Math.min(Date.now() + this.#runtime.limits.taskTtlMs, Number.MAX_SAFE_INTEGER);
    return { journal: undefined, inputRequests: undefined, inputResponses: undefined, expiresAt, ...outcome };
  }

  watch(id: string, watcher: Watcher): () => void {
    const watchers = this.#watchers.get(id) ?? new Set();
    this.#watchers.set(id, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(id);
    };
  }

  /** Resolves when the task changes, or when it is time to poll anyway. */
  async nextChange(id: string, signal: AbortSignal): Promise<void> {
    const changed = deferred<unknown>();
    const unwatch = this.watch(id, changed.resolve);
    await waitAtMost(this.#runtime.limits.taskPollMs, changed.promise, signal).finally(unwatch);
  }

  pinOf(id: string): Pin | undefined {
    return this.#pins.get(id);
  }

  unpinAll(): void {
    for (const id of this.#pins.keys()) this.#unpin(id);
  }

  #unpin(id: string): void {
    this.#pins.get(id)?.link.release();
    this.#pins.delete(id);
  }

  #hear(id: string, status: TaskStatus): void {
    for (const watcher of this.#watchers.get(id) ?? []) watcher(status);
    if (hasEnded(status)) this.#unpin(id);
  }

  async #answer(id: string, responses: Record<string, JsonObject>): Promise<void> {
    await this.change(id, ({ inputRequests = {}, inputResponses }) => {
      const answered = Object.entries(responses).filter(([key]) => Object.hasOwn(inputRequests, key));
      if (answered.length === 0) return undefined;
      const waiting = omit(inputRequests, Object.keys(responses)) as typeof inputRequests;
      const complete = Object.keys(waiting).length === 0;
      return {
        status: complete ? 'working' : 'input_required',
        inputRequests: complete ? undefined : waiting,
        inputResponses: { ...inputResponses, ...Object.fromEntries(answered) },
      };
    });
  }
}

/** A host's own identity object may carry more, such as the token. */
function storable({ subject, issuer, tenant, scopes, claims }: NonNullable<Call['auth']>): Call['auth'] {
  return { subject, issuer, tenant, scopes, claims };
}
