// The streams that the kernel gets from the bridge, and those that the bridge makes for Python.

import { on } from "node:events";

import { sdk } from "./sdk.mjs";

/** @type {IteratorReturnResult<undefined>} */
export const END = { done: true, value: undefined };

// On a Stream of ours: its iterator. CEL knows a Stream by its constructor, so this is no subclass.
const ITERATOR = Symbol("iterator");

/**
 * @typedef {AsyncIterableIterator<any> & { isText?: boolean, content?: Uint8Array | string }} Reader
 */

/** @param {Reader} reader */
export function streamOf(reader) {
  const stream = new sdk.Stream(reader);
  stream[ITERATOR] = reader;
  return stream;
}

/**
 * Whether Python made it as a stream of text, which it stays if it goes back.
 * @param {any} stream
 */
export const isText = (stream) => stream[ITERATOR]?.isText === true;

/**
 * A stream that has already ended, which crosses inside its message.
 * @param {Uint8Array | string} content
 */
export function endedStream(content) {
  /** @type {Reader} */
  const reader = {
    content,
    isText: typeof content === "string",
    async next() {
      const value = reader.content;
      reader.content = undefined;
      return value?.length ? { done: false, value } : END;
    },
    async return() {
      reader.content = undefined;
      return END;
    },
    [Symbol.asyncIterator]: () => reader,
  };
  return streamOf(reader);
}

/**
 * All of a stream that `endedStream` made and nobody has read. Undefined for any other.
 * @param {any} stream
 * @returns {Uint8Array | string | undefined}
 */
export const contentOf = (stream) => stream?.[ITERATOR]?.content;

/**
 * The stream that `open` will give. As with a generator, nothing happens until it is read.
 * @param {() => Promise<AsyncIterable<unknown>>} open
 */
export function deferredStream(open) {
  /** @type {AsyncIterator<unknown> | undefined} */
  let source;
  /** @type {Promise<AsyncIterator<unknown>> | undefined} */
  let opening;
  return streamOf({
    next() {
      if (source) return source.next();
      opening ??= open().then((stream) => (source = stream[Symbol.asyncIterator]()));
      return opening.then((opened) => opened.next());
    },
    async return() {
      if (opening) opening.then((opened) => opened.return?.()).catch(() => {});
      else source = { next: async () => END };
      return END;
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  });
}

/**
 * A Node stream's chunks. Unlike its own iterator, this one can be left at any moment, and leaves
 * the stream whole.
 * @param {import("node:stream").Readable} readable
 * @param {() => void} afterwards
 * @returns {AsyncIterable<Uint8Array>}
 */
export function chunksOf(readable, afterwards) {
  /** @type {AsyncIterator<any[]> | undefined} */
  let events;
  const iterator = {
    async next() {
      if (!events) {
        if (readable.readableEnded) return END;
        if (readable.destroyed) throw readable.errored ?? new Error("the stream was closed early");
        events = on(readable, "data", { close: ["end"], highWaterMark: 2 });
        readable.resume();
      }
      const { done, value } = await events.next();
      return done ? END : { value: value[0] };
    },
    async return() {
      await events?.return?.();
      if (events) afterwards();
      return END;
    },
  };
  return { [Symbol.asyncIterator]: () => iterator };
}
