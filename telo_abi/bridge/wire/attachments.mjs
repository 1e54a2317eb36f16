// What rides beside a payload's text: a listing, a zero byte, and the bytes that the listing names.

import { Buffer, isUtf8 } from "node:buffer";
import { getHeapStatistics } from "node:v8";

import { Failure, LIMIT, Violation } from "./failure.mjs";

// Below these sizes the text is the quicker way.
const FEWEST_NUMBERS = 32;
export const FEWEST_BYTES = 256;
const MOST_DIMENSIONS = 32;
// Unpacked numbers take many times their bytes, and a full heap would end the kernel.
const MOST_HEAP = getHeapStatistics().heap_size_limit / 2;
// V8 keeps a longer array as a hash table.
const LONGEST_LIST = 2 ** 25;

/** A value that the text holds as null. */
export class Attached {
  /** Its JSON Pointer, which the encoder builds on its way out of the value. */
  at = "";

  /**
   * @param {object} entry Its entry in the listing, but for `at`.
   * @param {Uint8Array} [data]
   */
  constructor(entry, data) {
    this.entry = entry;
    this.data = data;
  }
}

/**
 * The pieces that follow a payload's text.
 * @param {Attached[]} attached
 * @returns {Uint8Array[]}
 */
export function writeListing(attached) {
  const listing = JSON.stringify(attached.map(({ at, entry }) => ({ at, ...entry })));
  return [Buffer.from(`${listing}\0`), ...attached.flatMap(({ data }) => (data ? [data] : []))];
}

/**
 * The innermost lists, or false unless all have the shape and hold only numbers of the type.
 * @param {unknown} list
 * @param {number[]} shape
 * @param {string} type
 * @param {any[][]} rows
 * @returns {boolean}
 */
function gatherRows(list, shape, type, rows, depth = 0) {
  if (!Array.isArray(list) || list.length !== shape[depth]) return false;
  const isRow = depth === shape.length - 1;
  for (let at = 0; at < list.length; at++) {
    const item = list[at];
    if (isRow ? !isNumberOf(type, item) : !gatherRows(item, shape, type, rows, depth + 1)) {
      return false;
    }
  }
  if (isRow) rows.push(list);
  return true;
}

/** @type {(type: string, item: unknown) => boolean} */
const isNumberOf = (type, item) =>
  type === "f64"
    ? typeof item === "number"
    : typeof item === "bigint" && BigInt.asIntN(64, item) === item;

/**
 * Undefined unless the list is long, rectangular, and all doubles or all ints.
 * @param {unknown[]} list
 */
export function packNumbers(list) {
  /** @type {unknown} */
  let first = list;
  let count = 1;
  const shape = [];
  for (; Array.isArray(first) && shape.length < MOST_DIMENSIONS; first = first[0]) {
    shape.push(first.length);
    count *= first.length;
  }
  if (count < FEWEST_NUMBERS) return undefined;
  const numbers = typeof first === "number" ? "f64" : "i64";
  /** @type {any[][]} */
  const rows = [];
  if (!gatherRows(list, shape, numbers, rows)) return undefined;
  const view = new DataView(new ArrayBuffer(count * 8));
  let offset = 0;
  for (const row of rows) {
    for (let at = 0; at < row.length; at++, offset += 8) {
      if (numbers === "f64") view.setFloat64(offset, row[at], true);
      else view.setBigInt64(offset, row[at], true);
    }
  }
  return new Attached({ numbers, shape }, new Uint8Array(view.buffer));
}

/**
 * Each type's width, and how to read a row of it. Each has its own loop, which keeps it unboxed.
 * @type {Map<unknown, [number, (view: DataView, offset: number, row: unknown[]) => void]>}
 */
const NUMBERS = new Map([
  [
    "f64",
    [
      8,
      (view, offset, row) => {
        for (let at = 0; at < row.length; at++) row[at] = view.getFloat64(offset + at * 8, true);
      },
    ],
  ],
  [
    "f32",
    [
      4,
      (view, offset, row) => {
        for (let at = 0; at < row.length; at++) row[at] = view.getFloat32(offset + at * 4, true);
      },
    ],
  ],
  ["i64", [8, integers((view, offset) => view.getBigInt64(offset, true), 8)]],
  ["i32", [4, integers((view, offset) => BigInt(view.getInt32(offset, true)), 4)]],
]);

/**
 * @param {(view: DataView, offset: number) => bigint} read
 * @param {number} width
 * @returns {(view: DataView, offset: number, row: unknown[]) => void}
 */
