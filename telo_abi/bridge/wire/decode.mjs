// Reads a typed frame: V8 parses the JSON, and one walk checks it and replaces the tags in place.

import { Buffer } from "node:buffer";

import { keyIdentity } from "./encode.mjs";
import { FrameError, pointerStep } from "./failure.mjs";
import { readDuration, readTimestamp } from "./times.mjs";
import { isCanonicalUrl } from "./urls.mjs";

/**
 * Makes the values that JavaScript has no type for.
 * @typedef {object} Makers
 * @property {(value: Uint8Array) => unknown} bytes
 * @property {(value: bigint) => unknown} uint
 * @property {(nanos: bigint) => unknown} timestamp
 * @property {(nanos: bigint) => unknown} duration
 * @property {(text: string) => unknown} url
 * @property {(pairs: [unknown, unknown][]) => unknown} map
 * @property {import("./failure.mjs").Failure} [lack] Set for a valid value that this kernel cannot
 *   hold, which fails one message.
 */

// Above anything that the host writes, and well within the stack.
const DEEPEST = 1024;
const WHOLE = /^(?:0|-?[1-9]\d{0,19})$/;
const DOUBLES = new Set(["NaN", "Infinity", "-Infinity", "-0"]);

// How many members the walk has met. `JSON.parse` hides a repeated one, and this count shows it.
let members = 0;

/**
 * @param {string} reason
 * @param {string} [path]
 */
function undecodable(reason, path) {
  return new FrameError("UNDECODABLE", reason, path);
}

/**
 * @param {string} text
 * @param {Makers} make
 * @param {import("./attachments.mjs").Listed[]} [listed]
 * @returns {any}
 */
export function decode(text, make, listed) {
  let root;
  try {
    root = [JSON.parse(text)];
  } catch {
    throw undecodable("the text is not JSON");
  }
  const slots = listed && slotsFor(listed, root);
  members = 0;
  try {
    root[0] = read(root[0], make, 0);
  } catch (error) {
    throw repeatedMember(text) ?? error;
  }
  if (members !== mostMembers(text) && members !== countMembers(text)) throw repeatedMember(text);
  if (slots) for (const slot of slots) slot.holder[slot.key] = slot.make(make);
  return root[0];
}

/**
 * Where each attachment goes. Found before the walk, after which a tagged map may look plain.
 * @param {import("./attachments.mjs").Listed[]} listed
 * @param {unknown[]} root Holds the parsed text.
 */
function slotsFor(listed, root) {
  if (new Set(listed.map(({ at }) => at)).size < listed.length) {
    throw undecodable("two attachments have one pointer");
  }
  return listed.map(({ at, make }) => {
    /** @type {any} */
    let holder = root;
    let key = "0";
    for (const step of at.split("/").slice(1)) {
      holder = holder[key];
      key = step.replaceAll("~1", "/").replaceAll("~0", "~");
      const isPlain = typeof holder === "object" && holder !== null && holder.$telo === undefined;
      if (!isPlain || !Object.hasOwn(holder, key) || /~(?![01])/.test(step)) {
        throw undecodable("an attachment's pointer names nothing", at);
      }
    }
    if (holder[key] !== null) throw undecodable("an attachment's pointer names no null", at);
    return { holder, key, make };
  });
}

/**
 * The index of the quote that ends the string which opens at `start`.
 * @param {string} text
 * @param {number} start
 */
function endOfString(text, start) {
  for (let end = text.indexOf('"', start + 1); ; end = text.indexOf('"', end + 1)) {
    let before = end - 1;
    while (text.charCodeAt(before) === 0x5c) before--;
    if ((end - before) % 2) return end;
  }
}

/**
 * At least as many as the text has: the colons that follow a quote or white space.
 * @param {string} text Valid JSON.
 */
function mostMembers(text) {
  let count = 0;
  for (let at = text.indexOf(":"); at >= 0; at = text.indexOf(":", at + 1)) {
    if (text.charCodeAt(at - 1) <= 0x22) count++;
  }
  return count;
}

/** @param {string} text Valid JSON. */
function countMembers(text) {
  let count = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === 0x22) at = endOfString(text, at);
    else if (code === 0x3a) count++;
  }
  return count;
}

/** @param {string} text Valid JSON. */
function repeatedMember(text) {
  /** @type {{ names: Set<string>, step: any }[]} */
  const open = [];
  let latest = "";
  for (let at = 0; at < text.length; at++) {
    const mark = text[at];
    const inner = open[open.length - 1];
    if (mark === '"') latest = text.slice(at, (at = endOfString(text, at)) + 1);
    else if (mark === "{" || mark === "[") open.push({ names: new Set(), step: 0 });
    else if (mark === "}" || mark === "]") open.pop();
    else if (mark === "," && !inner.names.size) inner.step++;
    else if (mark === ":") {
      inner.step = JSON.parse(latest);
      if (inner.names.has(inner.step)) {
        const path = open.map(({ step }) => pointerStep(step)).join("");
        return undecodable("a member is repeated", path);
      }
      inner.names.add(inner.step);
    }
  }
  return undefined;
}

