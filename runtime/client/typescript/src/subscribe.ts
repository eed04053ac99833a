import { Connection, type EventsMessage } from './connection.js';
import { isTransient, WindlassError } from './error.js';
import type { ChainEvent } from './events.js';
import { parseOptions, type Settings, type SubscribeOptions } from './options.js';
import { Position } from './position.js';
import { sleep, waitFor } from './wait.js';

export interface Batch {
  /** Empty if only the cursor or a block number has changed. */
  readonly events: ChainEvent[];
  /** The position after this batch. Store it in the same transaction as the effects of `events`. */
  readonly cursor: string;
  /** The position before this batch, or undefined at the start of a subscription without a cursor. */
  readonly previousCursor: string | undefined;
  readonly headBlock: number;
  /** Every event received so far, including `events`, is final if its block is at most this one. */
  readonly irreversibleBlock: number;
  /** Acknowledges this batch now. Requesting the next batch does the same, so call it only before leaving the loop. */
  readonly ack: () => void;
}

/**
 * Returns the batches of a subscription, and reconnects after each transient error. It connects when the first batch
 * is requested, and ends when a bounded job is complete.
 *
 * @throws {TypeError | RangeError} if an option is invalid. The iterator throws a permanent {@link WindlassError}.
 */
export function subscribe(options: SubscribeOptions): AsyncGenerator<Batch, void, undefined> {
  return new Subscription(parseOptions(options)).readBatches();
}

class Subscription {
  readonly #settings: Settings;
  readonly #position: Position;
  #lastBlockNumbers: Pick<Batch, 'headBlock' | 'irreversibleBlock'> | undefined;
  #failureCount = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#position = new Position(settings);
  }

  async *readBatches(): AsyncGenerator<Batch, void, undefined> {
    const { urls, signal, onReconnect } = this.#settings;
    for (let urlIndex = 0; ;) {
      const error = yield* this.#readConnection(urls[urlIndex]!);
      if (!error) return;
      if (!isTransient(error)) throw error;
      if (error.code !== 'cursor-changed') urlIndex = (urlIndex + 1) % urls.length;
      this.#failureCount = error.code === 'standby' ? 1 : this.#failureCount + 1;
      const delayMs = this.#getBackoffMs();
      await waitFor(onReconnect?.({ error, attempt: this.#failureCount, delayMs, url: urls[urlIndex]!.href }), signal);
      await sleep(delayMs, signal);
    }
  }

  /** Returns the error that ended the connection, or undefined at the end of a job. */
  async *#readConnection(url: URL): AsyncGenerator<Batch, WindlassError | undefined, undefined> {
    await this.#position.reload();
    const connection = new Connection(url, this.#settings, this.#position.cursor);
    try {
      for (;;) {
        const message = await connection.receive();
        if (message.type === 'error' && isTransient(message.error)) return message.error;
        if (message.type === 'events' && !this.#hasProgress(message)) {
          this.#failureCount = 0;
          // The acknowledgement of this position may have been lost with an earlier connection.
          connection.acknowledge(message.cursor);
          continue;
        }
        // This check also precedes a permanent error, because a standby's cursor can expire while it waits.
        if (await this.#position.reload())
          return new WindlassError('cursor-changed', 'another process has changed the stored cursor');
        if (message.type === 'end') return undefined;
        if (message.type === 'error') return message.error;
        this.#failureCount = 0;
        const batch = this.#advancePosition(message, connection);
        yield batch;
        // A `break` or an exception in the caller's loop skips this statement.
        batch.ack();
      }
    } finally {
      connection.close();
    }
  }

  #hasProgress(message: EventsMessage): boolean {
    return (
      message.events.length > 0 ||
      message.cursor !== this.#position.cursor ||
      message.headBlock !== this.#lastBlockNumbers?.headBlock ||
      message.irreversibleBlock !== this.#lastBlockNumbers.irreversibleBlock
    );
  }

  #advancePosition({ events, cursor, headBlock, irreversibleBlock }: EventsMessage, connection: Connection): Batch {
    const previousCursor = this.#position.cursor;
    this.#position.cursor = cursor;
    this.#lastBlockNumbers = { headBlock, irreversibleBlock };
    let isAcknowledged = false;
    const ack = () => {
      if (!isAcknowledged) connection.acknowledge(cursor);
      isAcknowledged = true;
    };
    return { events, cursor, previousCursor, headBlock, irreversibleBlock, ack };
  }

  /** The jitter keeps the clients of a restarted server from reconnecting at the same time. */
  #getBackoffMs(): number {
    const { minBackoffMs, maxBackoffMs } = this.#settings;
    const limitMs = Math.min(maxBackoffMs, minBackoffMs * 2 ** (this.#failureCount - 1));
    return Math.ceil((limitMs * (1 + Math.random())) / 2);
  }
}
