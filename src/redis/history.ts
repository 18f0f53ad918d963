import { ignore } from '../protocol/awaitable.js';
import type { HistoryStore, StreamEvent, StreamPosition } from '../store/store.js';
import type { RedisBus } from './bus.js';
import type { Connection } from './connection.js';
import { encodeName, FORMAT } from './format.js';
import { inBatches, LEASE_MS, script } from './lua.js';
import { SESSION_SLACK_MS } from './sessions.js';

/** Roughly what keeping an event costs beyond its text, so that tiny events are bounded too. */
const EVENT_OVERHEAD = 256;
const READ_BYTES = 1024 * 1024;

/**
 * One hash holds a session's history: each stream's state as JSON under its name, and each event under "name seq".
 * A stream's address is "session name".
 */
const SHARED = `
local function load(address)
  local session, name = string.match(address, '(%S*) (%S*)')
  local key = root .. 'history:' .. session
  local json = call('HGET', key, name)
  return json and cjson.decode(json), key, name, session
end

local function save(stream, key, name) call('HSET', key, name, cjson.encode(stream)) end

local order, total = root .. 'events', root .. 'events-bytes'

local function keepCount()
  local expiry = now + limits.sessionIdleMs + ${2 * SESSION_SLACK_MS}
  call('PEXPIREAT', order, expiry)
  call('PEXPIREAT', total, expiry)
end

local function dropOldest()
  local address, seq, bytes = string.match(call('LPOP', order), '(%S* %S*) (%d+) (%d+)')
  local stream, key, name = load(address)
  if stream then
    call('HDEL', key, name .. ' ' .. seq)
    stream.first = seq + 1
    if stream.ended and stream.first > stream.seq then call('HDEL', key, name) else save(stream, key, name) end
  end
  return call('DECRBY', total, bytes)
end

local function append(address, frame, last)
  local stream, key, name = load(address)
  if not stream or stream.ended then return 0 end
  stream.seq = stream.seq + 1
  if last then stream.ended, stream.lease, stream.ifLost = true, nil, nil end
  call('HSET', key, name .. ' ' .. stream.seq, frame)
  save(stream, key, name)
  if stream.followed then publish('', 'nudge', address) end

  local bytes = #frame + ${EVENT_OVERHEAD}
  local count = call('RPUSH', order, address .. ' ' .. stream.seq .. ' ' .. bytes)
  local kept = call('INCRBY', total, bytes)
  -- The newest event stays even if it is too large, since its follower has yet to read it.
  while kept > limits.historyBytes and count > 1 do kept, count = dropOldest(), count - 1 end
  keepCount()
  return stream.seq
end
`;

const OPEN = script(`${SHARED}
local stream, key, name, session = load(ARGV[1])
local ttl = call('PTTL', root .. 'session:' .. session)
if not stream and ttl > 0 then
  stream = { v = ${FORMAT}, first = 1, seq = 0 }
  if ARGV[2] ~= '' then stream.ifLost, stream.lease = ARGV[2], now + ${LEASE_MS} end
  save(stream, key, name)
  call('PEXPIRE', key, ttl)
end
return { stream and stream.seq or 0, stream and stream.ended and 1 or 0 }`);

const POSITION = script(`${SHARED}
local stream = load(ARGV[1])
return stream and { stream.seq, stream.ended and 1 or 0 }`);

const APPEND = script(`${SHARED} return append(ARGV[1], ARGV[2], ARGV[3] == '1')`);

/** Returns the stream's position, then a seq and a frame for each event after the given one. */
const READ = script(`${SHARED}
local stream, key, name = load(ARGV[1])
if not stream then return false end
if not stream.followed then
  stream.followed = true
  save(stream, key, name)
end
if ARGV[3] == '1' and stream.lease and stream.lease < now then
  append(ARGV[1], stream.ifLost, true)
  stream = load(ARGV[1])
end
local read, bytes = { stream.seq, stream.ended and 1 or 0, {} }, 0
for seq = math.max(ARGV[2] + 1, stream.first), stream.seq do
  local frame = call('HGET', key, name .. ' ' .. seq) or ''
  table.insert(read[3], { seq, frame })
  bytes = bytes + #frame + ${EVENT_OVERHEAD}
  if bytes > ${READ_BYTES} then break end
end
return read`);

const RENEW = script(`${SHARED}
for _, address in ipairs(ARGV) do
  local stream, key, name = load(address)
  if stream and stream.lease then
    stream.lease = now + ${LEASE_MS}
    save(stream, key, name)
  end
end`);

