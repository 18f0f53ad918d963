import type { Remote } from '../client/remote.js';

const SEVERAL = Symbol('several');

/** One child or session of an upstream, from its start to its end. */
export class Lane {
  readonly id: string = crypto.randomUUID();
  readonly connected: Promise<Remote>;
  remote: Remote | undefined;
  /** The client that has it to itself. */
  owner: unknown;
  /** It has been told its owner's roots, which a server keeps. */
  knowsRoots = false;
  hasTasks = false;
  /** Calls and subscriptions that are using it. */
  uses = 0;
  lastUsedAt: number = Date.now();
  readonly #givingUp = new AbortController();
  #user: unknown;

  constructor(owner: unknown, connect: (lane: Lane, signal: AbortSignal) => Promise<Remote>) {
    this.owner = owner;
    this.connected = connect(this, this.#givingUp.signal).then((remote) => {
      this.remote = remote;
      return remote;
    });
  }

  get isUp(): boolean {
    return this.remote !== undefined && this.remote.rpc.cause === undefined;
  }

  enter(user?: unknown): void {
    this.uses++;
    if (user !== undefined && user !== this.#user) this.#user = this.#user === undefined ? user : SEVERAL;
  }

  /** Nobody else has ever made a call here, so whatever the server says is not about anybody else. */
  servedOnly(owner: unknown): boolean {
    return this.#user === owner;
  }

  async close(): Promise<void> {
    this.#givingUp.abort();
    const remote = await this.connected.catch(() => undefined);
    await remote?.rpc.close();
  }
}
