import { parseCursor, type Settings } from './options.js';
import { waitFor } from './wait.js';

/** The client's position in the stream, which follows the stored cursor when another process changes it. */
export class Position {
  /** The cursor of the last yielded batch, or the stored cursor if it has changed since. */
  cursor: string | undefined;
  #storedCursor: string | undefined;
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /**
   * Loads the stored cursor, and returns whether that moved the position. An unchanged value does not move it back,
   * because the application may have skipped storing the cursors of batches that had no effect.
   */
  async reload(): Promise<boolean> {
    const { loadCursor, signal } = this.#settings;
    signal?.throwIfAborted();
    const loadedCursor = parseCursor(await waitFor(loadCursor(), signal));
    const hasMoved = loadedCursor !== this.#storedCursor && loadedCursor !== this.cursor;
    this.#storedCursor = loadedCursor;
    if (hasMoved) this.cursor = loadedCursor;
    return hasMoved;
  }
}