/** Takes addresses, each with the last seq read from it. Returns those that are worth reading again. */
const BEHIND = script(`${SHARED}
local behind = {}
for at = 1, #ARGV, 2 do
  local stream = load(ARGV[at])
  if stream and (stream.seq > tonumber(ARGV[at + 1]) or not stream.followed or (stream.lease or now) < now) then
    table.insert(behind, ARGV[at])
  end
end
return behind`);

const KEEP_COUNT = script(`${SHARED} keepCount()`);

type Position = [seq: number, ended: number];

interface Follower {
  address: string;
  seq: number;
  listener: (event: StreamEvent) => void;
  /** How many reasons to read have come since reading began. */
  wanted: number;
}

function addressOf(session: string, stream: string): string {
  return `${encodeName(session)} ${encodeName(stream)}`;
}

export class RedisHistory implements HistoryStore {
  readonly #connection: Connection;
  readonly #bus: RedisBus;
  readonly #followers = new Set<Follower>();
  /** The streams that would be lost with this replica. */
  readonly #writing = new Set<string>();

  constructor(connection: Connection, bus: RedisBus) {
    this.#connection = connection;
    this.#bus = bus;
  }

  async open(session: string, stream: string, ifLost = ''): Promise<StreamPosition> {
    const address = addressOf(session, stream);
    if (ifLost) this.#writing.add(address);
    const [seq, ended] = await this.#connection.run<Position>(OPEN, address, ifLost);
    return { seq, ended: ended === 1 };
  }

  async position(session: string, stream: string): Promise<StreamPosition | undefined> {
    const found = await this.#connection.run<Position | null>(POSITION, addressOf(session, stream));
    return found ? { seq: found[0], ended: found[1] === 1 } : undefined;
  }

  async append(session: string, stream: string, frame: string, last: boolean): Promise<number> {
    const address = addressOf(session, stream);
    const append = (): Promise<number> => this.#connection.run(APPEND, address, frame, Number(last));
    if (!last) return append();
    this.#writing.delete(address);
    return append().catch((error: unknown) => {
      // Whoever resumes the stream waits for its end.
      void this.#connection.insist(append);
      throw error;
    });
  }

  follow(session: string, stream: string, seq: number, listener: (event: StreamEvent) => void): () => void {
    const follower: Follower = { address: addressOf(session, stream), seq, listener, wanted: 0 };
    const stopNudges = this.#bus.onNudge(follower.address, () => this.#feed(follower));
    this.#followers.add(follower);
    this.#feed(follower);
    return () => {
      this.#followers.delete(follower);
      stopNudges();
    };
  }

  async beat(): Promise<void> {
    for (const addresses of inBatches(this.#writing)) await this.#connection.run(RENEW, ...addresses);
    for (const followers of inBatches(this.#followers)) {
      const positions = followers.flatMap(({ address, seq }) => [address, seq]);
      const behind = new Set(await this.#connection.run<string[]>(BEHIND, ...positions));
      for (const follower of followers) if (behind.has(follower.address)) this.#feed(follower);
    }
  }

  /** A session in use keeps its events however old they are, so their count must not expire first. */
  async keepCount(): Promise<void> {
    await this.#connection.run(KEEP_COUNT);
  }

  /** One read at a time keeps the order. After a failure, the next beat finds the follower behind. */
  #feed(follower: Follower): void {
    if (follower.wanted++ === 0) this.#readAll(follower).catch(ignore);
  }

  async #readAll(follower: Follower): Promise<void> {
    const connection = this.#connection;
    try {
      for (let more = true; more && this.#followers.has(follower); ) {
        const { address, wanted } = follower;
        const judgeLease = Number(!connection.recovering && !this.#writing.has(address));
        const read = await connection.run<[...Position, [number, string][]] | null>(
          READ,
          address,
          follower.seq,
          judgeLease,
        );
        const [newest, ended, events] = read ?? [0, 0, []];
        for (const [seq, frame] of events) {
          follower.seq = seq;
          if (this.#followers.has(follower)) follower.listener({ seq, frame, last: ended === 1 && seq === newest });
        }
        if (events.length === 0) follower.seq = Math.max(follower.seq, newest);
        more = follower.seq < newest || follower.wanted > wanted;
      }
    } finally {
      follower.wanted = 0;
    }
  }
}
