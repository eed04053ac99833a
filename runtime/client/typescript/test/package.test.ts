import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import * as imported from 'windlass-client';
import { getVariable, runWindlass } from './support.ts';

const require = createRequire(import.meta.url);

test('import and require load the same installed module, which has no dependencies', () => {
  const required = require('windlass-client');
  assert.deepEqual(Object.keys(required), ['WindlassError', 'subscribe']);
  assert.equal(required.WindlassError, imported.WindlassError);
  assert.equal(required.subscribe, imported.subscribe);
  const { packages } = JSON.parse(readFileSync(`${import.meta.dirname}/../package-lock.json`, 'utf8'));
  assert.deepEqual(Object.keys(packages), ['', 'node_modules/windlass-client']);
});

function checkTypes(module: string, sources: Record<string, string>): void {
  const cwd = import.meta.dirname;
  for (const [file, source] of Object.entries(sources)) writeFileSync(`${cwd}/${file}`, source);
  const options = [
    '--ignoreConfig',
    '--noEmit',
    '--strict',
    '--skipDefaultLibCheck',
    '--target',
    'es2022',
    '--module',
    module,
  ];
  const { status, stdout } = spawnSync(getVariable('TEST_TSC'), [...options, ...Object.keys(sources)], {
    cwd,
    encoding: 'utf8',
  });
  assert.equal(status, 0, stdout.slice(0, 4000));
}

const consumerSource = `
  import { type Batch, type ChainEvent, subscribe, WindlassError } from 'windlass-client';
  export function getBlockNum(event: ChainEvent): number {
    // @ts-expect-error A fork event has no block_num.
    event.block_num;
    return event.kind === 'fork' ? event.forked_from_block : event.block_num;
  }
  export const batches: AsyncIterable<Batch> = subscribe({ url: 'ws://127.0.0.1', filters: [{ kind: 'action' }] });
  // @ts-expect-error An action has no table.
  subscribe({ url: 'ws://127.0.0.1', filters: [{ kind: 'action', table: 'accounts' }] });
  export const getError = (error: unknown): WindlassError | null => (error instanceof WindlassError ? error : null);`;

for (const module of ['node16', 'nodenext', 'preserve'])
  test(`ES modules and CommonJS modules compile with --module ${module}`, () => {
    checkTypes(module, { 'consumer.mts': consumerSource, 'consumer.cts': consumerSource });
  });

test('the event types describe every field of the recorded events', async () => {
  const eventsByShape = new Map<string, string>();
  for (const capture of ['features', 'forks']) {
    const path = `${getVariable('TEST_FIXTURES')}/${capture}.ship.gz`;
    for (const line of await runWindlass('decode', path, '--config', getVariable('TEST_CONFIG'))) {
      const event = JSON.parse(line);
      const fields = Object.entries(event).map(
        ([field, value]) => `${field}:${value === null ? 'null' : typeof value}`,
      );
      eventsByShape.set(`${event.kind} ${fields.join()}`, line);
    }
  }
  const kinds = new Set(eventsByShape.values().map((line) => JSON.parse(line).kind));
  assert.deepEqual(kinds, new Set(['action', 'delta', 'native-delta', 'block', 'fork']));
  const declarations = [...eventsByShape.values()].map((line, index) => `const event${index}: ChainEvent = ${line};`);
  checkTypes('nodenext', {
    'events.mts': `import type { ChainEvent } from 'windlass-client';\n${declarations.join('\n')}`,
  });
});
