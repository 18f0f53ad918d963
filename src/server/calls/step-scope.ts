/** Knows which step, if any, the running code was started from, across awaits. */
export interface StepScope {
  journal: object;
  key: string;
  running: boolean;
}

interface Storage {
  run<T>(scope: StepScope, work: () => T): T;
  getStore(): StepScope | undefined;
}

/** Where the runtime has nothing better, a step is followed as far as its first await. */
class SynchronousStorage implements Storage {
  #scope: StepScope | undefined;

  run<T>(scope: StepScope, work: () => T): T {
    const outer = this.#scope;
    this.#scope = scope;
    try {
      return work();
    } finally {
      this.#scope = outer;
    }
  }

  getStore(): StepScope | undefined {
    return this.#scope;
  }
}

let storage: Storage | undefined;

function createStorage(): Storage {
  // Asked for at run time, since an import would keep the package from loading where there is no such module.
  const host = globalThis.process?.getBuiltinModule?.('node:async_hooks') ?? globalThis;
  const { AsyncLocalStorage = SynchronousStorage } = host as { AsyncLocalStorage?: new () => Storage };
  return new AsyncLocalStorage();
}

export function runInStep<T>(scope: StepScope, work: () => T): T {
  storage ??= createStorage();
  return storage.run(scope, work);
}

/** The key of the step of `journal` that the caller is inside. */
export function currentStep(journal: object): string | undefined {
  const scope = storage?.getStore();
  return scope?.journal === journal && scope.running ? scope.key : undefined;
}
