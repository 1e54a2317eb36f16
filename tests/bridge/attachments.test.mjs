// The extension's fast paths against the plain text, and its decoders against damaged input.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import process from "node:process";
import { test } from "node:test";

import { readListing, writeListing } from "../../telo_abi/bridge/wire/attachments.mjs";
import { decode } from "../../telo_abi/bridge/wire/decode.mjs";
import { encode } from "../../telo_abi/bridge/wire/encode.mjs";
import { FrameError, Violation } from "../../telo_abi/bridge/wire/failure.mjs";
import {
  envelopeText,
  FrameReader,
  FrameWriter,
  readEnvelope,
} from "../../telo_abi/bridge/wire/framing.mjs";
import { readUnit, UnitWriter } from "../../telo_abi/bridge/wire/units.mjs";

const { deepEqual, equal, ok, throws } = assert;
const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 1);
const make = { bytes: (value) => value, map: Object.fromEntries };
const write = (value) => encode(value, () => undefined);
const claim = (entry, content) => content ?? entry;

let seed = 20;
function below(bound) {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return Math.floor((seed / 2 ** 32) * bound);
}
const pick = (options) => options[below(options.length)];
const many = (length, each) => Array.from({ length }, each);
const randomBytes = (length) => Uint8Array.from({ length }, () => below(256));

const DOUBLES = [Number.NaN, Infinity, -Infinity, -0, 0, 1, 5e-324, 1e21, 2 ** 53 + 2, 0.1];
const INTS = [0n, -1n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)];
const TEXTS = [
  "",
  "a",
  "é😀",
  '":',
  " : ",
  "\\",
  "\0",
  "~1/",
  "__proto__",
  "toJSON",
  "length",
  "0",
];
const double = () => (below(2) ? pick(DOUBLES) : Buffer.from(randomBytes(8)).readDoubleLE());
const int = () => (below(2) ? pick(INTS) : Buffer.from(randomBytes(8)).readBigInt64LE());

/** Rectangular lists of one type, often with one place that is not. */
function numbers() {
  const leaf = pick([double, int]);
  const flaw = below(3) ? () => false : () => below(40) === 0;
  const list = ([length, ...rest]) =>
    many(length - Number(length > 0 && flaw()), () => {
      if (flaw()) return pick([null, "1", 1, 1n, [], [1]]);
      return rest.length ? list(rest) : leaf();
    });
  return list(pick([[0], [31], [32], [70], [2, 16], [40, 1], [40, 0], [2, 3, 7], [1, 1, 33]]));
}

function anything(depth = 0) {
  const inner = () => anything(depth + 1);
  const leaves = [double, int, () => pick(TEXTS), () => pick([null, true, false]), numbers];
  const bytes = () => randomBytes(pick([0, 3, 255, 256, 300]));
  const key = () => (below(20) ? pick(TEXTS) : "$telo");
  const record = () => Object.fromEntries(many(below(5), () => [key(), inner()]));
  return pick(
    depth > 2 ? leaves : [...leaves, bytes, record, record, () => many(below(4), inner)],
  )();
}

