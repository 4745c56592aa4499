// Promises that are settled by events, and waits that an AbortSignal can end.
import { abortError, ignore } from "./errors.js";

export class Deferred<T> {
  resolve!: (value: T) => void;
  reject!: (error: Error) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor() {
    // The user need not await every promise that is on offer.
    this.promise.catch(ignore);
  }
}

/** Calls `action` once `signal` is aborted, at once if it already is. Returns how to stop that. */
export function onAbort(signal: AbortSignal | undefined, action: (error: Error) => void) {
  if (!signal) return ignore;

  const listener = () => action(abortError(signal));
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener, { once: true });
  return () => signal.removeEventListener("abort", listener);
}

/** Stops the waiting, and not the work. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, reject);
    promise.finally(stop).then(resolve, reject);
  });
}
