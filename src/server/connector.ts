import { type Awaitable, ignore } from '../protocol/awaitable.js';
import type { Dispatcher } from '../protocol/dispatcher.js';
import { DefinitionError } from '../protocol/errors.js';
import type { Running, Transport } from '../protocol/transport.js';
import { Runtime, type RuntimeOptions } from './runtime.js';
import { Server } from './server.js';
import { bindService, type Link, Service, type Setting } from './service.js';

/** The kinds of connection, by name. Importing `dragoman-mcp/acp` fills in what an ACP one carries. */
export interface ConnectionKinds {
  standalone: { kind: 'standalone' };
  acp: AcpConnection;
}

export interface AcpConnection {
  kind: 'acp';
}

export type ConnectionContext = ConnectionKinds[keyof ConnectionKinds];

export interface ConnectorOptions extends Omit<RuntimeOptions, 'version'> {
  version?: string;
  /** Makes what answers one connection. It is closed once its calls and tasks have ended. */
  connect(cx: ConnectionContext): Awaitable<Dispatcher>;
  /** Runs for as long as each serving or attachment does. If it fails, that ends. */
  run?(cx: ConnectionContext & { signal: AbortSignal }): Awaitable<void>;
  onClose?(): Awaitable<void>;
}

/** Makes a fresh server for each connection, and itself owns what outlives one: the store and the secret. */
export class Connector {
  readonly name: string;
  readonly #options: ConnectorOptions;
  readonly #service: Service;
  readonly #disposals = new Set<Promise<void>>();

  constructor(options: ConnectorOptions) {
    const { connect, run, onClose, version = '0.0.0' } = options;
    if (typeof connect !== 'function')
      throw new DefinitionError('INVALID_OPTION', 'A connector needs a connect() function.');
    this.name = options.name;
    this.#options = options;
    this.#service = new Service(new Runtime({ ...options, version }), {
      link: (setting) => this.#link(setting),
      run: run && ((setting, signal) => run({ ...(setting as ConnectionContext), signal })),
      close: () => Promise.all(this.#disposals).then(ignore),
      onClose,
    });
    bindService(this, this.#service);
  }

  /** Resolves once the transport is listening. */
  serve<Started extends Running>(transport: Transport<Service, Started>): Promise<Started> {
    return transport.start(this.#service);
  }

  #link(setting: Setting): Link {
    let holds = 1;
    let component: Promise<Dispatcher> | undefined;
    return {
      exclusive: true,
      // Requests wait here while the component is being made; the limit on requests in flight bounds them.
      dispatch: (request, ctx) => {
        component ??= this.#connect(setting);
        return component.then((made) => made.dispatch(request, ctx));
      },
      hold: () => void holds++,
      release: () => {
        if (--holds === 0 && component) this.#dispose(component);
      },
    };
  }

  async #connect(setting: Setting): Promise<Dispatcher> {
    const made = await this.#options.connect(setting as ConnectionContext);
    const { info, logger } = this.#service.runtime;
    const component = made instanceof Server ? made : new Server({ ...info, logger, dispatcher: made ?? {} });
    component.open();
    return component;
  }

  #dispose(component: Promise<Dispatcher>): void {
    const disposal = component.then((made) => made.close?.(), ignore).then(() => void this.#disposals.delete(disposal));
    this.#disposals.add(disposal);
  }
}

export function connector(options: ConnectorOptions): Connector {
  return new Connector(options);
}
