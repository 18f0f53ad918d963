import { describe, expect, test } from 'vitest';
import { MODERN } from '../support/clients.js';
import { hasSchemas, schemaProblems } from '../support/schemas.js';

const answer = (result) => ({ jsonrpc: '2.0', id: 1, result });
const ask = (method, params) => ({ jsonrpc: '2.0', id: 1, method, params });
const tool = (more) => answer({ tools: [{ name: 'a', inputSchema: { type: 'object' }, ...more }] });
const form = (field) =>
  ask('elicitation/create', { message: '?', requestedSchema: { type: 'object', properties: { field } } });
const sound = answer({ content: [{ type: 'audio', data: 'AQID', mimeType: 'audio/wav' }] });
const link = answer({ content: [{ type: 'resource_link', uri: 'a://b', name: 'b' }] });

describe.skipIf(!hasSchemas)('the check of frames against their schema', () => {
  test.each([
    ['audio', sound, 'tools/call', '2025-03-26', '2024-11-05'],
    ['a resource link', link, 'tools/call', '2025-06-18', '2025-03-26'],
    ['structured content', answer({ content: [], structuredContent: {} }), 'tools/call', '2025-06-18', '2025-03-26'],
    [
      'a list as structured content',
      answer({ resultType: 'complete', content: [], structuredContent: [] }),
      'tools/call',
      MODERN,
      '2025-11-25',
    ],
    ['a result with no resultType', answer({ content: [] }), 'tools/call', '2025-11-25', MODERN],
    ['icons', tool({ icons: [] }), 'tools/list', '2025-11-25', '2025-06-18'],
    ['a form', form({ type: 'string' }), undefined, '2025-06-18', '2025-03-26'],
    [
      'multiple choice',
      form({ type: 'array', items: { type: 'string', enum: ['a'] } }),
      undefined,
      '2025-11-25',
      '2025-06-18',
    ],
    ['a request from the server', ask('roots/list', {}), undefined, '2025-11-25', MODERN],
  ])('takes %s only in a revision that has it', (_, frame, asked, has, lacks) => {
    expect(schemaProblems(has, frame, asked)).toEqual([]);
    expect(schemaProblems(lacks, frame, asked)).not.toEqual([]);
  });

  test.each([
    ['the result of another method', tool(), 'tools/call'],
    ['progress with no token', { jsonrpc: '2.0', method: 'notifications/progress', params: { progress: 1 } }],
    ['an error with no message', { jsonrpc: '2.0', id: 1, error: { code: 1 } }],
    ['an answer to nothing', answer({})],
  ])('refuses %s', (_, frame, asked = undefined) => {
    expect(schemaProblems('2025-11-25', frame, asked)).not.toEqual([]);
  });
});
