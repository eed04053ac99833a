export { type ErrorCode, WindlassError } from './error.js';
export type * from './events.js';
export type { CursorLoader, Filter, Reconnection, SubscribeOptions } from './options.js';
export { type Batch, subscribe } from './subscribe.js';
