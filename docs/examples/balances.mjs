// Maintains eosio.token balances that stay correct across forks, crashes and redeliveries, with a plain Redis client.
//
//   node balances.mjs REDIS_URL CHAIN_ID
//
// Reads the new events, adds them to the ledger, and prints each balance in the token's smallest unit.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createGroup, getEntries } from './entries.mjs';

const [url = '', chain] = process.argv.slice(2);
const redis = new Redis(url);
const stream = `ce:parser2:${chain}:events`;
const group = 'balances-node';
// A sorted set of transfers, scored by block number. A redelivered event has the same member, so it is counted once.
const ledger = 'example:ledger';
const lock = `parser2:sub:${group}:lock`; // Two active instances would apply pages and forks out of order.
const token = randomUUID();

/** Begins a transaction that runs only if this instance still holds the lock. */
async function beginTransaction() {
  await redis.watch(lock);
  if ((await redis.get(lock)) !== token) throw new Error(`${lock} has expired`);
  return redis.multi();
}

/** @param {import('ioredis').ChainableCommander} transaction */
async function commitTransaction(transaction) {
  const results = await transaction.exec();
  if (!results) throw new Error(`${lock} has expired`);
  return results.map(([error, result]) => {
    if (error) throw error;
    return result;
  });
}

while (!(await redis.set(lock, token, 'PX', 10000, 'NX'))) await sleep(500);
await createGroup(redis, stream, group, '0');
// Read the entries that an earlier run left pending, then the new entries.
for (const startId of ['0', '>']) {
  for (;;) {
    const read = await beginTransaction();
    read.xreadgroup('GROUP', group, 'primary', 'COUNT', 1000, 'STREAMS', stream, startId);
    const entries = getEntries((await commitTransaction(read))[0]);
    if (entries.length === 0) break;
    const changes = (await beginTransaction()).pexpire(lock, 10000);
    for (const [id, fields] of entries) {
      if (!fields) throw new Error(`the pending entry ${id} was removed from the stream`);
      const event = JSON.parse(fields[1] ?? '');
      if (event.kind === 'fork') {
        changes.zremrangebyscore(ledger, `(${event.forked_from_block}`, '+inf');
      } else if (event.account === 'eosio.token' && event.receipt?.receiver === event.account) {
        if (['issue', 'transfer'].includes(event.name))
          changes.zadd(ledger, event.block_num, JSON.stringify({ id: event.event_id, ...event.data }));
      }
      changes.xack(stream, group, id);
    }
    await commitTransaction(changes);
  }
}
await commitTransaction((await beginTransaction()).del(lock));

/** @type {Map<string, bigint>} */
const balances = new Map();
for (const transfer of await redis.zrange(ledger, 0, -1)) {
  const { from, to, quantity } = JSON.parse(transfer);
  const [units, symbol] = quantity.replace('.', '').split(' ');
  balances.set(`${to} ${symbol}`, (balances.get(`${to} ${symbol}`) ?? 0n) + BigInt(units));
  if (from) balances.set(`${from} ${symbol}`, (balances.get(`${from} ${symbol}`) ?? 0n) - BigInt(units));
}
for (const [accountAndSymbol, units] of [...balances].sort()) console.log(`${accountAndSymbol} ${units}`);
redis.disconnect();
