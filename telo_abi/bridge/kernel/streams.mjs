// The two ends of a channel (§8), each facing an async iterator.

import { Buffer } from "node:buffer";
import process from "node:process";
import { toWire } from "../sdk/errors.mjs";
import { END } from "../sdk/iterables.mjs";
import { ReaderCredit, WriterCredit } from "../wire/credit.mjs";
import { Violation } from "../wire/failure.mjs";
import { MAX_PAYLOAD, Splitter } from "../wire/framing.mjs";
import { UnitWriter } from "../wire/units.mjs";

// A unit this large leaves without waiting for the items that are ready behind it.
const FULL_UNIT = 64 * 1024;

/** @typedef {{ bytes: Buffer, values: boolean | undefined }} Chunk */

/**
 * A channel's way to its session.
 * @typedef {object} Port
 * @property {(type: string, members: object, chunk?: Uint8Array) => void} send
 * @property {(change: 1 | -1) => void} keepAlive
 * @property {() => void} retire Called once, when the channel has closed.
 * @property {(item: unknown) => import("../wire/encode.mjs").Payload} encode
 * @property {(unit: Buffer) => unknown[]} decode
 * @property {(error: unknown) => Error} fail What the reader gets. A violation ends the carrier.
 */

/** A channel that Python writes. Credit goes back as the chunks are taken. */
export class Inbound {
  closed = false;
  /** Whether anyone has begun to read it. */
  touched = false;
  /** @type {(() => void) | undefined} */
  onClosed;

