// These tests replace WebSocket with a mock, for messages and timings that the real server cannot be made to produce.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { type SubscribeOptions, subscribe } from 'windlass-client';
import { recordCodes, waitUntil } from './support.ts';

const sockets: MockSocket[] = [];

class MockSocket extends EventTarget {
  static readonly OPEN = 1;
  readyState = MockSocket.OPEN;
  readonly sentMessages: { type: string; cursor?: string }[] = [];

  constructor() {
    super();
    sockets.push(this);
    queueMicrotask(() => this.dispatchEvent(new Event('open')));
  }

  send(text: string): void {
    this.sentMessages.push(JSON.parse(text));
  }

  close(): void {
    this.readyState = 3;
  }

  receive(message: unknown): void {
    const data = typeof message === 'string' ? message : JSON.stringify(message);
    this.dispatchEvent(new MessageEvent('message', { data }));
  }

  receiveBatch(cursor: string, eventCount = 0, irreversibleBlock = 1): void {
    const events = Array.from({ length: eventCount }, () => ({ kind: 'block' }));
    this.receive({ type: 'events', cursor, headBlock: 9, irreversibleBlock, events });
  }
}
Object.assign(globalThis, { WebSocket: MockSocket });

async function waitForSocket(): Promise<MockSocket> {
  await waitUntil(() => sockets.length > 0);
  return sockets.shift()!;
}

async function startSubscription(options: Partial<SubscribeOptions> = {}) {
  const batches = subscribe({ url: 'ws://127.0.0.1', minBackoffMs: 1, ...options });
  const firstResult = batches.next();
  return { batches, firstResult, socket: await waitForSocket() };
}

test('an unknown error code and a malformed message are permanent', async () => {
  for (const [message, code] of [
    [{ type: 'error', code: 'from-the-future', message: '' }, 'from-the-future'],
    ['<html>', 'protocol-error'],
    [null, 'protocol-error'],
    [{ type: 'events', cursor: 'a', events: [] }, 'protocol-error'],
  ] as const) {
    const { firstResult, socket } = await startSubscription();
    socket.receive(message);
    await assert.rejects(firstResult, { name: 'WindlassError', code });
    assert.notEqual(socket.readyState, MockSocket.OPEN);
  }
});

test('a heartbeat is yielded only if it has progress, and heartbeats do not accumulate', async () => {
  const { batches, firstResult, socket } = await startSubscription();
  socket.receiveBatch('a');
  await firstResult;
  const secondResult = batches.next();
  socket.receiveBatch('a');
  await yieldToEventLoop();
  socket.receiveBatch('a', 0, 2);
  assert.equal((await secondResult).value?.irreversibleBlock, 2);
  socket.receiveBatch('b', 1);
  for (const cursor of ['c', 'd', 'e']) socket.receiveBatch(cursor);
  socket.receive({ type: 'end' });
  assert.deepEqual(await Array.fromAsync(batches, (batch) => batch.cursor), ['b', 'e']);
  assert.deepEqual(socket.sentMessages.at(-1), { type: 'ack', cursor: 'e' });
});

test('a durable consumer discards its queue when it loses the lock', async () => {
  const { batches, firstResult, socket } = await startSubscription({ subscriptionId: 'a' });
  socket.receiveBatch('a', 1);
  await firstResult;
  socket.receiveBatch('b', 1);
  socket.receive({ type: 'error', code: 'lease-lost', message: '' });
  const secondResult = batches.next();
  const nextSocket = await waitForSocket();
  assert.deepEqual(nextSocket.sentMessages, [{ type: 'subscribe', subscriptionId: 'a', cursor: 'a' }]);
  nextSocket.receive({ type: 'end' });
  assert.equal((await secondResult).done, true);
});

test('a blocked event loop does not cause a timeout', async (context) => {
  const codes: string[] = [];
  const timeoutMs = 200;
  const blockEventLoop = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * timeoutMs);
  const { batches, firstResult, socket } = await startSubscription({ timeoutMs, onReconnect: recordCodes(codes) });
  context.after(() => batches.return());
  socket.receiveBatch('a');
  await firstResult;
  blockEventLoop(); // In the loop's body.
  const secondResult = batches.next();
  await yieldToEventLoop();
  blockEventLoop(); // While the client waits. Expired timers then run before a socket is read.
  await yieldToEventLoop();
  socket.receiveBatch('b');
  await yieldToEventLoop();
  assert.equal(socket.readyState, MockSocket.OPEN);
  assert.equal((await secondResult).value?.cursor, 'b');
  assert.deepEqual(codes, []);
});
