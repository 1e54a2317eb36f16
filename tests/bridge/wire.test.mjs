// The typed frame and the framing, with no SDK and no host.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import process from "node:process";
import { describe, test } from "node:test";
import { pathToFileURL } from "node:url";

import { decode } from "../../telo_abi/bridge/wire/decode.mjs";
import {
  duration,
  encode,
  Pairs,
  timestamp,
  uint,
  url,
} from "../../telo_abi/bridge/wire/encode.mjs";
import { Violation } from "../../telo_abi/bridge/wire/failure.mjs";
import { FrameReader, FrameWriter, readEnvelope } from "../../telo_abi/bridge/wire/framing.mjs";
import { isCanonicalUrl } from "../../telo_abi/bridge/wire/urls.mjs";

// Only a bundle has the generated table.
const { MESSAGES, REPLIES } = await import(
  pathToFileURL(`${process.env.BUNDLE}/bridge/wire/messages.mjs`)
);

const bytes = (value) => value;
const make = { bytes, uint, timestamp, duration, url, map: (pairs) => new Pairs(pairs) };

/** The bridge keeps a map's own order, so this sorts what it writes, as the vectors do. */
function write(value) {
  const { text, attached } = encode(value, () => undefined);
  assert.deepEqual(attached, []);
  const sorted = (node) => {
    if (typeof node !== "object" || node === null) return JSON.stringify(node);
    if (Array.isArray(node)) return `[${node.map(sorted)}]`;
    if (node.$telo === "map") return `{"$telo":"map","value":[${node.value.map(sorted).sort()}]}`;
    const keys = Object.keys(node).sort();
    return `{${keys.map((key) => `${sorted(key)}:${sorted(node[key])}`)}}`;
  };
  assert.equal(text, JSON.stringify(JSON.parse(text)));
  return sorted(JSON.parse(text));
}

test("a repeated member is found behind escapes and colons", () => {
  for (const [text, path] of [
    ['{"a\\\\":":","a\\u005c":"\\u003a"}', "/a\\"],
    ['[0,{"x":[{},{"b":{"c":1},"b":"\\":"}]}]', "/1/x/1/b"],
    ['{"a":1e400,"a":1}', "/a"],
  ]) {
    assert.throws(() => decode(text, make), { path, reason: "a member is repeated" });
  }
  assert.deepEqual(decode('{"a:":"\\\\","b":"\\":"}', make), { "a:": "\\", b: '":' });
});

test("nesting is refused before it can overflow the stack", () => {
  assert.throws(() => decode("[".repeat(50_000) + "]".repeat(50_000), make), /levels deep/);
});

test("a URL has one spelling", () => {
  const good = ["mailto:a%40b", "file:///a/b%20c", "pg://u:@[::1]:5432/d?a=&b=%21", "x://Host"];
  const bad = [
    "x://h:0",
    "x://h:65536",
    "x://h/%7E",
    "x://h/%2f",
    "x://h?b=1&a=1",
    "x://h?",
    "x://[h]",
    "x://h?=1",
    "x://h/!",
  ];
  assert.deepEqual([...good, ...bad].filter(isCanonicalUrl), good);
});

test("frames survive any cutting, and a writer that is drained in pieces", () => {
  const writer = new FrameWriter();
  const reader = new FrameReader();
  const sent = Array.from({ length: 40 }, (_, n) => "é".repeat((n * 7919) % 70_000));
  const got = [];
  const move = (most) => {
    const count = Math.min(most, writer.size);
    reader.push(Buffer.from(writer.bytes.subarray(writer.start, writer.start + count)));
    writer.advance(count);
    for (let frame; (frame = reader.take()); ) got.push(frame.meta);
  };
  for (const [n, meta] of sent.entries()) {
    writer.put(meta);
    move(n % 2 ? 3 : 50_000);
  }
  move(Number.POSITIVE_INFINITY);
  assert.deepEqual(got, sent);
});

const folder = process.env.TELO_VECTORS;

describe("upstream's vectors", { skip: !folder && "TELO_VECTORS is not set" }, () => {
  const vectors = (name) => JSON.parse(readFileSync(`${folder}/vectors/${name}.json`, "utf8"));
  const nanos = (time) => BigInt(time.seconds) * 1_000_000_000n + BigInt(time.nanos);

  /** A row's value. The bridge holds a URL as its text, so that one is read from the frame. */
  function noted(notation, frame) {
    const [[type, value]] = Object.entries(notation);
    const read = {
      double: () => Number(value),
      int: () => BigInt(value),
      uint: () => uint(BigInt(value)),
      bytes: () => new Uint8Array(value),
      timestamp: () => timestamp(nanos(value)),
      duration: () => duration(nanos(value)),
      url: () => url(JSON.parse(frame).value),
      list: () => value.map(noted),
      map: () => new Pairs(value.map((pair) => pair.map(noted))),
    };
    return read[type] ? read[type]() : value;
  }

  test("the typed frame's 388 rows", () => {
    const { encodable, undecodable, readable, doubles } = vectors("typed-frame");
    assert.equal(encodable.length + undecodable.length + readable.length + doubles.length, 388);
    for (const { value, frame, canonical = frame } of [...encodable, ...readable]) {
      assert.equal(write(noted(value, frame)), canonical);
      assert.equal(write(decode(frame, make)), canonical);
    }
    for (const { name, frame, path } of undecodable) {
      assert.throws(() => decode(frame, make), { code: "ERR_TYPED_FRAME_UNDECODABLE", path }, name);
    }
    for (const [bits, frame] of doubles) {
      const value = Buffer.from(bits, "hex").readDoubleBE();
      assert.equal(write(value), frame);
      assert.equal(decode(frame, make), value);
    }
  });

  test("the framing's rows", () => {
    const { frames, undecodable } = vectors("framing");
    assert.ok(frames.length && undecodable.length);
    for (const row of frames) {
      const reader = new FrameReader();
      for (const byte of Buffer.from(row.frame, "hex")) {
        assert.equal(reader.take(), undefined);
        reader.push(Buffer.of(byte));
      }
      const frame = reader.take();
      assert.deepEqual([frame.meta, frame.chunk?.toString("hex") ?? ""], [row.meta, row.data]);
      const writer = new FrameWriter();
      writer.put(write(readEnvelope(frame, make)), frame.chunk);
      assert.equal(writer.bytes.toString("hex", 0, writer.end), row.frame);
    }
    for (const { name, frame } of undecodable) {
      const reader = new FrameReader();
      reader.push(Buffer.from(frame, "hex"));
      // Fewer than four bytes are refused only by the end of the stream.
      if (frame.length < 8) assert.ok(!reader.take() && reader.midFrame, name);
      else assert.throws(() => readEnvelope(reader.take(), make), Violation, name);
    }
  });

  test("the rows of each message that a kernel receives", () => {
    const { valid, invalid } = vectors("messages");
    const met = new Set();
    for (const { message, part, body, pointer } of [...valid, ...invalid]) {
      const isRequest = part === "request";
      const shape = isRequest ? MESSAGES.get(message)?.body : REPLIES.get(message);
      if (!shape) continue;
      met.add(message);
      const fault = isRequest ? shape(body) : shape({ ok: body })?.replace("/ok", "");
      assert.equal(fault, pointer, message);
    }
    const unmet = [...MESSAGES.keys(), ...REPLIES.keys()].filter((type) => !met.has(type));
    assert.deepEqual(
      unmet.filter((type) => !/Method|Extend/.test(type)),
      [],
    );
  });
});
