// The events of the stream. docs/events.md in the windlass repository describes each field.

export type JsonValue = string | number | boolean | null | JsonValue[] | JsonObject;
export type JsonObject = { [field: string]: JsonValue };

/** Any event. `kind` selects the member. */
export type ChainEvent = ActionEvent | DeltaEvent | NativeDeltaEvent | BlockEvent | ForkEvent;

interface EventFields {
  event_id: string;
  chain_id: string;
}

interface BlockFields extends EventFields {
  block_num: number;
  block_id: string;
  /** UTC without a zone suffix. Null for the first block of a node that was started from a snapshot file. */
  block_time: string | null;
  /** Marks the block's last published event, which a filter may exclude. */
  last_in_block?: true;
}

interface PayloadFields {
  /** Why the payload could not be decoded. The decoded value is then `{}`. */
  decode_error?: string;
  /** The payload's bytes, if the decoded value may be incomplete or wrong. */
  raw_hex?: string;
  /** The ABI may differ from the one that was active at this block. */
  abi_guessed?: true;
}

export interface ActionReceipt {
  /** Differs from the action's `account` in a notification. */
  receiver: string;
  actDigest: string;
  globalSequence: string;
  recvSequence: string;
  codeSequence: number;
  abiSequence: number;
  authSequence: { account: string; sequence: string }[];
}

export interface ActionEvent extends BlockFields, PayloadFields {
  kind: 'action';
  transaction_id: string;
  account: string;
  name: string;
  authorization: { actor: string; permission: string }[];
  /** An object, unless the ABI gives the action a type that is not a struct. */
  data: JsonValue;
  action_ordinal: number;
  creator_action_ordinal: number;
  global_sequence: string;
  context_free: boolean;
  elapsed: number;
  console: string;
  account_ram_deltas: { account: string; delta: number }[];
  receipt: ActionReceipt;
  return_value?: JsonValue;
  return_value_hex?: string;
}

/** A changed row of a contract's table. */
export interface DeltaEvent extends BlockFields, PayloadFields {
  kind: 'delta';
  code: string;
  scope: string;
  table: string;
  primary_key: string;
  payer: string;
  /** An object, unless the ABI gives the table a type that is not a struct. A removed row has its last value. */
  value: JsonValue;
  present: boolean;
}

/** A changed row of a State History table other than `contract_row`. */
export interface NativeDeltaEvent extends BlockFields, PayloadFields {
  kind: 'native-delta';
  table: string;
  lookup_key: string;
  data: JsonObject;
  present: boolean;
}

/** Ends each block if the indexer has `publish.blockEvents` set. */
export interface BlockEvent extends BlockFields {
  kind: 'block';
  previous_id: string | null;
  producer: string | null;
  last_irreversible: number;
  event_count: number;
}

export interface ForkEvent extends EventFields {
  kind: 'fork';
  /** The last block that remains valid. Roll back everything above it. */
  forked_from_block: number;
  /** The id of the first replacement block, or null if the server does not know it. */
  new_head_block_id: string | null;
  /** Absent if the chain switched branches. */
  cause?: 'redis-restart' | 'reset';
}