/** The typed frame with no fast path, written from its description. */
function plainText(value) {
  const tagged = (tag, payload) => `{"$telo":"${tag}","value":${payload}}`;
  if (typeof value === "bigint") return tagged("int", `"${value}"`);
  if (Object.is(value, -0)) return tagged("double", '"-0"');
  if (typeof value === "number" && !Number.isFinite(value)) return tagged("double", `"${value}"`);
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(plainText)}]`;
  if (value instanceof Uint8Array) {
    return tagged("bytes", `"${Buffer.from(value).toString("base64url")}"`);
  }
  const pairs = Object.entries(value);
  if ("$telo" in value) return tagged("map", plainText(pairs));
  return `{${pairs.map(([key, member]) => `${plainText(key)}:${plainText(member)}`)}}`;
}

function frameOf(value) {
  const { text, attached } = write(value);
  const writer = new FrameWriter();
  writer.put(
    envelopeText(1, null, "T", text),
    attached.length ? writeListing(attached) : undefined,
  );
  return Buffer.from(writer.bytes.subarray(0, writer.end));
}

function readFrame(bytes, extended = true) {
  const reader = Object.assign(new FrameReader(), { extended });
  reader.push(bytes);
  const frame = reader.take();
  return frame && readEnvelope(frame, make, claim).payload;
}

function unitOf(items) {
  const writer = new UnitWriter();
  for (const item of items) writer.add(write(item));
  return writer.take();
}

function read(text, entries, data = Buffer.alloc(0)) {
  const region = Buffer.concat([Buffer.from(`${JSON.stringify(entries)}\0`), data]);
  return decode(text, make, readListing(region, claim));
}

const isRefusal = (error) => error instanceof Violation || error instanceof FrameError;

test("a frame and a unit give what the plain text gives, and leave the value as it was", () => {
  let packed = 0;
  for (let round = 0; round < 1000 * ROUNDS; round++) {
    const value = anything();
    const text = plainText(value);
    deepEqual(decode(text, make), value);
    deepEqual(readFrame(frameOf(value)), value);
    deepEqual(readUnit(unitOf([value, value]).subarray(4), make), [value, value]);
    equal(plainText(value), text);
    const { attached, text: written } = write(value);
    if (attached.length) packed++;
    else equal(written, text);
  }
  ok(packed > 100);
});

test("narrow numbers widen to the values of their text", () => {
  const floats = Float32Array.from(many(60, double));
  const ints = Int32Array.from([-(2 ** 31), 2 ** 31 - 1, ...many(4, () => below(9))]);
  const entries = [
    { at: "/0", bytes: 1 },
    { at: "/1", numbers: "f32", shape: [60] },
    { at: "/2", numbers: "i32", shape: [2, 3] },
  ];
  const data = Buffer.concat([Buffer.of(7), Buffer.from(floats.buffer), Buffer.from(ints.buffer)]);
  const wide = Array.from(ints, BigInt);
  const expected = [Uint8Array.of(7), [...floats], [wide.slice(0, 3), wide.slice(3)]];
  deepEqual(read("[null,null,null]", entries, data), decode(plainText(expected), make));
  deepEqual(readFrame(frameOf(floats)), [...floats]);
});

test("an int that does not fit is refused, and not wrapped, in a long list", () => {
  throws(() => write([...many(40, () => 1n), 2n ** 63n]), { path: "/40" });
});

test("a hook for JSON is never consulted", () => {
  const parent = Object.assign(Object.create(null), { toJSON: () => "other" });
  const value = [Object.assign(Object.create(parent), { a: 1 }), Object.assign([1], parent)];
  equal(write(value).text, '[{"a":1},[1]]');
});

test("an item is written before its producer can change it", () => {
  const writer = new UnitWriter();
  const item = { n: 1, data: new Uint8Array(300) };
  writer.add(write(item));
  item.data[0] = ++item.n;
  deepEqual(readUnit(writer.take().subarray(4), make), [{ n: 1, data: new Uint8Array(300) }]);
});

test("a malformed listing is refused before anything is made", () => {
  const stream = (at) => ({ at, stream: "s" });
  const f64 = (shape) => ({ at: "/a", numbers: "f64", shape });
  const text = '{"a":null,"b":[null],"c":1,"d":{"$telo":"map","value":[["$telo",null]]},"~":null}';
  for (const [entries, size] of [
    [{}, 0],
    [[null], 0],
    ...[
      "a",
      "/x",
      "/c",
      "/a/0",
      "/b/1",
      "/b/00",
      "/b/length",
      "/d/value/0/1",
      "/~",
      "/__proto__",
    ].map((at) => [[stream(at)], 0]),
    [[stream("/a"), stream("/a")], 0],
    [[{ ...stream("/a"), more: 1 }], 0],
    [[stream("/a")], 1],
    [[{ at: "/a", bytes: 2 }], 1],
    [
      [
        { at: "/a", bytes: -1 },
        { at: "/b/0", bytes: 1 },
      ],
      0,
    ],
    [[{ at: "/a", body: "latin1", length: 1 }], 1],
    [[{ at: "/a", body: "utf-8", length: 1 }], 1],
    [[{ at: "/a", numbers: "constructor", shape: [1] }], 8],
    [[f64([])], 8],
    [[f64([2 ** 40, 0])], 0],
    [[f64([2 ** 50, 2 ** 50])], 8],
    [[f64([0.5, 2])], 8],
    [[f64(many(33, () => 1))], 8],
  ]) {
    throws(() => read(text, entries, Buffer.alloc(size, 255)), isRefusal, JSON.stringify(entries));
  }
  deepEqual(read(text, [stream("/~0")])["~"], stream("/~0"));
  throws(
    () => readUnit(Buffer.from('[null]\0[{"at":"/0","stream":"s"}]\0'), make),
    /holds a stream/,
  );
  throws(() => readUnit(Buffer.from("[]"), make), /one or more/);
});

test("numbers that would fill the heap fail their message, and are never unpacked", () => {
  const region = Buffer.alloc(2 ** 27 + 1000);
  for (const shape of [[2 ** 25 + 1], [2 ** 25, ...many(31, () => 1)]]) {
    const start = region.write(`${JSON.stringify([{ at: "", numbers: "i32", shape }])}\0`);
    const values = {};
    const listed = readListing(region.subarray(0, start + 4 * shape[0]), claim);
    deepEqual([decode("null", values, listed), values.lack.code], [null, "ERR_CONTROLLER_LIMIT"]);
  }
});

test("only the extension allows an extended frame, or one past 16 MiB", () => {
  for (const value of [many(40, () => 1), "x".repeat(2 ** 24)]) {
    deepEqual(readFrame(frameOf(value)), value);
    throws(() => readFrame(frameOf(value), false), Violation);
  }
  throws(() => readFrame(frameOf("x".repeat(2 ** 24)).fill(1, 4, 5)), Violation);
  throws(() => readFrame(Buffer.of(0x20, 0, 0, 1)), Violation);
});

test("damaged frames and units are read or refused, and nothing else", () => {
  const marks = Buffer.from('\0"/~0129-,:[]{}e\xff', "latin1");
  const outcomes = { read: 0, refused: 0 };
  for (let round = 0; round < 4000 * ROUNDS; round++) {
    const value = { a: anything(1), b: [many(32, double), randomBytes(256)] };
    const bytes = round % 2 ? frameOf(value) : unitOf([value]).subarray(4);
    const listing = Math.max(bytes.indexOf('[{"at"'), 0);
    for (let left = 1 + below(3); left; left--) {
      bytes[below(2) ? listing + below(100) : below(bytes.length)] = pick(marks);
    }
    try {
      if (round % 2) readFrame(bytes);
      else readUnit(bytes, make);
      outcomes.read++;
    } catch (error) {
      if (!isRefusal(error)) throw error;
      outcomes.refused++;
    }
  }
  ok(outcomes.read > 100 && outcomes.refused > 100);
});
