/** Settles as `value` does, or rejects with the reason of `signal` as soon as it is aborted. */
export async function waitFor<T>(value: T | PromiseLike<T>, signal: AbortSignal | undefined): Promise<T> {
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const onAbort = () => reject(signal?.reason);
  if (signal?.aborted) onAbort();
  signal?.addEventListener('abort', onAbort);
  Promise.resolve(value).then(resolve, reject);
  try {
    return await promise;
  } finally {
    signal?.removeEventListener('abort', onAbort);
  }
}

export async function sleep(delayMs: number, signal: AbortSignal | undefined): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  const timer = setTimeout(resolve, delayMs);
  try {
    await waitFor(promise, signal);
  } finally {
    clearTimeout(timer);
  }
}
