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

let storage: Storage | undefined;

export function runInStep<T>(scope: StepScope, work: () => T): T {
  // Asked for at run time, since an import would keep the package from loading where there is no such module.
  const hooks = globalThis.process?.getBuiltinModule?.('node:async_hooks');
  storage ??= hooks && new hooks.AsyncLocalStorage<StepScope>();
  return storage ? storage.run(scope, work) : work();
}

/** The key of the step of `journal` that the caller is inside. */
export function currentStep(journal: object): string | undefined {
  const scope = storage?.getStore();
  return scope?.journal === journal && scope.running ? scope.key : undefined;
}
