// Frames and their envelopes (§3.1 to §3.3), with no I/O.

import { Buffer, isUtf8 } from "node:buffer";

import { readListing, writeListing } from "./attachments.mjs";
import { decode } from "./decode.mjs";
import { Failure, FrameError, LIMIT, Violation } from "./failure.mjs";

export const MAX_PAYLOAD = 512 * 1024 * 1024;
export const MAX_CHUNK = 8 * 1024 * 1024;

const MAX_FRAME = 16 * 1024 * 1024;
// What a frame or a unit leaves for one value, beside an envelope or the items before it.
const MAX_VALUE = MAX_PAYLOAD - 1024 * 1024;
const HEADER = 9;
const MESSAGE = 1;
const DATA = 2;
const EXTENDED = 3;
const USUAL_SIZE = 64 * 1024;
const LARGEST_KEPT = 4 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);

/**
 * @typedef {{ meta: string, chunk?: Buffer, attached?: Buffer }} Frame
 * @typedef {{ id: number, session: string | null, type: string, payload: any }} Envelope
 */

/**
 * Refuse a payload that no frame or unit could hold.
 * @param {import("./encode.mjs").Payload} payload
 */
export function checkSize({ text, attached }) {
  // Most payloads are far too small to need an exact count.
  let size = 0;
  for (const { at, data } of attached) size += at.length * 6 + 1024 + (data?.length ?? 0);
  if (size + text.length * 3 <= MAX_VALUE) return;
  size = Buffer.byteLength(text);
  for (const piece of writeListing(attached)) size += piece.length;
  if (size <= MAX_VALUE) return;
  const mebibytes = Math.ceil(size / 2 ** 20);
  const reason = `a value of ${mebibytes} MiB for Python is past the limit of 511 MiB; use a stream`;
  throw new Failure(LIMIT, reason);
}

/**
 * @param {Buffer} bytes
 * @param {number} start
 * @param {number} end
 */
export function textOf(bytes, start, end) {
  const text = bytes.toString("utf8", start, end);
  if (!text.includes("\ufffd") || isUtf8(bytes.subarray(start, end))) return text;
  throw new Violation("a message's text is not UTF-8");
}

/**
 * @param {number} id
 * @param {string | null} session One of ours, which never needs escaping.
 * @param {string} type
 * @param {string} payload A typed frame.
 */
export function envelopeText(id, session, type, payload) {
  const named = session === null ? "null" : `"${session}"`;
  return `{"id":${id},"payload":${payload},"session":${named},"type":"${type}"}`;
}

/**
 * @param {Frame} frame
 * @param {import("./decode.mjs").Makers} make
 * @param {import("./attachments.mjs").Claim} claim
 * @returns {Envelope}
 */
export function readEnvelope({ meta, chunk, attached }, make, claim) {
  let envelope;
  try {
    envelope = decode(meta, make, attached && readListing(attached, claim, "/payload"));
  } catch (error) {
    throw error instanceof FrameError ? new Violation(error.message) : error;
  }
  const { id, session, type, payload } = envelope ?? {};
  const isEnvelope =
    Number.isSafeInteger(id) &&
    id >= 0 &&
    (session === null || typeof session === "string") &&
    typeof type === "string" &&
    payload !== undefined &&
    Object.keys(envelope).length === 4;
  if (!isEnvelope) throw new Violation("an envelope is an id, a session, a type and a payload");
  if ((type === "Channel.Data") !== (chunk !== undefined)) {
    throw new Violation("Channel.Data, and nothing else, comes in a data frame");
  }
  if (chunk && (chunk.length !== payload?.byteLength || chunk.length > MAX_CHUNK)) {
    throw new Violation(`a chunk of ${chunk.length} bytes is too long, or not its byteLength`);
  }
  return envelope;
}

/** Cuts a stream of bytes into the pieces that follow each 32-bit length. */
export class Splitter {
  /** @type {Buffer} */
  #bytes = NOTHING;
  #at = 0;
  /** @type {Buffer[]} What came later, joined only once it completes a piece. */
  #later = [];
  #laterSize = 0;

  /** How many bytes have come and not been taken. */
  get size() {
    return this.#bytes.length - this.#at + this.#laterSize;
  }

  /** @param {Buffer} bytes Kept, so the caller must not reuse them. */
  push(bytes) {
    if (this.size) {
      this.#later.push(bytes);
      this.#laterSize += bytes.length;
    } else {
      this.#bytes = bytes;
      this.#at = 0;
    }
  }

