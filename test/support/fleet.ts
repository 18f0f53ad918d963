import { vi } from 'vitest';

/** Retries `check` until it stops throwing. */
export function eventually(check, timeout = 20_000) {
  return vi.waitFor(check, { timeout, interval: 25 });
}

export function sessionRecord(id, owner = '') {
  return { id, owner, transport: 'http', revision: '2025-11-25', capabilities: {}, initializeId: 0 };
}

export function taskRecord(id, changes = {}) {
  const call = { params: { name: 'job' }, requestId: 1, revision: '2026-07-28', capabilities: {} };
  return { id, owner: '', status: 'working', createdAt: 1, updatedAt: 1, attempt: 0, call, ...changes };
}
