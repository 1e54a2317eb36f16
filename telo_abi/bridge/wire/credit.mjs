// The arithmetic of a channel's credit and sequence (§8), as in telo_abi/protocol/credit.py.

import { Violation } from "./failure.mjs";
import { MAX_CHUNK } from "./framing.mjs";

const MAX_FIRST_CREDIT = 64 * 1024 * 1024;
// What a reader grants to a writer that opened with no credit.
const DEFAULT_WINDOW = 256 * 1024;
const PROMPT_MS = 1000;

/** How much a writer may still send. */
export class WriterCredit {
  #seq = 0;

  /** @param {number} first */
  constructor(first) {
    this.available = first;
  }

  /** @param {number} bytes The reader's Channel.Credit. */
  grant(bytes) {
    this.available += bytes;
  }

  /**
   * The members of the next Channel.Data. There must be some credit.
   * @param {number} wanted
   */
  spend(wanted) {
    const byteLength = Math.min(wanted, this.available, MAX_CHUNK);
    this.available -= byteLength;
    return { seq: this.#seq++, byteLength };
  }
}

/** Holds a writer to its credit, and says when to give it more. */
export class ReaderCredit {
  #available;
  #window;
  #owed;
  #dueAt = 0;
  #seq = 0;

  /** @param {number} first */
  constructor(first) {
    if (first > MAX_FIRST_CREDIT) throw new Violation(`a first credit of ${first} is too much`);
    this.#available = first;
    this.#window = first || DEFAULT_WINDOW;
    this.#owed = this.#window - first;
  }

  /**
   * Count a chunk, which must be the next one and within the credit.
   * @param {number} seq
   * @param {number} size
   */
  receive(seq, size) {
    if (seq !== this.#seq++) throw new Violation(`a channel's chunk ${seq} is out of order`);
    if ((this.#available -= size) < 0) throw new Violation("a chunk exceeds its credit");
  }

  /**
   * Count bytes as read, and give the credit to send now. It goes back in halves of the window,
   * and also at the first read, each second and before a wait, or Python would take it as stalled.
   * @param {number} size
   * @param {boolean} [waiting]
   */
  consume(size, waiting) {
    const owed = (this.#owed += size);
    if (!owed) return 0;
    const now = performance.now();
    if (!waiting && owed * 2 < this.#window && now < this.#dueAt) return 0;
    this.#dueAt = now + PROMPT_MS;
    this.#owed = 0;
    this.#available += owed;
    return owed;
  }
}