/**
 * @param {any} node
 * @param {Makers} make
 * @param {number} depth
 * @returns {unknown}
 */
function read(node, make, depth) {
  if (typeof node === "string") {
    if (!node.isWellFormed()) throw undecodable("a string holds a lone surrogate");
  } else if (typeof node === "number") {
    if (!Number.isFinite(node)) throw undecodable("a number is beyond a double");
  } else if (typeof node === "object" && node !== null) {
    if (depth > DEEPEST) throw undecodable(`a value is more than ${DEEPEST} levels deep`);
    if (Array.isArray(node)) return readList(node, make, depth + 1);
    if (node.$telo !== undefined) return readTagged(node, make, depth + 1);
    return readRecord(node, make, depth + 1);
  }
  return node;
}

/**
 * @param {unknown[]} list
 * @param {Makers} make
 * @param {number} depth
 */
function readList(list, make, depth) {
  let index = 0;
  try {
    for (; index < list.length; index++) {
      const item = list[index];
      const value = read(item, make, depth);
      if (value !== item) list[index] = value;
    }
  } catch (error) {
    throw FrameError.under(error, index);
  }
  return list;
}

/**
 * @param {Record<string, unknown>} record
 * @param {Makers} make
 * @param {number} depth
 */
function readRecord(record, make, depth) {
  let key = "";
  try {
    for (key of Object.keys(record)) {
      members++;
      if (!key.isWellFormed()) throw undecodable("a key holds a lone surrogate");
      const member = record[key];
      const value = read(member, make, depth);
      // Even for `__proto__` this sets the own member that `JSON.parse` made.
      if (value !== member) record[key] = value;
    }
  } catch (error) {
    throw FrameError.under(error, key);
  }
  return record;
}

/**
 * @param {Record<string, unknown>} node
 * @param {Makers} make
 * @param {number} depth
 */
function readTagged(node, make, depth) {
  const { $telo: tag, value: payload } = node;
  if (typeof tag !== "string" || payload === undefined || Object.keys(node).length !== 2) {
    throw undecodable("a tagged value has a string `$telo`, a `value` and nothing else");
  }
  members += 2;
  const reader = SCALARS.get(tag);
  if (!reader && tag !== "map") throw undecodable("the tag is unknown", "/$telo");
  let value;
  if (!reader) value = Array.isArray(payload) ? readMap(payload, make, depth) : undefined;
  else if (typeof payload === "string") value = reader(payload, make);
  if (value === undefined) throw undecodable(`this is not how a ${tag} is written`, "/value");
  return value;
}

/**
 * Each gives undefined for any spelling but the canonical one.
 * @type {Map<string, (text: string, make: Makers) => unknown>}
 */
const SCALARS = new Map(
  Object.entries({
    /** @param {string} text */
    int(text) {
      const value = WHOLE.test(text) ? BigInt(text) : undefined;
      return value === undefined || BigInt.asIntN(64, value) !== value ? undefined : value;
    },
    /** @param {string} text @param {Makers} make */
    uint(text, make) {
      const value = WHOLE.test(text) ? BigInt(text) : -1n;
      return BigInt.asUintN(64, value) === value ? make.uint(value) : undefined;
    },
    /** @param {string} text */
    double: (text) => (DOUBLES.has(text) ? Number(text) : undefined),
    /** @param {string} text @param {Makers} make */
    bytes(text, make) {
      const bytes = Buffer.from(text, "base64url");
      // A copy, since a small Buffer is a view of a pool that holds other values.
      return bytes.toString("base64url") === text ? make.bytes(new Uint8Array(bytes)) : undefined;
    },
    /** @param {string} text @param {Makers} make */
    "google.protobuf.Timestamp"(text, make) {
      const nanos = readTimestamp(text);
      return nanos === undefined ? undefined : make.timestamp(nanos);
    },
    /** @param {string} text @param {Makers} make */
    "google.protobuf.Duration"(text, make) {
      const nanos = readDuration(text);
      return nanos === undefined ? undefined : make.duration(nanos);
    },
    /** @param {string} text @param {Makers} make */
    "Telo.Url": (text, make) => (isCanonicalUrl(text) ? make.url(text) : undefined),
  }),
);

/**
 * @param {unknown[]} entries
 * @param {Makers} make
 * @param {number} depth
 */
function readMap(entries, make, depth) {
  const seen = new Set();
  const pairs = entries.map((entry, index) => {
    try {
      if (!Array.isArray(entry) || entry.length !== 2) throw undecodable("an entry is a pair");
      const identity = keyIdentity(entry[0]);
      if (identity === undefined) throw undecodable("a key is a string, bool, int or uint", "/0");
      if (seen.has(identity)) throw undecodable("a map repeats a key", "/0");
      seen.add(identity);
      return /** @type {[unknown, unknown]} */ (readList(entry, make, depth));
    } catch (error) {
      throw FrameError.under(FrameError.under(error, index), "value");
    }
  });
  const plain = pairs.every(([key]) => typeof key === "string" && key !== "$telo");
  return plain ? undefined : make.map(pairs);
}