function integers(read, width) {
  return (view, offset, row) => {
    for (let at = 0; at < row.length; at++) row[at] = read(view, offset + at * width);
  };
}

/**
 * @param {{ numbers: string, shape: number[] }} entry
 * @param {Buffer} data
 */
function unpackNumbers({ numbers, shape }, data) {
  const [width, fill] = /** @type {[number, Function]} */ (NUMBERS.get(numbers));
  const view = new DataView(data.buffer, data.byteOffset, data.length);
  let offset = 0;
  /** @type {(depth: number) => unknown[]} */
  const list = (depth) => {
    const length = shape[depth];
    if (depth < shape.length - 1) return Array.from({ length }, () => list(depth + 1));
    const row = new Array(length);
    fill(view, offset, row);
    offset += length * width;
    return row;
  };
  return list(0);
}

/**
 * About how much of V8's heap an entry's lists will take.
 * @param {{ numbers?: string, shape?: number[] }} entry
 */
function heapFor({ numbers, shape = [] }) {
  let count = 1;
  let lists = 0;
  for (const length of shape) {
    if (length > LONGEST_LIST) return Infinity;
    lists += count;
    count *= length;
  }
  return lists * 56 + count * (numbers?.startsWith("i") ? 32 : 8);
}

/** @type {(size: any, least?: number) => boolean} */
const isSize = (size, least = 0) => Number.isSafeInteger(size) && size >= least;

/**
 * How many bytes an entry takes, or undefined if it is no entry.
 * @param {any} entry
 */
function sizeOf(entry) {
  if (typeof entry?.at !== "string") return undefined;
  const { numbers, shape, body, length, bytes } = entry;
  const members = Object.keys(entry).length;
  if (members === 2) {
    if (isSize(bytes)) return bytes;
    return typeof entry.stream === "string" || typeof entry.resource?.id === "string"
      ? 0
      : undefined;
  }
  if (members !== 3) return undefined;
  if (body === "bytes" || body === "utf-8") return isSize(length) ? length : undefined;
  const width = NUMBERS.get(numbers)?.[0];
  const isShape = Array.isArray(shape) && shape.length && shape.length <= MOST_DIMENSIONS;
  if (!width || !isShape || !shape.every((each) => isSize(each, 1))) return undefined;
  return shape.reduce((size, each) => size * each, width);
}

/**
 * Gives the value for a `stream` or `resource` entry, or for a `body` and its content.
 * @typedef {(entry: any, content?: Uint8Array | string) => unknown} Claim
 * @typedef {{ at: string, make: (values: Makers) => unknown }} Listed
 * @typedef {{ bytes: (value: Uint8Array) => unknown, lack?: Failure }} Makers
 */

/**
 * Check a listing against its bytes. No value is allocated until its `make` is called.
 * @param {Buffer} region All that follows the text.
 * @param {Claim} claim
 * @param {string} [root] The pointer of the payload within the text.
 * @returns {Listed[]}
 */
export function readListing(region, claim, root = "") {
  let end = region.indexOf(0) + 1;
  let entries;
  try {
    if (end && isUtf8(region.subarray(0, end))) {
      entries = JSON.parse(region.toString("utf8", 0, end - 1));
    }
  } catch {}
  if (!Array.isArray(entries)) throw new Violation("a listing is a JSON array and a zero byte");
  let heap = 0;
  /** @type {Listed[]} */
  const listed = entries.map((entry) => {
    const size = sizeOf(entry);
    if (size === undefined || !/^(?:\/|$)/.test(entry.at)) {
      throw new Violation("an entry of a listing is malformed");
    }
    const data = region.subarray(end, (end += size));
    heap += heapFor(entry);
    return {
      at: root + entry.at,
      make(values) {
        if (entry.bytes !== undefined) return values.bytes(new Uint8Array(data));
        if (!entry.numbers || heap <= MOST_HEAP) return valueFor(entry, data, claim);
        const reason = "a value from Python has more numbers than Node can hold; use a stream";
        values.lack ??= new Failure(LIMIT, reason);
        return null;
      },
    };
  });
  if (end !== region.length) throw new Violation("a listing does not add up to its bytes");
  return listed;
}

/**
 * Bytes are copied, since the buffer that they came in holds other messages.
 * @param {any} entry
 * @param {Buffer} data
 * @param {Claim} claim
 */
function valueFor(entry, data, claim) {
  if (entry.numbers) return unpackNumbers(entry, data);
  if (!entry.body) return claim(entry);
  if (entry.body === "bytes") return claim(entry, new Uint8Array(data));
  if (!isUtf8(data)) throw new Violation("a text body is not UTF-8");
  return claim(entry, data.toString());
}
