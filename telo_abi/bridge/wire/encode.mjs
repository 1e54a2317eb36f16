// Writes a value as a payload: one walk checks it and puts in the tags, and V8 writes the JSON.

import { Buffer } from "node:buffer";

import { Attached, FEWEST_BYTES, packNumbers } from "./attachments.mjs";
import { columnsOf } from "./columns.mjs";
import { Failure, FrameError, LIMIT, pointerStep } from "./failure.mjs";
import { durationText, timestampText } from "./times.mjs";

/** Marks a plain object that is a CEL value, and not a map. */
export const BRAND = Symbol.for("telo.cel.value");

// The host refuses more than 512 levels, which would end the carrier. A body adds a few.
const DEEPEST = 500;

/**
 * Gives a plain, `Tagged` or `Attached` value for an object that the frame has no form for.
 * @typedef {(value: any) => unknown} Lower
 *
 * @typedef {{ text: string, attached: Attached[] }} Payload
 *
 * @typedef {object} Walk
 * @property {Lower} lower
 * @property {(value: object) => unknown} identify Is truthy for a live object that looks like a map.
 * @property {Attached[] | undefined} attached Undefined where no pointer can reach.
 */

/** A tagged value, as the frame holds it. */
export class Tagged {
  /**
   * @param {string} tag
   * @param {unknown} payload Undefined for a value that is out of range.
   */
  constructor(tag, payload) {
    if (payload === undefined) throw unencodable(`the ${tag} is out of range`);
    this.$telo = tag;
    this.value = payload;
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

/** @param {bigint} value */
export const uint = (value) =>
  new Tagged("uint", BigInt.asUintN(64, value) === value ? String(value) : undefined);

/** @param {bigint} nanos Since 1970. */
export const timestamp = (nanos) => new Tagged("google.protobuf.Timestamp", timestampText(nanos));

/** @param {bigint} nanos */
export const duration = (nanos) => new Tagged("google.protobuf.Duration", durationText(nanos));

/** @param {string} text Canonical. */
export const url = (text) => new Tagged("Telo.Url", text);

/**
 * Whether it is a map of strings. Fastify's queries inherit from an empty object, and count.
 * @param {any} value
 */
export function isRecord(value) {
  if (typeof value !== "object" || value === null || value[BRAND] !== undefined) return false;
  const parent = Object.getPrototypeOf(value);
  return parent === Object.prototype || parent === null || Object.getPrototypeOf(parent) === null;
}

/** @param {any} value */
const isData = (value) => isRecord(value) && !value[Symbol.asyncIterator];

/**
 * Members keep their order, which the extension allows.
 * @param {unknown} value
 * @param {Lower} lower
 * @param {Walk["identify"]} identify
 * @returns {Payload}
 */
export function encode(value, lower, identify = () => false) {
  /** @type {Attached[]} */
  const attached = [];
  const json = asJson(value, { lower, identify, attached }, 0);
  try {
    return { text: JSON.stringify(json), attached };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new Failure(LIMIT, "a value for Python is past the limit of 511 MiB; use a stream");
  }
}

/**
 * The value itself if its JSON is its frame, or else a copy of as much as must change.
 * @param {any} value
 * @param {Walk} walk
 * @param {number} depth
 * @returns {unknown}
 */
function asJson(value, walk, depth) {
  switch (typeof value) {
    case "string":
      if (value.isWellFormed()) return value;
      throw unencodable("a string holds a lone surrogate");
    case "number":
      if (Object.is(value, -0)) return new Tagged("double", "-0");
      return Number.isFinite(value) ? value : new Tagged("double", String(value));
    case "boolean":
      return value;
    case "bigint":
      return new Tagged("int", BigInt.asIntN(64, value) === value ? String(value) : undefined);
    case "object":
      return value === null ? null : objectAsJson(value, walk, depth + 1);
    default:
      throw unencodable(`a value of type ${typeof value} cannot cross to Python`);
  }
}

/**
 * @param {any} value
 * @param {Walk} walk
 * @param {number} depth
 */
function objectAsJson(value, walk, depth) {
  if (depth > DEEPEST) throw unencodable(`a value is cyclic, or more than ${DEEPEST} levels deep`);
  if (Array.isArray(value)) return listAsJson(value, walk, depth);
  if (isData(value) && !walk.identify(value)) return recordAsJson(value, walk, depth);
  if (value instanceof Tagged) return value;
  if (value instanceof Pairs) return pairsAsJson(value.pairs, walk, depth);
  if (value instanceof Attached) return attach(value, walk);
  if (value instanceof Uint8Array) {
    const bytes = value.length;
    if (walk.attached && bytes >= FEWEST_BYTES) return attach(new Attached({ bytes }, value), walk);
    const view = Buffer.from(value.buffer, value.byteOffset, bytes);
    return new Tagged("bytes", view.toString("base64url"));
  }
  const isTypedArray = ArrayBuffer.isView(value) && !(value instanceof DataView);
  const lowered = isTypedArray ? Array.from(/** @type {any} */ (value)) : walk.lower(value);
  if (lowered !== undefined) return asJson(lowered, walk, depth - 1);
  throw unencodable(`a ${value[BRAND] ?? value.constructor?.name} cannot cross to Python`);
}

/**
 * @param {Attached} value
 * @param {Walk} walk
 */
function attach(value, { attached }) {
  if (!attached) throw unencodable("a stream or a resource cannot be in a map with such keys");
  attached.push(value);
  return null;
}

/**
 * Put a step before the pointers of the attachments from `first` on, and give their end.
 * @param {Walk} walk
 * @param {number} first
 * @param {string | number} step
 */
function locate({ attached = [] }, first, step) {
  for (let at = first; at < attached.length; at++) {
    attached[at].at = pointerStep(step) + attached[at].at;
  }
  return attached.length;
}

/**
 * @param {unknown[]} list
 * @param {Walk} walk
 * @param {number} depth
 */
function listAsJson(list, walk, depth) {
  const packed = walk.attached && packNumbers(list);
  if (packed) return attach(packed, walk);
  const table = walk.attached && depth < DEEPEST && columnsOf(list, isData);
  if (table) return tableAsJson(table, walk, depth);
  let json = "toJSON" in list ? Array.from(list) : list;
  let located = walk.attached?.length ?? 0;
  let index = 0;
  try {
    for (; index < list.length; index++) {
      const given = list[index];
      const item = asJson(given, walk, depth);
      if (item === given) continue;
      if (json === list) json = Array.from(list);
      json[index] = item;
      located = locate(walk, located, index);
    }
  } catch (error) {
    throw FrameError.under(error, index);
  }
  return json;
}

/**
 * @param {{ keys: string[], columns: unknown[][] }} table
 * @param {Walk} walk
 * @param {number} depth
 */
function tableAsJson({ keys, columns }, walk, depth) {
  let located = walk.attached?.length ?? 0;
  const json = columns.map((column, index) => {
    const written = asJson(column, walk, depth);
    located = locate(walk, located, index);
    return written;
  });
  attach(new Attached({ keys }), walk);
  return json;
}

/**
 * A member that is undefined is absent, as JavaScript's authors mean it.
 * @param {Record<string, unknown>} record
 * @param {Walk} walk
 * @param {number} depth
 */
function recordAsJson(record, walk, depth) {
  if (record.$telo !== undefined) return pairsAsJson(Object.entries(record), walk, depth);
  let json = record.toJSON === undefined ? record : { ...record };
  let located = walk.attached?.length ?? 0;
  let key = "";
  try {
    for (key of Object.keys(record)) {
      const given = record[key];
      if (given === undefined) continue;
      if (!key.isWellFormed()) throw unencodable("a key holds a lone surrogate");
      const member = asJson(given, walk, depth);
      if (member === given) continue;
      if (json === record) json = { ...record };
      // Even for `__proto__` this sets the own member that the copy has.
      json[key] = member;
      located = locate(walk, located, key);
    }
  } catch (error) {
    throw FrameError.under(error, key);
  }
  return json;
}

/**
 * What makes two keys the same one, or undefined for a node of JSON that is no key.
 * @param {any} node
 */
export function keyIdentity(node) {
  if (typeof node === "string") return `"${node}`;
  if (typeof node === "boolean") return `?${node}`;
  return node?.$telo === "int" || node?.$telo === "uint" ? `#${node.value}` : undefined;
}

/**
 * @param {[unknown, unknown][]} pairs
 * @param {Walk} walk
 * @param {number} depth
 * @returns {unknown}
 */
function pairsAsJson(pairs, walk, depth) {
  const present = pairs.filter(([, member]) => member !== undefined);
  if (present.every(([key]) => typeof key === "string" && key !== "$telo")) {
    return recordAsJson(Object.fromEntries(present), walk, depth);
  }
  const inside = { ...walk, attached: undefined };
  const seen = new Set();
  const written = present.map(([given, member]) => {
    const key = asJson(given, inside, depth);
    const identity = keyIdentity(key);
    if (identity === undefined) throw unencodable("a key is a string, bool, int or uint");
    if (seen.has(identity)) throw unencodable("a map repeats a key");
    seen.add(identity);
    try {
      // Its tag and its pairs are two more levels of JSON.
      return [key, asJson(member, inside, depth + 2)];
    } catch (error) {
      throw FrameError.under(error, identity.slice(1));
    }
  });
  return new Tagged("map", written);
}
