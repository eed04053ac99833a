// Prints the tables of docs/examples/deposits.ts as one line whenever they change. Used by deposits_test.cpp.
//
//   node watch_deposits.ts DATABASE_FILE
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';

const db = new DatabaseSync(process.argv[2]!, { timeout: 60_000 });
while (!db.prepare(`SELECT 1 FROM sqlite_schema WHERE name = 'position'`).get()) await sleep(10);

const selectRows = (table: string) =>
  `SELECT coalesce(group_concat(block_num || ' ' || account || ' ' || quantity, ',' ORDER BY rowid), '') FROM ${table}`;
const query = db.prepare(`SELECT (${selectRows('payouts')}) || '|' || (${selectRows('pending')}) AS state`);
for (let previousState; ; await sleep(10)) {
  const state = query.get()?.state;
  if (state !== previousState) console.log(state);
  previousState = state;
}
