/** For an agent that does not take MCP over ACP: HTTP on a free loopback port, behind a token that only it is given. */
import { randomBytes, timingSafeEqual } from 'node:crypto';
import type { Identity } from '../protocol/identity.js';
import type { Authenticator } from '../transports/http/options.js';
import { http } from '../transports/node-http.js';
import type { AttachedService } from './attached-service.js';
import type { LoopbackDeclaration } from './declarations.js';

const SSE_PATH = '/sse';

function onlyToken(token: string, identity: Identity): Authenticator {
  const expected = Buffer.from(token);
  return {
    verify(sent) {
      const given = Buffer.from(sent);
      return given.length === expected.length && timingSafeEqual(given, expected) ? { identity } : undefined;
    },
  };
}

export async function serveLoopback(
  service: AttachedService,
  name: string,
  identity: Identity,
  type: 'http' | 'sse',
): Promise<{ declaration: LoopbackDeclaration; close(): Promise<void> }> {
  const token = randomBytes(32).toString('base64url');
  const { url, close } = await http({
    host: '127.0.0.1',
    port: 0,
    legacySse: { stream: SSE_PATH },
    auth: onlyToken(token, identity),
    // The process is the editor's, and so is the decision of what a signal means.
    signals: false,
  }).start(service);
  const headers = [{ name: 'Authorization', value: `Bearer ${token}` }];
  return { declaration: { type, name, url: type === 'sse' ? new URL(SSE_PATH, url).href : url, headers }, close };
}
