import { ErrorCode, McpError, type Refusal } from '../protocol/errors.js';
import { type Limits, overLimit } from '../protocol/limits.js';
import type { RevisionTraits } from '../protocol/revisions.js';

/** A way to exchange frames with one server. */
export interface Channel {
  readonly kind: 'stdio' | 'http' | 'sse' | 'memory';
  /** Sends a request. A channel that gives it a stream of its own returns the function that drops that stream. */
  request(id: number, frame: string, headers?: Record<string, string>): (() => void) | undefined;
  /** Sends a notification or a response. A promise says when it has arrived or been lost, and never rejects. */
  tell(frame: string): Promise<void> | void;
  /** The handshake has settled on a legacy revision. */
  agree?(traits: RevisionTraits): void;
  /** Resolves when a legacy server has a way to speak unasked. */
  listen?(): Promise<void>;
  close(): Promise<void>;
}

/** What a channel reports to. */
export interface Receiver {
  readonly limits: Limits;
  /** `during` is the request on whose own stream the frame came. */
  receive(text: string, during?: number): void;
  awaits(id: number): boolean;
  /** A request will get no answer. */
  fail(id: number, error: McpError): void;
  /** No new request can succeed. Unless `streamsLive`, neither can one that is waiting. */
  end(cause: Undelivered, streamsLive?: boolean): void;
}

export type OpenChannel = (receiver: Receiver) => Channel;

interface Circumstances {
  /** The HTTP status that refused the request. */
  status?: number;
  /** The server's own last words. They are for its operator, and not for a caller. */
  detail?: string;
  /** Nothing was reached, so speaking another revision would not help. */
  unreachable?: boolean;
}

/** The server did not run the request, so it is safe to send again. */
export class Undelivered extends McpError {
  readonly circumstances: Circumstances;

  constructor(message: string, circumstances: Circumstances = {}) {
    super(ErrorCode.Unavailable, message);
    this.circumstances = circumstances;
  }
}

/** The server may have run the request, so it must not be sent again. */
export class Unanswered extends McpError {
  readonly reason: string;

  constructor(reason: string) {
    super(ErrorCode.OutcomeUnknown, `${reason} The request got no answer, and may or may not have run.`);
    this.reason = reason;
  }
}

export function tooLarge(limits: Limits): Refusal {
  return overLimit(limits, 'messageBytes', 'The server sent a message that is too large', 200);
}