  /** @param {number} size */
  #has(size) {
    const left = this.#bytes.length - this.#at;
    if (left >= size) return true;
    if (left + this.#laterSize < size) return false;
    this.#bytes = Buffer.concat([this.#bytes.subarray(this.#at), ...this.#later]);
    this.#later = [];
    this.#at = this.#laterSize = 0;
    return true;
  }

  /**
   * Undefined until a whole piece has come.
   * @param {number} least
   * @param {number} most
   */
  take(least, most) {
    if (!this.#has(4)) return undefined;
    const length = this.#bytes.readUInt32BE(this.#at);
    if (length < least || length > most) throw new Violation(`a stated length is ${length}`);
    if (!this.#has(4 + length)) return undefined;
    return this.#bytes.subarray(this.#at + 4, (this.#at += 4 + length));
  }
}

/** Cuts a stream of bytes into frames. A frame's handler may itself push and take more. */
export class FrameReader {
  /** Whether Session.Extend has been sent. */
  extended = false;
  #splitter = new Splitter();

  /** Whether a frame has begun and not ended. */
  get midFrame() {
    return this.#splitter.size > 0;
  }

  /** @param {Buffer} bytes Kept, so the caller must not reuse them. */
  push(bytes) {
    this.#splitter.push(bytes);
  }

  /** @returns {Frame | undefined} Undefined until a whole one has come. */
  take() {
    const frame = this.#splitter.take(5, this.extended ? MAX_PAYLOAD : MAX_FRAME);
    if (!frame) return undefined;
    const frameClass = frame[0];
    const middle = 5 + frame.readUInt32BE(1);
    if (middle > frame.length) throw new Violation("a frame's meta is longer than the frame");
    const meta = textOf(frame, 5, middle);
    const hasData = middle < frame.length;
    if (frameClass === EXTENDED && this.extended) {
      return hasData ? { meta, attached: frame.subarray(middle) } : { meta };
    }
    if (frame.length > MAX_FRAME) throw new Violation(`a stated length is ${frame.length}`);
    if (frameClass === DATA) return { meta, chunk: frame.subarray(middle) };
    if (frameClass === MESSAGE && !hasData) return { meta };
    throw new Violation("a frame is of an unknown class, or is a message that carries data");
  }
}

/** Frames that wait to be sent, side by side in one buffer so that one write takes them all. */
export class FrameWriter {
  bytes = Buffer.allocUnsafeSlow(USUAL_SIZE);
  start = 0;
  end = 0;

  /** How many bytes wait. */
  get size() {
    return this.end - this.start;
  }

  /**
   * @param {string} meta
   * @param {Uint8Array | Uint8Array[]} [data] A chunk, or a listing and its bytes.
   */
  put(meta, data) {
    const isChunk = data instanceof Uint8Array;
    const pieces = isChunk ? [data] : (data ?? []);
    let room = HEADER + (meta.length < USUAL_SIZE ? meta.length * 3 : Buffer.byteLength(meta));
    for (const piece of pieces) room += piece.length;
    this.#reserve(room);
    const { bytes, end: at } = this;
    const metaLength = bytes.write(meta, at + HEADER);
    this.end += HEADER + metaLength;
    for (const piece of pieces) {
      bytes.set(piece, this.end);
      this.end += piece.length;
    }
    const length = this.end - at - 4;
    bytes.writeUInt32BE(length, at);
    bytes[at + 4] = isChunk ? DATA : data || length > MAX_FRAME ? EXTENDED : MESSAGE;
    bytes.writeUInt32BE(metaLength, at + 5);
  }

  /** @param {number} count How many bytes have been sent. */
  advance(count) {
    this.start += count;
    if (this.size) return;
    this.start = this.end = 0;
    if (this.bytes.length > LARGEST_KEPT) this.bytes = Buffer.allocUnsafeSlow(USUAL_SIZE);
  }

  /** @param {number} room */
  #reserve(room) {
    if (this.end + room <= this.bytes.length) return;
    const wanted = 2 * this.size + room;
    const bytes = wanted > this.bytes.length ? Buffer.allocUnsafeSlow(wanted) : this.bytes;
    this.end = this.bytes.copy(bytes, 0, this.start, this.end);
    this.start = 0;
    this.bytes = bytes;
  }
}
