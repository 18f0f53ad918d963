/** The rule for when tasks hold too much, which is the same in every store. */
import type { Refusal } from '../protocol/errors.js';
import { type Limits, overLimit } from '../protocol/limits.js';
import type { TaskRecord } from './store.js';

/** Stands for the small fields, so that counting a run or setting a status is never what goes past the limit. */
const OVERHEAD = 512;

export interface Room {
  bytes: number;
  /** How much of its growth must fit under `taskBytes`. */
  needs: 'all' | 'some' | 'none';
}

/** A task can always be failed or cancelled. Its result was costly, so that is kept if there is any room at all. */
export function roomFor(task: TaskRecord, before: TaskRecord | undefined): Room {
  const { call, journal = '', inputRequests, inputResponses, result, error, status } = task;
  const bytes = OVERHEAD + journal.length + JSON.stringify([call, inputRequests, inputResponses, result, error]).length;
  if (status === 'failed' || status === 'cancelled') return { bytes, needs: 'none' };
  return { bytes, needs: before && status === 'completed' ? 'some' : 'all' };
}

export function noRoom(limits: Limits, limit: 'tasks' | 'taskBytes'): Refusal {
  return overLimit(limits, limit, limit === 'tasks' ? 'There are too many tasks' : 'Tasks hold too much data');
}