  #port;
  #credit;
  #decoder;
  /** @type {Chunk[]} */
  #chunks = [];
  /** @type {Chunk[]} Those that are next, last first, since `shift` is slow on a long array. */
  #oldest = [];
  #units = new Splitter();
  /** @type {unknown[]} What has been read from the chunks, of which `#taken` are gone. */
  #items = [];
  #taken = 0;
  /** The bytes that have been taken from the chunks, and are not yet counted as read. */
  #uncounted = 0;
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
  }

  /** Whether its raw chunks are text. */
  get isText() {
    return this.#decoder !== undefined;
  }

  /**
   * @param {{ seq: number, values?: boolean }} data The body of Channel.Data.
   * @param {Buffer} bytes
   */
  receive({ seq, values }, bytes) {
    this.#credit.receive(seq, bytes.length);
    if (!bytes.length) return;
    this.#chunks.push({ bytes, values });
    this.#wake();
  }

  #wake() {
    for (const wake of this.#readers.splice(0)) wake();
  }

  /** @param {Error} [error] Why, unless this is its natural end. */
  end(error) {
    if (this.closed) return;
    this.closed = true;
    this.#error = error;
    this.#port.retire();
    this.onClosed?.();
    this.#wake();
  }

  /**
   * Stop the writer.
   * @param {import("../wire/failure.mjs").Failure} [why] What it and any later reader are told.
   */
  leave(why) {
    const error = why && { code: why.code, message: why.message };
    if (!this.closed) this.#port.send("Channel.Close", { error });
    this.#chunks = [];
    this.#oldest = [];
    this.#items = [];
    this.#units = new Splitter();
    this.end();
    if (why) this.#error = this.#port.fail(why);
  }

  /** @returns {IteratorYieldResult<unknown> | undefined} The next item, if it has been read. */
  poll() {
    if (this.#taken >= this.#items.length) return undefined;
    const value = this.#items[this.#taken++];
    // A byte is kept back for each item that is left, so credit flows while a slow reader works.
    this.#acknowledge(this.#items.length - this.#taken + this.#units.size);
    return { done: false, value };
  }

  /**
   * @param {number} kept How many bytes still count as unread.
   * @param {boolean} [waiting]
   */
  #acknowledge(kept, waiting) {
    if (this.closed) return;
    const read = Math.max(this.#uncounted - kept, 0);
    this.#uncounted -= read;
    const bytes = this.#credit.consume(read, waiting);
    if (bytes) this.#port.send("Channel.Credit", { bytes });
  }

  /** Read the next unit or chunk. False if there is none. */
  #advance() {
    const unit = this.#units.take(1, MAX_PAYLOAD);
    if (!this.#oldest.length) this.#oldest = this.#chunks.splice(0).reverse();
    const chunk = unit ? undefined : this.#oldest.pop();
    this.#uncounted += chunk?.bytes.length ?? 0;
    this.#items = [];
    this.#taken = 0;
    if (unit) this.#items = this.#port.decode(unit);
    else if (chunk?.values) this.#units.push(chunk.bytes);
    else if (this.#units.size && (chunk || (this.closed && !this.#error))) {
      throw new Violation("a unit of a stream was cut short");
    } else if (chunk) {
      const { buffer, byteOffset, length } = chunk.bytes;
      const raw = new Uint8Array(buffer, byteOffset, length);
      const piece = this.#decoder?.decode(raw, { stream: true }) ?? raw;
      if (piece.length) this.#items = [piece];
    } else if (this.closed && !this.#error) {
      // A last character that was cut short becomes U+FFFD, as it would anywhere else.
      const rest = this.#decoder?.decode();
      if (rest) this.#items = [rest];
    }
    return Boolean(unit ?? chunk) || this.#items.length > 0;
  }

  /** @returns {Promise<IteratorResult<any, undefined>>} */
  async next() {
    this.touched = true;
    for (;;) {
      const ready = this.poll();
      if (ready) return ready;
      try {
        if (this.#advance()) continue;
      } catch (error) {
        this.leave();
        this.#error = this.#port.fail(error);
      }
      if (this.#error) throw this.#error;
      if (this.closed) return END;
      this.#acknowledge(0, true);
      this.#port.keepAlive(1);
      await new Promise((wake) => this.#readers.push(() => wake(undefined)));
      this.#port.keepAlive(-1);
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
  #carriesValues;
  #isRead = false;
  #unit = new UnitWriter();
  /** @type {{ bytes: Uint8Array, values?: true }[]} What waits for credit. */
  #unsent = [];
  #wake = () => {};
  /** @type {AsyncIterator<unknown> | undefined} */
  #source;

  /**
   * @param {Port} port
   * @param {{ credit: number, purpose: string }} opening
   */
  constructor(port, { credit, purpose }) {
    this.#port = port;
    this.#credit = new WriterCredit(credit);
    this.#carriesValues = purpose === "stream";
  }

  /** @param {number} bytes */
  grant(bytes) {
    this.#isRead = true;
    this.#credit.grant(bytes);
    this.#flush();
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

  /** Send as much of what has been pulled as the credit allows. */
  #flush = () => {
    if (this.#unit.size) this.#unsent.push({ bytes: this.#unit.take(), values: true });
    while (this.#unsent.length && this.#credit.available && !this.closed) {
      const [first] = this.#unsent;
      const { seq, byteLength } = this.#credit.spend(first.bytes.length);
      const members = { seq, byteLength, values: first.values };
      this.#port.send("Channel.Data", members, first.bytes.subarray(0, byteLength));
      first.bytes = first.bytes.subarray(byteLength);
      if (!first.bytes.length) this.#unsent.shift();
    }
  };

  /** @param {number} spare How much credit must be left once everything has been sent. */
  async #drain(spare) {
    this.#flush();
    while (!this.closed && (this.#unsent.length || this.#credit.available < spare)) {
      // A reader that has not begun may never come, which is no reason to keep Node up.
      const isAwaited = this.#isRead && this.#carriesValues;
      if (isAwaited) this.#port.keepAlive(1);
      await new Promise((wake) => (this.#wake = () => wake(undefined)));
      if (isAwaited) this.#port.keepAlive(-1);
    }
  }

  /** @param {any} item */
  #add(item) {
    if (this.#carriesValues && !(item instanceof Uint8Array)) {
      // A tick comes once every promise that is ready has run, so no item waits for a later one.
      if (!this.#unit.size) process.nextTick(this.#flush);
      return this.#unit.add(this.#port.encode(item));
    }
    this.#flush();
    const bytes = item instanceof Uint8Array ? item : Buffer.from(item);
    if (bytes.length) this.#unsent.push({ bytes });
    this.#flush();
  }

  /**
   * Send all that the source yields, and then close. Never rejects.
   * @param {AsyncIterable<unknown>} source
   */
  async pump(source) {
    let error;
    try {
      const iterator = (this.#source = source[Symbol.asyncIterator]());
      for (;;) {
        const room = Math.min(FULL_UNIT, this.#credit.available);
        if (this.#unsent.length || this.#unit.size >= room) await this.#drain(1);
        const { done, value } = this.closed ? END : await iterator.next();
        if (done) break;
        this.#add(value);
      }
    } catch (thrown) {
      error = toWire(thrown);
    }
    await this.#drain(0);
    try {
      if (!this.closed) this.#port.send("Channel.Close", { error });
    } catch {
      this.#port.send("Channel.Close", { error: { ...error, data: undefined } });
    }
    this.end();
  }
}
