import { isTransient, WindlassError } from './error.js';
import type { ChainEvent } from './events.js';
import type { Settings } from './options.js';
import { waitFor } from './wait.js';

export interface EventsMessage {
  type: 'events';
  cursor: string;
  headBlock: number;
  irreversibleBlock: number;
  events: ChainEvent[];
}

/** The last result of a connection. */
export type Outcome = { type: 'end' } | { type: 'error'; error: WindlassError };

/**
 * The timeout is counted in timer ticks. A blocked event loop then costs one tick however long it lasts, and the
 * messages that arrived in the meantime are read before the next one.
 */
const ticksPerTimeout = 4;

function parseJson(data: unknown): Record<string, unknown> | null {
  try {
    return typeof data === 'string' ? JSON.parse(data) : null;
  } catch {
    return null;
  }
}

function isEventsMessage(message: Partial<EventsMessage> | null): message is EventsMessage {
  return (
    message?.type === 'events' &&
    typeof message.cursor === 'string' &&
    typeof message.headBlock === 'number' &&
    typeof message.irreversibleBlock === 'number' &&
    Array.isArray(message.events)
  );
}

/** One WebSocket, with a queue of received batches. The server's limit on unacknowledged bytes bounds the queue. */
export class Connection {
  readonly #url: URL;
  readonly #settings: Settings;
  readonly #isDurable: boolean;
  readonly #socket: WebSocket;
  #queue: EventsMessage[] = [];
  #outcome: Outcome | undefined;
  #phase: 'connecting' | 'subscribed' | 'receiving' = 'connecting';
  #notifyReceiver: (() => void) | undefined;

  constructor(url: URL, settings: Settings, cursor: string | undefined) {
    const subscribeMessage = JSON.stringify({ ...settings.request, type: 'subscribe', cursor });
    this.#url = url;
    this.#settings = settings;
    this.#isDurable = settings.request.subscriptionId !== undefined;
    this.#socket = new WebSocket(url);
    this.#socket.addEventListener('open', () => {
      this.#phase = 'subscribed';
      this.#socket.send(subscribeMessage);
    });
    this.#socket.addEventListener('message', ({ data }) => this.#onMessage(data));
    this.#socket.addEventListener('close', ({ code }) => {
      const cause = this.#phase === 'connecting' ? 'could not connect' : `the connection closed with status ${code}`;
      this.#fail('connection-failed', cause);
    });
  }

  /** Returns the next batch, or the outcome after the last one. Throws only if the signal is aborted. */
  async receive(): Promise<EventsMessage | Outcome> {
    for (;;) {
      this.#settings.signal?.throwIfAborted();
      const result = this.#queue.shift() ?? this.#outcome;
      if (result) return result;
      await this.#waitForMessage();
    }
  }

  /** Does nothing after a disconnection. The next connection's cursor then gives the server the position. */
  acknowledge(cursor: string): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ type: 'ack', cursor }));
  }

  close(): void {
    this.#outcome ??= { type: 'end' };
    this.#queue = [];
    this.#socket.close();
  }

  async #waitForMessage(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#notifyReceiver = resolve;
    let tickCount = 0;
    const timer = setInterval(() => {
      tickCount += 1;
      if (tickCount === ticksPerTimeout) this.#onTimeout();
    }, this.#settings.timeoutMs / ticksPerTimeout);
    try {
      await waitFor(promise, this.#settings.signal);
    } finally {
      clearInterval(timer);
    }
  }

  #onTimeout(): void {
    // The server sends a standby only pings, which the WebSocket API hides. Reconnecting proves that it still runs.
    if (this.#isDurable && this.#phase === 'subscribed')
      this.#fail('standby', 'another consumer has the subscription, or the index is not available');
    else this.#fail('timeout', `no message arrived within timeoutMs (${this.#settings.timeoutMs})`);
  }

  #onMessage(data: unknown): void {
    if (this.#outcome) return;
    this.#phase = 'receiving';
    const message = parseJson(data);
    if (isEventsMessage(message)) this.#enqueue(message);
    else if (message?.type === 'end') this.#outcome = { type: 'end' };
    else if (message?.type === 'error') this.#fail(String(message.code), String(message.message));
    else this.#fail('protocol-error', 'the server sent a message that is not a valid events, end or error message');
    this.#notifyReceiver?.();
  }

  #enqueue(message: EventsMessage): void {
    // Heartbeats continue while the application handles a batch. Any later batch supersedes one without events.
    if (this.#queue.at(-1)?.events.length === 0) this.#queue.pop();
    this.#queue.push(message);
  }

  #fail(code: string, cause: string): void {
    if (this.#outcome) return;
    const error = new WindlassError(code, `${this.#url.host}: ${cause}`);
    this.#outcome = { type: 'error', error };
    // The subscription's lock is lost, so another consumer may already be handling the queued batches.
    if (this.#isDurable && isTransient(error)) this.#queue = [];
    this.#notifyReceiver?.();
  }
}
