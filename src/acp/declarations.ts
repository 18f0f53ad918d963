/**
 * Entries of `mcpServers`, spelled so that they fit both ACP versions. We never set `_meta`, but a type without it
 * makes TypeScript pass over the SDK's typed overload of `request('session/new', …)`.
 */
type Extensible<Fields> = Fields & { _meta?: Record<string, unknown> | null };

export type NativeDeclaration = Extensible<{ type: 'acp'; name: string; serverId: string }>;

export type LoopbackDeclaration<Type = 'http' | 'sse'> = Type extends string
  ? Extensible<{ type: Type; name: string; url: string; headers: Extensible<{ name: string; value: string }>[] }>
  : never;

export type Declaration = NativeDeclaration | LoopbackDeclaration;

/** Only v1 has SSE, and only an app from an `/unstable` entry point of the SDK knows the native transport. */
export type DeclarationFor<App> = App extends { connect(...args: never[]): infer Connection }
  ?
      | (Connection extends { initialized: unknown } ? LoopbackDeclaration<'http'> : LoopbackDeclaration)
      | (NativeDeclaration extends ServersOf<Connection> ? NativeDeclaration : never)
  : Declaration;

type ServersOf<Connection> = Connection extends {
  agent: { buildSession(...args: never[]): { withMcpServer(server: infer Declared): unknown } };
}
  ? Declared
  : never;
