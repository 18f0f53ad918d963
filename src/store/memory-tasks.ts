import { type Limits, overLimit } from '../protocol/limits.js';
import type { Logger } from '../protocol/logger.js';
import { hasEnded } from '../protocol/types.js';
import { AgingMap } from './aging-map.js';
import type { TaskRecord, TaskStore, TaskWorker } from './store.js';

export class MemoryTasks implements TaskStore {
  readonly #limits: Limits;
  readonly #logger: Logger;
  /** As JSON text, so that a task behaves here as it does in a shared store. */
  readonly #tasks = new Map<string, string>();
  readonly #lists = new Map<string, Set<string>>();
  /** Ended tasks, with the time at which each goes. */
  readonly #expiring = new AgingMap<number>();
  readonly #runs = new Set<AbortController>();
  #worker: TaskWorker | undefined;
  #bytes = 0;

  constructor(limits: Limits, logger: Logger) {
    this.#limits = limits;
    this.#logger = logger;
  }

  start(worker: TaskWorker): void {
    this.#worker = worker;
    for (const id of this.#tasks.keys()) if (this.get(id)?.status === 'working') this.#queue(id);
  }

  stop(): void {
    this.#worker = undefined;
    for (const run of this.#runs) run.abort();
  }

  create(task: TaskRecord): void {
    this.#expire();
    if (this.#tasks.size >= this.#limits.tasks) throw overLimit(this.#limits, 'tasks', 'There are too many tasks');
    this.#write(task, undefined);
    if (task.listedFor === undefined) return;
    this.#lists.set(task.listedFor, (this.#lists.get(task.listedFor) ?? new Set<string>()).add(task.id));
  }

  get(id: string): TaskRecord | undefined {
    this.#expire();
    const json = this.#tasks.get(id);
    return json === undefined ? undefined : JSON.parse(json);
  }

  update(id: string, change: (task: TaskRecord) => Partial<TaskRecord> | undefined): TaskRecord | undefined {
    const before = this.get(id);
    const changes = before && change(before);
    if (!before || !changes) return undefined;
    const task = { ...before, ...changes };
    this.#write(task, before);
    return task;
  }

  list(listedFor: string, offset: number, count: number): TaskRecord[] {
    this.#expire();
    const ids = [...(this.#lists.get(listedFor) ?? [])].slice(offset, offset + count);
    return ids.flatMap((id) => this.get(id) ?? []);
  }

  #write(task: TaskRecord, before: TaskRecord | undefined): void {
    const json = JSON.stringify(task);
    const growth = json.length - (this.#tasks.get(task.id)?.length ?? 0);
    const ends = before !== undefined && hasEnded(task.status);
    if (growth > 0 && !ends && this.#bytes + growth > this.#limits.taskBytes) {
      throw overLimit(this.#limits, 'taskBytes', 'Tasks hold too much data');
    }
    this.#bytes += growth;
    this.#tasks.set(task.id, json);
    if (task.expiresAt !== undefined) this.#expiring.set(task.id, task.expiresAt);
    if (task.status === 'working' && before?.status !== 'working') this.#queue(task.id);
  }

  /** The run starts in a later turn, so that the task's creation is answered first. */
  #queue(id: string): void {
    setTimeout(() => {
      if (!this.#worker) return;
      const run = new AbortController();
      this.#runs.add(run);
      this.#worker(id, run.signal)
        .catch((err: unknown) => this.#logger.error({ err }, 'A task could not be run'))
        .finally(() => this.#runs.delete(run));
    });
  }

  #expire(): void {
    for (let due = this.#expiring.oldest; due && due.value <= Date.now(); due = this.#expiring.oldest) {
      const json = this.#tasks.get(due.key) ?? '{}';
      const { listedFor = '' } = JSON.parse(json) as TaskRecord;
      const list = this.#lists.get(listedFor);
      list?.delete(due.key);
      if (list?.size === 0) this.#lists.delete(listedFor);
      this.#bytes -= json.length;
      this.#tasks.delete(due.key);
      this.#expiring.delete(due.key);
    }
  }
}
