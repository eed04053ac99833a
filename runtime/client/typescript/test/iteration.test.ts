import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { after, test } from 'node:test';
import { inspect } from 'node:util';
import { type Batch, type SubscribeOptions, subscribe, WindlassError } from 'windlass-client';
import { assertContiguous, readBatches, readStream, Server, token, waitUntil } from './support.ts';

const server = await new Server(0, 'api.tokens: ["${token}"]').start();
after(() => server.stop());
const baseOptions = { url: server.url, token };
const jobOptions = { ...baseOptions, job: 'history', from: 'oldest' } as const;

async function readJob(options: Partial<SubscribeOptions> = {}) {
  return (await Array.fromAsync(subscribe({ ...jobOptions, ...options }))).flatMap((batch) => batch.events);
}

test('the iterator yields the events of a job and ends', async () => {
  const { signal } = new AbortController();
  assert.deepEqual(await readJob({ signal }), await readStream('--job', 'history'));
  assert.deepEqual(getEventListeners(signal, 'abort'), []);
});

test('the server receives the filters and the start block', async () => {
  const expected = (await readStream('--job', 'history')).filter(
    (event) => event.kind === 'delta' && event.code === 'alpha' && event.block_num >= 20,
  );
  assert(expected.length > 0);
  assert.deepEqual(await readJob({ from: 20, filters: [{ kind: 'delta', code: 'alpha' }] }), expected);
});

test('each batch links to the previous one, and a cursor resumes after its batch', async () => {
  await using batches = subscribe({ ...baseOptions, from: 'latest', finality: 'irreversible' });
  const received: Batch[] = [];
  for await (const batch of batches) {
    assert.equal(batch.previousCursor, received.at(-1)?.cursor);
    assert(batch.irreversibleBlock < batch.headBlock);
    for (const event of batch.events) assert(event.kind !== 'fork' && event.block_num <= batch.irreversibleBlock);
    received.push(batch);
    if (received.length > 3 && batch.events.length > 0) break;
  }
  await using resumed = subscribe({ ...baseOptions, cursor: received.at(-1)?.cursor });
  await assertContiguous([...received.flatMap((batch) => batch.events), ...(await readBatches(resumed)).events]);
});

for (const exit of ['throw', 'break', 'ack', 'abort'])
  test(`a durable subscription resumes at the right batch after ${exit}`, async () => {
    const options = { ...baseOptions, subscriptionId: exit, from: 'latest' } as const;
    const controller = new AbortController();
    const failure = new Error('expected');
    const received: Batch[] = [];
    const consume = async () => {
      for await (const batch of subscribe({ ...options, signal: controller.signal })) {
        if (batch.events.length > 0) received.push(batch);
        if (received.length < 3) continue;
        if (exit === 'throw') throw failure;
        if (exit === 'ack') batch.ack();
        if (exit !== 'abort') break;
        controller.abort(failure);
      }
    };
    await (exit === 'throw' || exit === 'abort' ? assert.rejects(consume, failure) : consume());
    const acknowledged = received.slice(0, exit === 'ack' || exit === 'abort' ? 3 : 2);
    await using resumed = subscribe(options);
    await assertContiguous([...acknowledged.flatMap((batch) => batch.events), ...(await readBatches(resumed)).events]);
  });

test('a standby never yields a batch from the position that it had when it connected', async () => {
  let storedCursor: string | undefined;
  const codes: string[] = [];
  let standbyLoadCount = 0;
  const options = { ...baseOptions, subscriptionId: 'replicas', from: 'latest' } as const;
  await using active = subscribe({ ...options, cursor: () => storedCursor });
  const first = await readBatches(active);
  storedCursor = first.lastBatch.cursor;
  await using standby = subscribe({
    ...options,
    cursor: async () => {
      standbyLoadCount += 1;
      return storedCursor;
    },
    onReconnect: ({ error }) => codes.push(error.code),
  });
  const takeover = readBatches(standby);
  await waitUntil(() => standbyLoadCount > 0);
  const second = await readBatches(active, 3);
  storedCursor = second.lastBatch.cursor;
  await active.return();
  await assertContiguous([...first.events, ...second.events, ...(await takeover).events]);
  assert.deepEqual(codes, ['cursor-changed']);
});

test('an error about a cursor that is no longer stored is not permanent', async () => {
  const cursors = ['outdated'];
  assert.deepEqual(await readJob({ cursor: () => cursors.shift() }), await readStream('--job', 'history'));
});

test('a standby reconnects after each timeout without increasing its backoff', async () => {
  const options = { ...baseOptions, subscriptionId: 'standby' };
  await using active = subscribe(options);
  await active.next();
  const attempts: number[] = [];
  await using standby = subscribe({
    ...options,
    timeoutMs: 200,
    onReconnect: ({ error, attempt }) => error.code === 'standby' && attempts.push(attempt),
  });
  const takeover = standby.next();
  await waitUntil(() => attempts.length >= 2);
  await active.return();
  assert.equal((await takeover).done, false);
  assert.deepEqual(attempts.slice(0, 2), [1, 1]);
});

for (const [code, options] of [
  ['unauthorized', { token: `${token}-wrong` }],
  ['unauthorized', { token: undefined }],
  ['cursor-invalid', { cursor: 'not a cursor' }],
  ['invalid-message', { filter: [] }],
] as const)
  test(`${inspect(Object.keys(options))} causes the permanent error ${code}`, async () => {
    const batches = subscribe({ ...baseOptions, ...options, onReconnect: ({ error }) => assert.fail(error.message) });
    await assert.rejects(batches.next(), (error) => {
      assert(error instanceof WindlassError);
      assert.equal(error.code, code);
      return !inspect(error).includes(token);
    });
  });

test('an exception from the cursor function ends the iteration', async () => {
  const failure = new Error('expected');
  await assert.rejects(readJob({ cursor: () => Promise.reject(failure) }), failure);
  await assert.rejects(readJob({ cursor: () => ({ cursor: 'a row' }) as never }), /TypeError: cursor .* object/);
});

test('an invalid option is rejected before connecting', () => {
  for (const [options, message] of [
    [{ url: undefined }, /url must be/],
    [{ url: 'localhost:1' }, /url must be/],
    [{ url: [] }, /url must not be an empty/],
    [{ url: `${server.url}?token=${token}` }, /token option/],
    [{ url: server.url.replace('//', `//user:${token}@`) }, /token option/],
    [{ timeoutMs: Infinity }, /timeoutMs/],
    [{ minBackoffMs: 0 }, /minBackoffMs/],
    [{ onReconnect: true }, /onReconnect/],
    [{ filters: {} }, /filters must be an array/],
    [{ filters: [{ kind: 'action', receiver: undefined }] }, /receiver of filters\[0\]/],
    [{ filters: [{ kind: 'block' }, { kind: 'action', data: { to: undefined } }] }, /to of filters\[1\]/],
  ] as const)
    assert.throws(
      () => subscribe({ ...baseOptions, ...options } as SubscribeOptions),
      (error) => message.test(String(error)) && !inspect(error).includes(token),
    );
});
