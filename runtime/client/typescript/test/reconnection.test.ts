import assert from 'node:assert/strict';
import { test } from 'node:test';
import { type ChainEvent, type Reconnection, type SubscribeOptions, subscribe } from 'windlass-client';
import { assertContiguous, readBatches, readStream, recordCodes, Server, waitUntil } from './support.ts';

const reason = new Error('aborted by the test');
const abortAfterLoad = (abortSoon: () => undefined) => ({ cursor: abortSoon });

async function waitForNewEvents(): Promise<void> {
  const eventCount = (await readStream()).length;
  await waitUntil(async () => (await readStream()).length > eventCount);
}

for (const storage of ['none', 'every batch', 'batches with events'])
  test(`a restart of the server causes no gap or duplicate when the stored cursors are: ${storage}`, async () => {
    await using server = await new Server(1).start();
    let storedCursor: string | undefined;
    const cursor = storage === 'none' ? undefined : () => storedCursor;
    const codes: string[] = [];
    const filters = [{ kind: 'delta', code: 'alpha' }] as const;
    const events: ChainEvent[] = [];
    const signals = ['SIGKILL', 'SIGTERM'] as const;
    let restartCount = 0;
    let eventCountAtRestart = 0;
    for await (const batch of subscribe({
      url: server.url,
      from: 'latest',
      cursor,
      filters,
      onReconnect: recordCodes(codes),
    })) {
      events.push(...batch.events);
      if (storage === 'every batch' || batch.events.length > 0) storedCursor = batch.cursor;
      if (codes.length < restartCount) eventCountAtRestart = events.length;
      if (events.length === eventCountAtRestart) continue;
      const signal = signals[restartCount];
      if (!signal) break;
      // The first restart follows a batch with events, and the second follows a batch without any.
      if (restartCount === 1 && batch.events.length > 0) continue;
      await server.stop(signal);
      await server.start();
      restartCount += 1;
      eventCountAtRestart = events.length;
    }
    assert.deepEqual(codes, ['connection-failed', 'shutting-down']);
    const expected = (await readStream()).filter((event) => event.kind === 'delta' && event.code === 'alpha');
    const firstIndex = expected.findIndex((event) => event.event_id === events[0]?.event_id);
    assert.deepEqual(events, expected.slice(firstIndex, firstIndex + events.length));
  });

test('a client that starts at latest receives the events that were published while it was disconnected', async () => {
  await using server = await new Server(1).start();
  await using batches = subscribe({ url: server.url, from: 'latest', cursor: () => undefined });
  const { value: first } = await batches.next();
  assert(first);
  await server.stop();
  await waitForNewEvents();
  await server.start();
  const { events } = await readBatches(batches, 5);
  await using reference = subscribe({ url: server.url, cursor: first.cursor });
  assert.deepEqual(events[0], (await readBatches(reference)).events[0]);
  await assertContiguous([...first.events, ...events]);
});

test('the client fails over from a silent server, and back from a killed one', async () => {
  await using primary = await new Server(1).start();
  await using secondary = await new Server(2).start();
  const failovers: string[] = [];
  await using batches = subscribe({
    url: [primary.url, new URL(secondary.url)],
    timeoutMs: 1500,
    onReconnect: ({ error, url }) => failovers.push(`${error.code} ${url}`),
  });
  const { events } = await readBatches(batches);
  primary.sendSignal('SIGSTOP');
  while (failovers.length < 1) events.push(...(await readBatches(batches)).events);
  primary.sendSignal('SIGCONT');
  await secondary.stop();
  while (failovers.length < 2) events.push(...(await readBatches(batches)).events);
  assert.deepEqual(failovers.slice(0, 2), [
    `timeout ${secondary.url}/v1/events`,
    `connection-failed ${primary.url}/v1/events`,
  ]);
  await assertContiguous(events);
});

test('the backoff doubles up to its limit, and starts again after a working connection', async () => {
  await using server = new Server(1);
  const reconnections: Reconnection[] = [];
  await using batches = subscribe({
    url: server.url,
    minBackoffMs: 8,
    maxBackoffMs: 40,
    onReconnect: async (reconnection) => {
      reconnections.push(reconnection);
      if (reconnections.length === 5) await server.start();
      if (reconnections.length === 6) throw reason;
    },
  });
  await batches.next();
  await server.stop();
  await assert.rejects(Array.fromAsync(batches), reason);
  assert.deepEqual(
    reconnections.map(({ attempt }) => attempt),
    [1, 2, 3, 4, 5, 1],
  );
  for (const [index, limitMs] of [8, 16, 32, 40, 40, 8].entries()) {
    const { delayMs } = reconnections[index]!;
    assert(delayMs >= limitMs / 2 && delayMs <= limitMs, `delay ${index} is ${delayMs}`);
  }
});

test('an abort ends the iteration in every phase', async () => {
  await using server = await new Server(1).start();
  // Only the abort can end these waits before the test's timeout.
  const baseOptions = { url: server.url, timeoutMs: 1e6, minBackoffMs: 1e6, maxBackoffMs: 1e6 };
  const assertAborts = async (makeOptions: (abortSoon: () => undefined) => Partial<SubscribeOptions>) => {
    const controller = new AbortController();
    const options = makeOptions(() => void setTimeout(() => controller.abort(reason), 50));
    await assert.rejects(Array.fromAsync(subscribe({ ...baseOptions, signal: controller.signal, ...options })), reason);
  };

  await assertAborts(() => ({ signal: AbortSignal.abort(reason), cursor: () => assert.fail('loaded the cursor') }));
  await assertAborts((abortSoon) => ({ cursor: () => new Promise(abortSoon) }));
  await assertAborts(abortAfterLoad);
  await using active = subscribe({ ...baseOptions, subscriptionId: 'aborted' });
  await active.next();
  await assertAborts((abortSoon) => ({ ...abortAfterLoad(abortSoon), subscriptionId: 'aborted' }));
  server.sendSignal('SIGSTOP'); // The handshake does not complete.
  await assertAborts(abortAfterLoad);
  await server.stop();
  await assertAborts((abortSoon) => ({ onReconnect: abortSoon }));
  await assertAborts((abortSoon) => ({ onReconnect: () => new Promise(abortSoon) }));
});
