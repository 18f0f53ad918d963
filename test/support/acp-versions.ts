/** An agent's answer to `initialize`, which names the MCP transports it takes. */
export function introduce(version, takes) {
  const mcp = Object.fromEntries(takes.map((transport) => [transport, version === 1 ? true : {}]));
  return version === 1
    ? { protocolVersion: 1, agentCapabilities: { mcpCapabilities: mcp } }
    : { protocolVersion: 2, info: { name: 'agent', version: '1.0.0' }, capabilities: { session: { mcp } } };
}
