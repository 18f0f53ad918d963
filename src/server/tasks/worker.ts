/** One run of a task: the stored call goes through the middleware again, with its journal. */
import { ignore } from '../../protocol/awaitable.js';
import { ErrorCode, McpError } from '../../protocol/errors.js';
import { isObject } from '../../protocol/json.js';
import { traitsOf } from '../../protocol/revisions.js';
import { hasEnded, type Question } from '../../protocol/types.js';
import type { TaskRecord } from '../../store/store.js';
import { Call } from '../calls/call.js';
import { Journal } from '../calls/journal.js';
import type { Peer } from '../calls/peer.js';
import { runWithAnswers } from '../calls/rounds.js';
import type { Service } from '../service.js';

type Changes = Partial<TaskRecord>;

const LONGEST_STATUS = 1000;

export async function runTask(service: Service, id: string, stop: AbortSignal): Promise<void> {
  const { tasks } = service.runtime;
  const task = await tasks.change(id, ({ status, attempt }) =>
    status === 'working' ? { attempt: attempt + 1 } : undefined,
  );
  if (task) await new Run(service, task).complete(stop);
}

class Run {
  readonly #task: TaskRecord;
  readonly #call: Call;
  /** The task was cancelled, was taken over, or could not be written: nothing that this run comes to counts. */
  #abandoned = false;
  #storeFailure: unknown;
  #writes: Promise<unknown> = Promise.resolve();
  #unwrittenStatus: string | undefined;

  constructor(service: Service, task: TaskRecord) {
    const { params, requestId, revision, capabilities, client, auth } = task.call;
    const pin = service.runtime.tasks.pinOf(task.id);
    const peer: Peer = {
      requestId,
      capabilities,
      traits: traitsOf(revision),
      info: client,
      origin: { auth, caller: task.owner, headers: undefined, locals: pin?.locals, stateless: false },
      meta: isObject(params._meta) ? params._meta : {},
      sessionId: undefined,
      progressToken: undefined,
      logLevel: undefined,
      canAsk: true,
      canNotify: false,
      listens: false,
      takesTask: false,
      demandsTask: false,
      notify: () => false,
      task: { report: (message) => this.#report(message), save: (journal) => this.#write(() => ({ journal })) },
    };
    pin?.link.hold();
    this.#task = task;
    this.#call = new Call(service.runtime, pin?.link ?? service.link(), peer, { method: 'tools/call', params });
  }

  async complete(stop: AbortSignal): Promise<void> {
    const call = this.#call;
    const unwatch = call.runtime.tasks.watch(this.#task.id, (status) => {
      if (status === 'cancelled') this.#abandon('The task was cancelled.');
    });
    const onStop = (): void => this.#abandon('This process is giving the task up.');
    if (stop.aborted) onStop();
    stop.addEventListener('abort', onStop);
    try {
      const outcome = await this.#run();
      if (!this.#abandoned) await this.#write(() => outcome).catch((error) => this.#failIfTooLarge(error));
      // A step that is still running gets recorded before another run may start.
      await call.journal?.idle();
      if (this.#storeFailure) throw this.#storeFailure;
    } finally {
      unwatch();
      stop.removeEventListener('abort', onStop);
      call.link.release();
    }
  }

  async #run(): Promise<Changes> {
    const call = this.#call;
    const { journal, inputResponses = {} } = this.#task;
    try {
      if (call.aborted) throw call.abortReason;
      call.journal = new Journal(call, journal === undefined ? undefined : JSON.parse(journal));
      const result = await runWithAnswers(call, inputResponses);
      if (result.resultType === 'input_required') {
        const inputRequests = result.inputRequests as Record<string, Question>;
        return {
          status: 'input_required',
          inputRequests,
          inputResponses: undefined,
          journal: call.journal.serialize(),
        };
      }
      const stored = JSON.parse(JSON.stringify(result));
      const completed = { result: stored, wrapsOutput: call.wrapsOutput, statusMessage: undefined };
      return call.runtime.tasks.ending({ status: 'completed', ...completed });
    } catch (error) {
      return this.#failure(error);
    }
  }

  #failure(thrown: unknown): Changes {
    const error = this.#call.toError(thrown).toJSON();
    return this.#call.runtime.tasks.ending({ status: 'failed', error, statusMessage: error.message });
  }

  async #failIfTooLarge(error: unknown): Promise<void> {
    if (isOverLimit(error)) await this.#write(() => this.#failure(error));
  }

  /** However fast progress comes, at most one write of it is waiting. */
  #report(message: string): void {
    const waiting = this.#unwrittenStatus !== undefined;
    this.#unwrittenStatus = message.slice(0, LONGEST_STATUS);
    if (waiting) return;
    this.#write(() => {
      const statusMessage = this.#unwrittenStatus;
      this.#unwrittenStatus = undefined;
      return { statusMessage };
    }).catch(ignore);
  }

  /** Writes in order, and only while this run is the task's latest. */
  #write(changesNow: () => Changes): Promise<void> {
    const { id, attempt } = this.#task;
    const written = this.#writes.then(async () => {
      const changes = changesNow();
      try {
        const mine = (task: TaskRecord): boolean => task.attempt === attempt && task.status === 'working';
        const task = await this.#call.runtime.tasks.change(id, (task) => (mine(task) ? changes : undefined));
        if (!task) this.#abandon('The task has ended, or another run has taken it over.');
        else if (hasEnded(task.status)) this.#storeFailure = undefined;
      } catch (error) {
        if (!isOverLimit(error)) {
          this.#storeFailure = error;
          this.#abandon('The task could not be stored.');
        }
        throw error;
      }
    });
    this.#writes = written.catch(ignore);
    return written;
  }

  #abandon(why: string): void {
    this.#abandoned = true;
    this.#call.abort(new DOMException(why, 'AbortError'));
  }
}

function isOverLimit(error: unknown): boolean {
  return error instanceof McpError && error.code === ErrorCode.LimitExceeded;
}
