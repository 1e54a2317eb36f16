// The two ends of a channel (§8), each facing an async iterator.

import { Buffer } from "node:buffer";
import { on } from "node:events";

import { ReaderCredit, WriterCredit } from "../wire/credit.mjs";
import { lacking } from "../wire/failure.mjs";
import { toWire } from "./errors.mjs";

/** @type {IteratorReturnResult<undefined>} */
const END = { done: true, value: undefined };

/**
 * A channel's way to its session.
 * @typedef {object} Port
 * @property {(type: string, members: object, chunk?: Uint8Array) => void} send
 * @property {(change: 1 | -1) => void} keepAlive
 * @property {() => void} retire Called once, when the channel has closed.
 */

/** A channel that Python writes. Credit goes back as the chunks are taken. */
export class Inbound {
  /** @type {(() => void) | undefined} */
  onClosed;

  #port;
  #credit;
  #decoder;
  /** @type {Uint8Array[]} */
  #chunks = [];
  /** @type {(() => void)[]} */
  #readers = [];
  /** @type {Error | undefined} */
  #error;

  /**
   * @param {Port} port
   * @param {{ credit: number, encoding?: string }} opening
   */
  constructor(port, { credit, encoding }) {
    this.#port = port;
    this.#credit = new ReaderCredit(credit);
    this.#decoder =
      encoding === "utf-8" ? new TextDecoder("utf-8", { ignoreBOM: true }) : undefined;
    this.closed = false;
  }

  /** Whether it yields strings. */
  get isText() {
    return this.#decoder !== undefined;
  }

  /**
   * @param {number} seq
   * @param {Uint8Array} chunk
   */
  receive(seq, chunk) {
    this.#credit.receive(seq, chunk.length);
    if (!chunk.length) return;
    this.#chunks.push(new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.length));
    this.#readers.shift()?.();
  }

  /** @param {Error} [error] Why, unless this is its natural end. */
  end(error) {
    if (this.closed) return;
    this.closed = true;
    this.#error = error;
    this.#port.retire();
    this.onClosed?.();
    for (const wake of this.#readers.splice(0)) wake();
  }

  /**
   * Stop the writer.
   * @param {import("../wire/failure.mjs").Failure} [why]
   */
  leave(why) {
    const error = why && { code: why.code, message: why.message };
    if (!this.closed) this.#port.send("Channel.Close", { error });
    this.#chunks = [];
    this.end();
  }

  /** @returns {Promise<IteratorResult<Uint8Array | string, undefined>>} */
  async next() {
    for (;;) {
      const chunk = this.#chunks.shift();
      const bytes = this.#credit.consume(chunk?.length ?? 0);
      if (bytes && !this.closed) this.#port.send("Channel.Credit", { bytes });
      if (chunk) {
        const value = this.#decoder?.decode(chunk, { stream: true }) ?? chunk;
        if (value.length) return { done: false, value };
      } else if (this.closed) {
        if (this.#error) throw this.#error;
        return END;
      } else {
        this.#port.keepAlive(1);
        await new Promise((wake) => this.#readers.push(() => wake(undefined)));
        this.#port.keepAlive(-1);
      }
    }
  }

  /** Takes effect at once, even under a `next` that is waiting, which a generator's would not. */
  async return() {
    this.leave();
    return END;
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}

/** A channel that Python reads. Its source is pulled only while there is credit. */
export class Outbound {
  closed = false;

  #port;
  #credit;
  #wake = () => {};
  /** @type {AsyncIterator<unknown> | undefined} */
  #source;

  /**
   * @param {Port} port
   * @param {number} credit
   */
  constructor(port, credit) {
    this.#port = port;
    this.#credit = new WriterCredit(credit);
  }

  /** @param {number} bytes */
  grant(bytes) {
    this.#credit.grant(bytes);
    this.#wake();
  }

  /** The reader has left, or the source has nothing more. */
  end() {
    if (this.closed) return;
    this.closed = true;
    this.#port.retire();
    this.#wake();
    // Nobody is left to tell of a source that fails to close.
    Promise.resolve()
      .then(() => this.#source?.return?.())
      .catch(() => {});
  }

  /** Whether the channel is still open, once it has credit. */
  async #credited() {
    while (!this.#credit.available && !this.closed) {
      this.#port.keepAlive(1);
      await new Promise((wake) => (this.#wake = () => wake(undefined)));
      this.#port.keepAlive(-1);
    }
    return !this.closed;
  }

  /**
   * Send all that the source yields, and then close. Never rejects.
   * @param {AsyncIterable<unknown>} source
   */
  async pump(source) {
    let error;
    try {
      const iterator = (this.#source = source[Symbol.asyncIterator]());
      while (await this.#credited()) {
        const { done, value } = await iterator.next();
        if (done) break;
        let rest = bytesOf(value);
        while (rest.length && (await this.#credited())) {
          const members = this.#credit.spend(rest.length);
          this.#port.send("Channel.Data", members, rest.subarray(0, members.byteLength));
          rest = rest.subarray(members.byteLength);
        }
      }
    } catch (thrown) {
      error = { ...toWire(thrown), data: undefined };
    }
    if (!this.closed) this.#port.send("Channel.Close", { error });
    this.end();
  }
}

/** @param {unknown} piece */
function bytesOf(piece) {
  if (typeof piece === "string") return Buffer.from(piece);
  if (piece instanceof Uint8Array) return piece;
  throw lacking("this stream to Python: a channel holds only bytes or text");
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
