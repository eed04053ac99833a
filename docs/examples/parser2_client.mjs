// A subscriber that implements only the protocol of parser2's ParserClient, and prints each event. It and a windlass
// client can each be the standby of the other.
//
//   node parser2_client.mjs REDIS_URL CHAIN_ID SUBSCRIPTION_ID
import { randomUUID } from 'node:crypto';
import { writeSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createGroup, getEntries } from './entries.mjs';

const [url = '', chain, subId = ''] = process.argv.slice(2);
const redis = new Redis(url);
const reader = new Redis(url); // A blocking read must not delay the lock's renewal.
const stream = `ce:parser2:${chain}:events`;
const lock = `parser2:sub:${subId}:lock`;
const token = `${hostname()}:${process.pid}:${randomUUID()}`;

/** @param {string} command Arguments of `redis.call`, which runs only if this client holds the lock. */
const callIfLockHeld = (command) =>
  redis.eval(`if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call(${command}) end`, 1, lock, token);

/** @param {import('./entries.mjs').Entry[]} entries */
async function handleEntries(entries) {
  for (const [id, fields] of entries) {
    const data = fields?.[fields.indexOf('data') + 1];
    if (data) {
      const event = JSON.parse(data);
      writeSync(process.stdout.fd, `${data}\n`);
      await redis.hdel(`parser2:sub:${subId}:failures`, event.event_id);
    }
    await redis.xack(stream, subId, id);
  }
}

const cancellation = new AbortController();
for (const signal of ['SIGTERM', 'SIGINT']) {
  process.on(signal, () => {
    cancellation.abort();
    reader.disconnect();
  });
}

const registration = { subId, filters: [], startFrom: 0, registeredAt: new Date().toISOString() };
await redis.hset('parser2:subs', subId, JSON.stringify(registration));
const renewalTimer = setInterval(() => callIfLockHeld(`'PEXPIRE', KEYS[1], 10000`), 3000);
try {
  while (!(await redis.set(lock, token, 'PX', 10000, 'NX'))) await sleep(500, undefined, cancellation);
  await createGroup(redis, stream, subId, '0-0');
  const pendingReply = await reader.xreadgroup('GROUP', subId, 'primary', 'COUNT', 100, 'STREAMS', stream, '0');
  await handleEntries(getEntries(pendingReply));
  for (;;) {
    const reply = await reader.xreadgroup('GROUP', subId, 'primary', 'COUNT', 10, 'BLOCK', 2000, 'STREAMS', stream, '>');
    await handleEntries(getEntries(reply));
  }
} catch (error) {
  if (!cancellation.signal.aborted) throw error;
}
clearInterval(renewalTimer);
await callIfLockHeld(`'DEL', KEYS[1]`);
redis.disconnect();
