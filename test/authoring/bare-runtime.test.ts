import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { byHand, newServer, textOf } from '../support/authoring.js';

// In a file of its own, since a process looks for AsyncLocalStorage only once.
test('a question in a step fails clearly on a runtime with no AsyncLocalStorage', async () => {
  const lookUp = vi.spyOn(process, 'getBuiltinModule');
  const send = await byHand(
    newServer().tool('t', (_, ctx) => {
      lookUp.mockReturnValueOnce(undefined);
      return ctx.step('s', () => ctx.elicit('Sure?', z.object({})));
    }),
  );
  expect(textOf(await send('tools/call', { name: 't' }))).toMatch(/A step cannot ask a question/);
  expect(lookUp).toHaveBeenLastCalledWith('node:async_hooks');
});
