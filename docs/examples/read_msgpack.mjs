// Prints a msgpack stream as the events of the JSON format. docs/msgpack.md describes the layout.
//
//   node read_msgpack.mjs REDIS_URL CHAIN_ID
import { decode } from '@msgpack/msgpack';
import { Redis } from 'ioredis';

/** @typedef {Record<string, unknown>} Fields */
/**
 * @typedef {object} DecodedEntry
 * @property {Uint8Array} chain_id
 * @property {number} block_num
 * @property {Uint8Array} block_id
 * @property {string | null} block_time
 * @property {[kind: string, ...fields: any[]][]} events
 * @property {boolean} last_in_block
 */

/** @param {Uint8Array} bytes */
const toHex = (bytes) => Buffer.from(bytes).toString('hex');

/**
 * Converts a payload or its notes to their representation in the JSON format.
 * @param {unknown} value
 * @returns {any}
 */
function toJsonValue(value) {
  if (typeof value === 'bigint') return value > 0xffffffffn || value < -0xffffffffn ? String(value) : Number(value);
  if (value instanceof Uint8Array) return toHex(value);
  if (Array.isArray(value)) return value.map(toJsonValue);
  if (value === null || typeof value !== 'object') return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, toJsonValue(item)]));
}

/**
 * @param {[string, unknown][]} pairs
 * @param {string} firstKey
 * @param {string} secondKey
 * @param {(value: unknown) => unknown} convert
 */
const pairsToObjects = (pairs, firstKey, secondKey, convert) =>
  pairs.map(([first, second]) => ({ [firstKey]: first, [secondKey]: convert(second) }));

/**
 * @param {Uint8Array} entry The value of an entry's `msgpack` field.
 * @returns {Fields[]}
 */
function decodeEvents(entry) {
  const decoded = /** @type {DecodedEntry} */ (decode(entry, { useBigInt64: true }));
  const { block_num, block_time } = decoded;
  const chain_id = toHex(decoded.chain_id);
  const block_id = toHex(decoded.block_id);
  const blockIdPrefix = block_id.slice(0, 16);
  let transaction_id = '';

  /** @type {Fields[]} */
  const events = decoded.events.map(([kindCode, ...fields]) => {
    /** @param {unknown[]} key */
    const makeHeader = (...key) => {
      const event_id = [chain_id, kindCode, block_num, blockIdPrefix, ...key].join(':');
      return { chain_id, block_num, block_time, block_id, event_id };
    };
    /** @param {number} change @param {unknown[]} key */
    const makeRowHeader = (change, ...key) =>
      ({ ...makeHeader(...key, ...(change === 2 ? ['removed'] : [])), present: change === 1 });

    if (kindCode === 'a') {
      const [transaction, account, name, authorization, action_ordinal, creator_action_ordinal, sequence, context_free,
        elapsed, console, ram, receiver, digest, recvSequence, codeSequence, abiSequence, authSequence, data,
        notes] = fields;
      if (transaction) transaction_id = toHex(transaction);
      const receipt = { receiver, actDigest: toHex(digest), globalSequence: String(sequence),
        recvSequence: String(recvSequence), codeSequence, abiSequence,
        authSequence: pairsToObjects(authSequence, 'account', 'sequence', String) };
      return { kind: 'action', ...makeHeader(sequence), transaction_id, account, name, data: toJsonValue(data),
        ...toJsonValue(notes), authorization: pairsToObjects(authorization, 'actor', 'permission', String),
        action_ordinal, creator_action_ordinal, global_sequence: String(sequence), context_free,
        elapsed: Number(elapsed), console, receipt,
        account_ram_deltas: pairsToObjects(ram, 'account', 'delta', Number) };
    }
    if (kindCode === 'd') {
      const [code, scope, table, key, payer, value, notes, change] = fields;
      return { kind: 'delta', ...makeRowHeader(change, code, scope, table, key), code, scope, table,
        primary_key: String(key), payer, value: toJsonValue(value), ...toJsonValue(notes) };
    }
    if (kindCode === 'n') {
      const [table, data, notes, lookup_key, change] = fields;
      return { kind: 'native-delta', ...makeRowHeader(change, table, lookup_key), table, lookup_key,
        data: toJsonValue(data), ...toJsonValue(notes) };
    }
    if (kindCode === 'b') {
      const [previous, producer, last_irreversible, eventCount] = fields;
      return { kind: 'block', ...makeHeader(), previous_id: previous && toHex(previous), producer, last_irreversible,
        event_count: Number(eventCount) };
    }
    if (kindCode !== 'f') throw new Error(`unknown kind of event: ${kindCode}`);
    const [cause] = fields;
    return { kind: 'fork', chain_id, forked_from_block: block_num - 1, new_head_block_id: block_id,
      ...(cause && { cause }), event_id: `${chain_id}:f:${block_num - 1}:${blockIdPrefix}` };
  });
  if (decoded.last_in_block) Object.assign(events.at(-1) ?? {}, { last_in_block: true });
  return events;
}

const [url = '', chain] = process.argv.slice(2);
const redis = new Redis(url);
for (let startId = '-'; ; ) {
  const entries = await redis.xrangeBuffer(`ce:parser2:${chain}:events`, startId, '+', 'COUNT', 16);
  if (entries.length === 0) break;
  for (const [id, [field, value]] of entries) {
    if (String(field) !== 'msgpack' || !value) throw new Error(`entry ${id} is not in the msgpack format`);
    for (const event of decodeEvents(value)) console.log(JSON.stringify(event));
    startId = `(${id}`;
  }
}
redis.disconnect();
