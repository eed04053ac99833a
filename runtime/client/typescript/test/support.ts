// typescript_client_test.cpp copies this directory to a project with the installed package, and runs the tests while
// an indexer follows a growing chain. It passes the variables that `getVariable` reads.
import assert from 'node:assert/strict';
import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Batch, ChainEvent } from 'windlass-client';

export function getVariable(name: string): string {
  return process.env[name] ?? assert.fail(`the environment variable ${name} is not set`);
}

export const token = 'a-token-for-the-tests-0123456789abcdef';

export async function waitUntil(condition: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 50_000; !(await condition()); await sleep(5))
    assert(Date.now() < deadline, `timed out waiting for ${condition.toString()}`);
}

export async function runWindlass(...commandArguments: string[]): Promise<string[]> {
  const { stdout } = await promisify(execFile)(getVariable('TEST_WINDLASS'), commandArguments, { maxBuffer: 2 ** 28 });
  return stdout.trimEnd().split('\n');
}

/** Returns the stream's events as `windlass tail` reads them from Redis. */
export async function readStream(...options: string[]): Promise<ChainEvent[]> {
  const config = getVariable('TEST_CONFIG');
  const lines = await runWindlass('tail', '--config', config, '--no-follow', '--from', 'oldest', ...options);
  return lines.map((line) => JSON.parse(line));
}

/** Asserts that `events` is a part of the stream without gaps or duplicates. */
export async function assertContiguous(events: ChainEvent[]): Promise<void> {
  const streamIds = (await readStream()).map((event) => event.event_id);
  const ids = events.map((event) => event.event_id);
  const firstIndex = streamIds.indexOf(ids[0] ?? assert.fail('there are no events'));
  assert.deepEqual(ids, streamIds.slice(firstIndex, firstIndex + ids.length));
}

/** Reads `batches` until `batchCount` of them had events, and leaves the iterator open at the last one. */
export async function readBatches(batches: AsyncIterator<Batch, void>, batchCount = 1) {
  const events: ChainEvent[] = [];
  for (let remainingCount = batchCount; ;) {
    const { value: batch } = await batches.next();
    assert(batch, 'the iterator has ended');
    events.push(...batch.events);
    if (batch.events.length > 0) remainingCount -= 1;
    if (remainingCount === 0) return { events, lastBatch: batch };
  }
}

/** A `windlass serve` process on one of the reserved ports. */
export class Server implements AsyncDisposable {
  readonly url: string;
  readonly #port: number;
  readonly #configPath: string;
  #process: ChildProcess | undefined;

  constructor(portIndex: number, extraSettings = '') {
    this.#port = Number(getVariable('TEST_PORTS').split(',')[portIndex]);
    this.url = `ws://127.0.0.1:${this.#port}`;
    this.#configPath = `${import.meta.dirname}/serve-${this.#port}.yaml`;
    const settings = readFileSync(getVariable('TEST_CONFIG'), 'utf8');
    writeFileSync(this.#configPath, `${settings}api.listen: 127.0.0.1:${this.#port}\n${extraSettings}\n`);
  }

  async start(): Promise<this> {
    // setpriv ends the server if this process is killed.
    const command = ['--pdeathsig', 'KILL', getVariable('TEST_WINDLASS'), 'serve', '--config', this.#configPath];
    const child = spawn('setpriv', command, { stdio: ['ignore', 'ignore', 'inherit'], env: { ...process.env, token } });
    this.#process = child;
    await waitUntil(() => {
      assert.equal(child.exitCode, null);
      const socket = connect(this.#port, '127.0.0.1');
      return once(socket, 'connect')
        .then(() => true)
        .catch(() => false)
        .finally(() => socket.destroy());
    });
    return this;
  }

  sendSignal(signal: NodeJS.Signals): void {
    this.#process?.kill(signal);
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    if (this.#process?.kill(signal)) await once(this.#process, 'exit');
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}

/** Returns an `onReconnect` option that appends each error's code to `codes`. */
export function recordCodes(codes: string[]) {
  return ({ error }: { error: { code: string } }) => codes.push(error.code);
}
