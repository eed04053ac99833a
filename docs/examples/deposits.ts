// An exchange's deposit service. It pays each deposit exactly once, whichever process crashes, and never pays one that
// a fork removes. Several replicas can share the database. Requires the package windlass-client.
//
//   node deposits.ts URL DATABASE_FILE ACCOUNT...
import { DatabaseSync } from 'node:sqlite';
import { subscribe } from 'windlass-client';

const [url, file, ...accounts] = process.argv.slice(2);
if (!url || !file || accounts.length === 0) throw new Error('usage: deposits.ts URL DATABASE_FILE ACCOUNT...');
const db = new DatabaseSync(file, { timeout: 30_000 });
db.exec(`CREATE TABLE IF NOT EXISTS pending (block_num INTEGER, account TEXT, quantity TEXT, memo TEXT);
         CREATE TABLE IF NOT EXISTS payouts (block_num INTEGER, account TEXT, quantity TEXT, memo TEXT);
         CREATE TABLE IF NOT EXISTS position (id INTEGER PRIMARY KEY, cursor TEXT)`);
const sql = db.createTagStore();
const loadCursor = () => sql.get`SELECT cursor FROM position`?.cursor as string | undefined;

// `account` excludes fake tokens, and `receiver` excludes the notifications that repeat each transfer.
const transfers = { kind: 'action', account: 'eosio.token', name: 'transfer', receiver: 'eosio.token' } as const;
const batches = subscribe({
  url, token: process.env.WINDLASS_TOKEN, subscriptionId: 'deposits', from: 'oldest', finality: 'head',
  cursor: loadCursor,
  filters: accounts.map((to) => ({ ...transfers, data: { to } })),
  onReconnect: ({ error }) => console.warn(error.code, error.message),
});

for await (const { events, cursor, previousCursor, irreversibleBlock } of batches) {
  db.exec('BEGIN IMMEDIATE'); // An exception ends the process, which rolls the transaction back.
  if (loadCursor() !== previousCursor) throw new Error('another replica has changed the stored cursor');
  for (const event of events) {
    if (event.kind === 'fork') sql.run`DELETE FROM pending WHERE block_num > ${event.forked_from_block}`;
    if (event.kind !== 'action') continue;
    if (event.decode_error) throw new Error(`${event.event_id} may be a deposit: ${event.decode_error}`);
    const { to, quantity, memo } = event.data as { to: string; quantity: string; memo: string };
    sql.run`INSERT INTO pending VALUES (${event.block_num}, ${to}, ${quantity}, ${memo})`;
  }
  sql.run`INSERT INTO payouts SELECT * FROM pending WHERE block_num <= ${irreversibleBlock}`;
  sql.run`DELETE FROM pending WHERE block_num <= ${irreversibleBlock}`;
  sql.run`REPLACE INTO position VALUES (1, ${cursor})`;
  db.exec('COMMIT');
}
