// Helpers that the examples use to read stream entries with ioredis.

/** @typedef {[id: string, fields: string[] | null]} Entry `fields` is null if the entry was deleted while pending. */

/**
 * Creates a group, unless it exists.
 * @param {import('ioredis').Redis} redis
 * @param {string} stream
 * @param {string} group
 * @param {string} start `0` for the oldest entry, `$` for the end.
 */
export async function createGroup(redis, stream, group, start) {
  try {
    await redis.xgroup('CREATE', stream, group, start, 'MKSTREAM');
  } catch (error) {
    if (!String(error).includes('BUSYGROUP')) throw error;
  }
}

/**
 * @param {unknown} reply The reply to an XREADGROUP on one stream.
 * @returns {Entry[]}
 */
export function getEntries(reply) {
  return /** @type {[string, Entry[]][] | null} */ (reply)?.[0]?.[1] ?? [];
}
