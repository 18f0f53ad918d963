import { createServer } from 'dragoman-mcp';
import { connectOfficial, listen, MODERN, quiet } from './clients.js';

export const LEGACY = '2025-11-25';
export const ERAS = [LEGACY, MODERN];

export const newServer = (options = {}) => createServer({ name: 'shop', version: '1.0.0', logger: quiet, ...options });

/** A logger that keeps its warnings and errors. */
export function recordingLogger() {
  const lines = [];
  const keep = (fields, message) => lines.push({ ...fields, message });
  return { ...quiet, warn: keep, error: keep, lines };
}

/** Serves `server` and connects the official client to it. */
export async function open(server, revision, options) {
  return connectOfficial((await listen(server)).url, revision, options);
}

export const textOf = (result) => result.content.map((block) => block.text).join('\n');
export const accept = (content) => ({ action: 'accept', content });

const ANY_QUESTION = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };

/** Sends modern requests one by one, so that a test sees each round. It resolves to the result, or to `{ error }`. */
export async function byHand(server, options) {
  const { url } = await listen(server, options);
  let id = 0;
  return async (method, params = {}, { headers, capabilities = ANY_QUESTION, meta } = {}) => {
    const name = params.name ?? params.uri;
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': MODERN,
      'io.modelcontextprotocol/clientCapabilities': capabilities,
      ...meta,
    };
    const response = await fetch(url, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        accept: 'application/json',
        'mcp-protocol-version': MODERN,
        'mcp-method': method,
        ...(name && { 'mcp-name': name }),
        ...headers,
      },
      body: JSON.stringify({ jsonrpc: '2.0', id: ++id, method, params: { ...params, _meta } }),
    });
    const { result, error } = await response.json();
    return result ?? { error };
  };
}

/** The parameters of the next round: `answer` is given each question's own. */
export function answering(params, round, answer) {
  const answers = Object.entries(round.inputRequests ?? {}).map(([key, question]) => [key, answer(question.params)]);
  return { ...params, requestState: round.requestState, inputResponses: Object.fromEntries(answers) };
}
