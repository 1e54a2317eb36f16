// Frames and their envelopes (§3.1 to §3.3), with no I/O.

import { Buffer, isUtf8 } from "node:buffer";

import { decode } from "./decode.mjs";
import { FrameError, Violation } from "./failure.mjs";

export const MAX_FRAME = 16 * 1024 * 1024;
export const MAX_CHUNK = 8 * 1024 * 1024;

const HEADER = 9;
const MESSAGE = 1;
const DATA = 2;
const USUAL_SIZE = 64 * 1024;
const LARGEST_KEPT = 4 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);

/**
 * @typedef {{ meta: string, chunk: Buffer | undefined }} Frame
 * @typedef {{ id: number, session: string | null, type: string, payload: any }} Envelope
 */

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
 * @returns {Envelope}
 */
export function readEnvelope({ meta, chunk }, make) {
  let envelope;
  try {
    envelope = decode(meta, make);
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

/** Cuts a stream of bytes into frames. A frame's handler may itself push and take more. */
export class FrameReader {
  /** @type {Buffer} */
  #bytes = NOTHING;
  #at = 0;
  /** @type {Buffer[]} What came later, joined only once it completes a frame. */
  #later = [];
  #laterSize = 0;

  /** Whether a frame has begun and not ended. */
  get midFrame() {
    return this.#bytes.length - this.#at + this.#laterSize > 0;
  }

  /** @param {Buffer} bytes Kept, so the caller must not reuse them. */
  push(bytes) {
    if (this.midFrame) {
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

  /** @returns {Frame | undefined} Undefined until a whole one has come. */
  take() {
    if (!this.#has(4)) return undefined;
    const length = this.#bytes.readUInt32BE(this.#at);
    if (length < 5 || length > MAX_FRAME) throw new Violation(`a frame's length is ${length}`);
    if (!this.#has(4 + length)) return undefined;
    const bytes = this.#bytes;
    const frameClass = bytes[this.#at + 4];
    const start = this.#at + HEADER;
    const middle = start + bytes.readUInt32BE(this.#at + 5);
    const end = (this.#at += 4 + length);
    if (middle > end) throw new Violation("a frame's meta is longer than the frame");
    if (frameClass !== DATA && (frameClass !== MESSAGE || middle !== end)) {
      throw new Violation("a frame is of an unknown class, or is a message that carries data");
    }
    const meta = bytes.toString("utf8", start, middle);
    if (meta.includes("\ufffd") && !isUtf8(bytes.subarray(start, middle))) {
      throw new Violation("a frame's meta is not UTF-8");
    }
    return { meta, chunk: frameClass === DATA ? bytes.subarray(middle, end) : undefined };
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
   * @param {Uint8Array} [chunk]
   */
  put(meta, chunk) {
    const metaBound = meta.length < USUAL_SIZE ? meta.length * 3 : Buffer.byteLength(meta);
    this.#reserve(HEADER + metaBound + (chunk?.length ?? 0));
    const { bytes, end: at } = this;
    const metaLength = bytes.write(meta, at + HEADER);
    if (chunk) bytes.set(chunk, at + HEADER + metaLength);
    this.end += HEADER + metaLength + (chunk?.length ?? 0);
    bytes.writeUInt32BE(this.end - at - 4, at);
    bytes[at + 4] = chunk ? DATA : MESSAGE;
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
