// Writes a value as its typed frame, in one walk.

import { Buffer } from "node:buffer";

import { FrameError } from "./failure.mjs";
import { durationText, timestampText } from "./times.mjs";

/** Marks a plain object that is a CEL value, and not a map. */
export const BRAND = Symbol.for("telo.cel.value");

// The host refuses more than 512 levels, which would end the carrier. A body adds a few.
const DEEPEST = 500;
// Most keys and many values. Testing for these is quicker than a call into `JSON.stringify`.
const PLAIN = /^[ !#-[\]-~]{0,64}$/;

/**
 * Gives a plain value, or a `Written` one, for an object that the frame has no form for.
 * @typedef {(value: any) => unknown} Lower
 */

/** A value that is a frame's text already. */
export class Written {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** A map whose keys need not be strings. */
export class Pairs {
  /** @param {Iterable<[unknown, unknown]>} pairs */
  constructor(pairs) {
    this.pairs = [...pairs];
  }
}

/** @param {string} reason */
function unencodable(reason) {
  return new FrameError("UNENCODABLE", reason);
}

/**
 * @param {string} tag
 * @param {string | undefined} payload Undefined for a value that is out of range.
 */
function tagged(tag, payload) {
  if (payload === undefined) throw unencodable(`the ${tag} is out of range`);
  return `{"$telo":"${tag}","value":"${payload}"}`;
}

/** @param {bigint} value */
export const uint = (value) =>
  new Written(tagged("uint", BigInt.asUintN(64, value) === value ? String(value) : undefined));

/** @param {bigint} nanos Since 1970. */
export const timestamp = (nanos) =>
  new Written(tagged("google.protobuf.Timestamp", timestampText(nanos)));

/** @param {bigint} nanos */
export const duration = (nanos) =>
  new Written(tagged("google.protobuf.Duration", durationText(nanos)));

/** @param {string} text Canonical. */
export const url = (text) => new Written(tagged("Telo.Url", text));

/**
 * Whether it is a map of strings. Fastify's queries inherit from an empty object, and count.
 * @param {any} value
 */
export function isRecord(value) {
  if (typeof value !== "object" || value === null || value[BRAND] !== undefined) return false;
  const parent = Object.getPrototypeOf(value);
  return parent === Object.prototype || parent === null || Object.getPrototypeOf(parent) === null;
}

/**
 * @param {unknown} value
 * @param {Lower} lower
 */
export function encode(value, lower) {
  return write(value, lower, 0);
}

/**
 * @param {any} value
 * @param {Lower} lower
 * @param {number} depth
 * @returns {string}
 */
function write(value, lower, depth) {
  switch (typeof value) {
    case "string":
      return writeString(value);
    case "number":
      if (Object.is(value, -0)) return tagged("double", "-0");
      return Number.isFinite(value) ? String(value) : tagged("double", String(value));
    case "boolean":
      return value ? "true" : "false";
    case "bigint":
      return tagged("int", BigInt.asIntN(64, value) === value ? String(value) : undefined);
    case "object":
      return value === null ? "null" : writeObject(value, lower, depth + 1);
    default:
      throw unencodable(`a value of type ${typeof value} cannot cross to Python`);
  }
}

/** @param {string} text */
function writeString(text) {
  if (PLAIN.test(text)) return `"${text}"`;
  if (!text.isWellFormed()) throw unencodable("a string holds a lone surrogate");
  return JSON.stringify(text);
}

/**
 * @param {any} value
 * @param {Lower} lower
 * @param {number} depth
 */
function writeObject(value, lower, depth) {
  if (depth > DEEPEST) throw unencodable(`a value is cyclic, or more than ${DEEPEST} levels deep`);
  if (Array.isArray(value)) return writeList(value, lower, depth);
  if (isRecord(value)) return writeRecord(value, lower, depth);
  if (value instanceof Written) return value.text;
  if (value instanceof Pairs) return writePairs(value.pairs, lower, depth);
  if (value instanceof Uint8Array) {
    const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return tagged("bytes", bytes.toString("base64url"));
  }
  const lowered = lower(value);
  if (lowered !== undefined) return write(lowered, lower, depth - 1);
  throw unencodable(`a ${value[BRAND] ?? value.constructor?.name} cannot cross to Python`);
}

/**
 * @param {unknown[]} items
 * @param {Lower} lower
 * @param {number} depth
 */
function writeList(items, lower, depth) {
  let text = "[";
  let index = 0;
  try {
    for (; index < items.length; index++) {
      text += (index ? "," : "") + write(items[index], lower, depth);
    }
  } catch (error) {
    throw FrameError.under(error, index);
  }
  return `${text}]`;
}

/**
 * The bridge writes its own bodies in order, and `sort` allocates even then.
 * @param {string[]} keys
 */
function isSorted(keys) {
  for (let at = 1; at < keys.length; at++) if (keys[at - 1] > keys[at]) return false;
  return true;
}

/**
 * A member that is undefined is absent, as JavaScript's authors mean it.
 * @param {Record<string, unknown>} record
 * @param {Lower} lower
 * @param {number} depth
 */
function writeRecord(record, lower, depth) {
  const keys = Object.keys(record);
  if (keys.includes("$telo")) return writePairs(Object.entries(record), lower, depth);
  let text = "";
  let key = "";
  try {
    for (key of isSorted(keys) ? keys : keys.sort()) {
      const member = record[key];
      if (member === undefined) continue;
      text += `${text ? "," : ""}${writeString(key)}:${write(member, lower, depth)}`;
    }
  } catch (error) {
    throw FrameError.under(error, key);
  }
  return `{${text}}`;
}

/**
 * @param {[unknown, unknown][]} pairs
 * @param {Lower} lower
 * @param {number} depth
 * @returns {string}
 */
function writePairs(pairs, lower, depth) {
  const present = pairs.filter(([, member]) => member !== undefined);
  if (present.every(([key]) => typeof key === "string" && key !== "$telo")) {
    return writeRecord(Object.fromEntries(present), lower, depth);
  }
  const seen = new Set();
  const written = present.map(([key, member]) => {
    const keyText = write(key, lower, depth);
    const identity = keyText.replace(/^\{"\$telo":"u?int","value":"(.*)"\}$/, "#$1");
    if (!/^["#tf]/.test(identity)) throw unencodable("a key is a string, bool, int or uint");
    if (seen.has(identity)) throw unencodable("a map repeats a key");
    seen.add(identity);
    try {
      // Its tag and its pairs are two more levels of JSON.
      return [keyText, write(member, lower, depth + 2)];
    } catch (error) {
      throw FrameError.under(error, typeof key === "string" ? key : identity.replace("#", ""));
    }
  });
  written.sort(([left], [right]) => (left < right ? -1 : 1));
  return `{"$telo":"map","value":[${written.map((pair) => `[${pair.join(",")}]`).join(",")}]}`;
}
