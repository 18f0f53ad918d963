import { readFileSync } from 'node:fs';
import { bearer } from 'dragoman-mcp/auth';
import { describe, expect, onTestFinished, test, vi } from 'vitest';

import { accept, answering, byHand, newServer, textOf } from '../support/authoring.js';

const REFUND = { name: 'refund', arguments: { id: 7, why: 'broken' } };
const yes = () => accept({ ok: true });
const auth = bearer((token) => ({ subject: token }));

function shop(options, quote = () => 'a private quote') {
  const refund = async (_, ctx) => {
    const total = await ctx.step('quote', quote);
    const signed = await ctx.elicit(
      'Signed?',
      { type: 'object', properties: { ok: { type: 'boolean' } } },
      { key: 'signed' },
    );
    const sure = await ctx.elicit(
      'Sure?',
      { type: 'object', properties: { ok: { type: 'boolean' } } },
      { key: 'sure' },
    );
    return `${total}, ${signed.action}, ${sure.action}`;
  };
  return newServer(options).tool('refund', refund).tool('other', refund).prompt('refund', refund);
}

describe('requestState', () => {
  test('can be neither read nor changed', async () => {
    const send = await byHand(shop());
    const round = await send('tools/call', REFUND);
    const state = round.requestState;
    expect(state).toMatch(/^ds1\.[\w-]+$/);
    expect(Buffer.from(state.slice(4), 'base64url').toString('latin1')).not.toContain('quote');
    const flip = (at) => `${state.slice(0, at)}${state[at] === 'A' ? 'B' : 'A'}${state.slice(at + 1)}`;
    const changed = [...[0, 4, 40, state.length - 1].map(flip), state.slice(0, -4), `${state}=`, 'ds1.', '', 5, {}];
    for (const requestState of changed) {
      expect((await send('tools/call', { ...answering(REFUND, round, yes), requestState })).error.code).toBe(-32602);
    }
    expect(Object.keys((await send('tools/call', answering(REFUND, round, yes))).inputRequests)).toEqual(['sure']);
  });

  test('opens only for its caller, method, target and arguments', async () => {
    const send = await byHand(shop(), { auth });
    const as = (user) => ({ headers: { authorization: `Bearer ${user}` } });
    const retry = answering(REFUND, await send('tools/call', REFUND, as('ada')), yes);
    const neverExisted = await send('tools/call', { ...retry, requestState: 'ds1.AAAA' }, as('ada'));
    expect(neverExisted.error.code).toBe(-32602);
    expect(await send('tools/call', retry, as('bob'))).toEqual(neverExisted);
    expect(await send('prompts/get', retry, as('ada'))).toEqual(neverExisted);
    expect(await send('tools/call', { ...retry, name: 'other' }, as('ada'))).toEqual(neverExisted);
    expect(await send('tools/call', { ...retry, arguments: { id: 8, why: 'broken' } }, as('ada'))).toEqual(
      neverExisted,
    );
    const reordered = { ...retry, arguments: { why: 'broken', id: 7 } };
    expect((await send('tools/call', reordered, as('ada'))).resultType).toBe('input_required');
  });

  test('expires after 30 minutes', async () => {
    const send = await byHand(shop());
    const [first, second] = [await send('tools/call', REFUND), await send('tools/call', REFUND)];
    const start = Date.now();
    const now = vi.spyOn(Date, 'now').mockReturnValue(start + 29 * 60_000);
    onTestFinished(() => now.mockRestore());
    expect((await send('tools/call', answering(REFUND, first, yes))).resultType).toBe('input_required');
    now.mockReturnValue(start + 30 * 60_000);
    expect((await send('tools/call', answering(REFUND, second, yes))).error.message).toMatch(/expired.*questionMs/);
  });

  test('is sealed with the first secret and opened with any', async () => {
    const [old, both, fresh, none] = await Promise.all(
      ['old', ['new', 'old'], 'new', undefined].map((secret) => byHand(shop({ secret }))),
    );
    const first = answering(REFUND, await old('tools/call', REFUND), yes);
    for (const send of [fresh, none]) expect((await send('tools/call', first)).error.code).toBe(-32602);
    const second = answering(REFUND, await both('tools/call', first), yes);
    expect((await old('tools/call', second)).error.code).toBe(-32602);
    expect(textOf(await fresh('tools/call', second))).toBe('a private quote, accept, accept');
  });

  test('needs a secret with sessions: false, and only when there is something to seal', async () => {
    const send = await byHand(
      shop().tool('plain', (_, ctx) => ctx.step('s', () => 'fine')),
      { sessions: false },
    );
    expect(textOf(await send('tools/call', { name: 'plain' }))).toBe('fine');
    expect((await send('tools/call', REFUND)).error.message).toContain('`secret` in createServer()');
    const withSecret = await byHand(shop({ secret: 'set' }), { sessions: false });
    expect((await withSecret('tools/call', REFUND)).resultType).toBe('input_required');
  });

  // During a rolling upgrade, the next version gets the states that this one sealed.
  test('sealed by version 0.1.0 still opens, with its step and its answer', async () => {
    const requestState = readFileSync(new URL('request-state-0.1.0.txt', import.meta.url), 'utf8').trim();
    const send = await byHand(shop({ secret: 'a secret for this test alone' }, () => 'a new quote'));
    const done = await send('tools/call', { ...REFUND, requestState, inputResponses: { sure: yes() } });
    expect(textOf(done)).toBe('a private quote, decline, accept');
  });
});
