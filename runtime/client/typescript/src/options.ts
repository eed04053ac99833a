import type { WindlassError } from './error.js';

/** The values that top-level fields of an action's data must have. An action with `decode_error` matches any. */
type FieldValues = Readonly<Record<string, string | number | boolean | null>>;

/** An event matches if it has every given field. Fork events bypass the filters. */
export type Filter =
  | { kind: 'action'; account?: string; name?: string; receiver?: string; data?: FieldValues }
  | { kind: 'delta'; code?: string; scope?: string; table?: string }
  | { kind: 'native-delta'; table?: string }
  | { kind: 'block' | 'fork' };

/** Returns the cursor that the application has stored, or null or undefined if it has none. */
export type CursorLoader = () => string | null | undefined | PromiseLike<string | null | undefined>;

export interface Reconnection {
  /** Why the connection ended. */
  error: WindlassError;
  /** 1 for the first reconnection after a working connection. */
  attempt: number;
  delayMs: number;
  /** The URL of the next connection. */
  url: string;
}

export interface SubscribeOptions {
  /** The address of `windlass serve`, or several to use in rotation. The default path is `/v1/events`. */
  url: string | URL | readonly (string | URL)[];
  /** One of the server's `api.tokens`. */
  token?: string | undefined;
  /** Makes the subscription durable: one consumer is active, and the stream retains its unacknowledged events. */
  subscriptionId?: string | undefined;
  /** Reads this job's stream instead of the main stream. */
  job?: string | undefined;
  /** The start position if there is no cursor. */
  from?: 'oldest' | 'latest' | number | undefined;
  /** The position to resume after. A function is called before each connection and before each batch. */
  cursor?: string | CursorLoader | null | undefined;
  /** The default is `head`, which includes reversible blocks and fork events. */
  finality?: 'head' | 'irreversible' | undefined;
  /** Selects the events that match any filter. The default is all events. */
  filters?: readonly Filter[] | undefined;
  /** Makes the iterator throw the signal's reason. */
  signal?: AbortSignal | undefined;
  /** Called before each reconnection delay. If it throws, the iterator throws that error. */
  onReconnect?: ((reconnection: Reconnection) => unknown) | undefined;
  /** The time to wait for a connection or a message before reconnecting. The default is 15000. */
  timeoutMs?: number | undefined;
  /** The first reconnection delay, which doubles after each failure. The default is 100. */
  minBackoffMs?: number | undefined;
  /** The longest reconnection delay. The default is 5000. */
  maxBackoffMs?: number | undefined;
}

/** A timer with a longer delay fires immediately. */
const maxDurationMs = 2 ** 31 - 1;

function parseUrl(address: string | URL): URL {
  // The messages omit the address, because it may contain a secret.
  const url = URL.parse(address);
  if (url?.protocol !== 'ws:' && url?.protocol !== 'wss:') throw new TypeError('url must be a ws:// or wss:// URL');
  if (url.username || url.password || /[?#]/.test(url.href))
    throw new TypeError('url must not have credentials, a query or a fragment; pass a token in the token option');
  if (url.pathname === '/') url.pathname = '/v1/events';
  return url;
}

export function parseCursor(cursor: unknown): string | undefined {
  if (cursor === null || cursor === undefined) return undefined;
  if (typeof cursor !== 'string')
    throw new TypeError(`cursor must be a string, null or undefined, but its type is ${typeof cursor}`);
  return cursor;
}

/** JSON.stringify omits an undefined value, so the server would apply a wider filter than the caller wrote. */
function checkFilters(filters: readonly Filter[]): void {
  if (!Array.isArray(filters)) throw new TypeError('filters must be an array');
  for (const [index, filter] of filters.entries())
    for (const [field, value] of Object.entries({ ...filter, ...filter?.data }))
      if (value === undefined) throw new TypeError(`the field ${field} of filters[${index}] is undefined`);
}

/** Checks the options that the client uses. The rest form `request`, which the server checks. */
export function parseOptions(options: SubscribeOptions) {
  const {
    url,
    cursor,
    signal,
    onReconnect,
    timeoutMs = 15_000,
    minBackoffMs = 100,
    maxBackoffMs = 5000,
    ...request
  } = options;
  const urls = [url].flat().map(parseUrl);
  if (urls.length === 0) throw new TypeError('url must not be an empty array');
  const durations = { timeoutMs, minBackoffMs, maxBackoffMs };
  for (const [name, value] of Object.entries(durations))
    if (!(Number.isFinite(value) && value >= 1 && value <= maxDurationMs))
      throw new RangeError(`${name} must be a number from 1 to ${maxDurationMs}, but is ${value}`);
  if (onReconnect !== undefined && typeof onReconnect !== 'function')
    throw new TypeError('onReconnect must be a function');
  checkFilters(request.filters ?? []);
  const loadCursor: CursorLoader = typeof cursor === 'function' ? cursor : () => cursor;
  return { urls, loadCursor, signal, onReconnect, request, ...durations };
}

export type Settings = ReturnType<typeof parseOptions>;
