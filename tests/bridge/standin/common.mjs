// What both shapes of the SDK export, as far as the bridge uses it.

export const IDENTITY = Symbol("identity");

export const getRefIdentity = (instance) => instance[IDENTITY];

export class InvokeError extends Error {
  constructor(code, message, data) {
    super(message);
    Object.assign(this, { code, data });
  }
}

export const isInvokeError = (error) => error instanceof InvokeError;

export class Stream {
  #source;

  constructor(source) {
    this.#source = source;
  }

  [Symbol.asyncIterator]() {
    return this.#source[Symbol.asyncIterator]();
  }
}

export function createCancellationSource() {
  const listeners = new Set();
  const controller = new AbortController();
  const token = {
    signal: controller.signal,
    isCancelled: false,
    listeners,
    onCancelled(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
  return {
    token,
    context: { cancellation: token },
    cancel(reason) {
      Object.assign(token, { isCancelled: true, reason });
      controller.abort(reason);
      for (const listener of listeners) listener(reason);
    },
    dispose: () => listeners.clear(),
  };
}

export const UNCANCELLABLE_CONTEXT = createCancellationSource().context;
