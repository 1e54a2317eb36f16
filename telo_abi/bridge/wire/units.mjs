// The units of a stream of values: a length, and a payload whose root is a list of items.

import { Buffer } from "node:buffer";

import { Attached, readListing, writeListing } from "./attachments.mjs";
import { decode } from "./decode.mjs";
import { Violation } from "./failure.mjs";
import { checkSize, textOf } from "./framing.mjs";

/** Items that will travel together. Each is written at once, since its producer may reuse it. */
export class UnitWriter {
  /** About how many bytes it holds. */
  size = 0;
  /** @type {string[]} */
  #texts = [];
  /** @type {Attached[]} */
  #attached = [];

  /** @param {import("./encode.mjs").Payload} item */
  add(item) {
    checkSize(item);
    for (const { at, entry, data = new Uint8Array() } of item.attached) {
      const copy = new Attached(entry, new Uint8Array(data));
      copy.at = `/${this.#texts.length}${at}`;
      this.#attached.push(copy);
      this.size += data.length;
    }
    this.#texts.push(item.text);
    this.size += item.text.length + 1;
  }

  /** The unit's bytes. It is then empty again. */
  take() {
    const attached = this.#attached.splice(0);
    const text = Buffer.from(`    [${this.#texts.splice(0).join()}]${attached.length ? "\0" : ""}`);
    const unit = attached.length ? Buffer.concat([text, ...writeListing(attached)]) : text;
    unit.writeUInt32BE(unit.length - 4);
    this.size = 0;
    return unit;
  }
}

/** @type {import("./attachments.mjs").Claim} */
function refuseLiveValue() {
  throw new Violation("an item of a stream holds a stream or a resource");
}

/**
 * @param {Buffer} payload A unit, after its length.
 * @param {import("./decode.mjs").Makers} make
 * @returns {unknown[]}
 */
export function readUnit(payload, make) {
  const zero = payload.indexOf(0);
  const listed = zero < 0 ? undefined : readListing(payload.subarray(zero + 1), refuseLiveValue);
  const items = decode(textOf(payload, 0, zero < 0 ? payload.length : zero), make, listed);
  if (Array.isArray(items) && items.length) return items;
  throw new Violation("a unit of a stream is a list of one or more items");
}
