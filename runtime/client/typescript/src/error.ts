const transientCodes = [
  // From the server.
  'too-many-connections',
  'shutting-down',
  'lease-lost',
  'timeout',
  'redis-unreachable',
  'redis-unavailable',
  'redis-out-of-memory',
  'internal',
  // From this client.
  'connection-failed',
  'standby',
  'cursor-changed',
] as const;

/** A newer server may send other codes, which are permanent. */
export type ErrorCode =
  | (typeof transientCodes)[number]
  | 'invalid-message'
  | 'unauthorized'
  | 'cursor-invalid'
  | 'cursor-expired'
  | 'cursor-mismatch'
  | 'refused'
  | 'protocol-error'
  | (string & {});

/** The iterator throws a permanent error, and passes a transient error to `onReconnect`. */
export class WindlassError extends Error {
  override readonly name = 'WindlassError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function isTransient(error: WindlassError): boolean {
  return transientCodes.some((code) => code === error.code);
}
