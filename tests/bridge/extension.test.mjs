// The extension, through the bridge and a real host: attachments, streams of values and methods.

import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { Buffer } from "node:buffer";

import { gather, scenario, state, until } from "./scenarios.mjs";
import { InvokeError, Stream } from "./standin/common.mjs";
import { withResolvers } from "./standin/kernel.mjs";

const streamOf = (...items) =>
  new Stream(
    (async function* () {
      yield* items;
    })(),
  );

scenario("no text is taken for a stream, and no stream for text", async (kernel) => {
  const read = await kernel.start("Read");
  const { promise: later, resolve: release } = withResolvers();
  const secret = async function* () {
    await later;
    yield Buffer.from("private");
  };
  const owner = read.invoke({ body: new Stream(secret()) });
  const ids = Array.from({ length: 30 }, (_, n) => `js:${n}`);
  const thieves = Promise.all(ids.map((body) => read.invoke({ body })));
  release();
  deepEqual(await thieves, ids);
  equal(Buffer.from(await owner).toString(), "private");
  await rejects(read.invoke({ body: "", text: streamOf("a") }), { code: "ERR_INPUT_INVALID" });
});

scenario("numbers and bytes come back as they went", async (kernel) => {
  const odd = [Number.NaN, Infinity, -Infinity, -0, 5e-324, 2 ** 53 + 2];
  const row = (n) => Array.from({ length: 40 }, (_, at) => odd[at] ?? at * n + 0.5);
  const ints = Array.from({ length: 40 }, (_, at) => 2n ** 63n - 1n - BigInt(at));
  const bytes = Uint8Array.from({ length: 1000 }, (_, at) => at);
  const sent = { "a/~": [row(1), row(2)], ints, mixed: [...ints, 1], bytes, none: [[], []] };
  const echo = await kernel.start("Echo");
  deepEqual(await echo.invoke(sent), sent);
  deepEqual(await echo.invoke(row(3)), row(3));
  deepEqual(await echo.invoke({ $telo: row(3) }), { $telo: row(3) });
});

scenario("a stream of values crosses both ways, whatever the size of an item", async (kernel) => {
  const relay = await kernel.start("Relay");
  const small = Array.from({ length: 20_000 }, (_, n) => ({
    n: BigInt(n),
    text: "é".repeat(n % 90),
  }));
  const items = [null, "", 0, [], Array(40).fill(0.5), "x".repeat(3 * 2 ** 20), ...small];
  deepEqual(await gather((await relay.invoke({ input: streamOf(...items) })).output), items);
});

scenario("an item that is ready does not wait for the next", async (kernel) => {
  const { promise: seen, resolve: see } = withResolvers();
  const turns = async function* () {
    yield "first";
    yield await seen;
  };
  const { output } = await (await kernel.start("Relay")).invoke({ input: new Stream(turns()) });
  const got = [];
  for await (const item of output) see(got.push(item));
  deepEqual(got, ["first", 1]);
});

scenario("a stream of values is pulled under credit, and stops with its reader", async (kernel) => {
  const { promise: pulled, resolve: stop } = withResolvers();
  const endless = async function* (n = 0) {
    try {
      for (; ; n++) yield "x".repeat(1000);
    } finally {
      stop(n);
    }
  };
  const { output } = await (await kernel.start("Relay")).invoke({ input: new Stream(endless()) });
  for await (const _ of output) break;
  ok((await pulled) < 10_000);
  const counted = await (await kernel.start("Count")).invoke({ count: 1e9 });
  for await (const _ of counted.output) break;
  ok((await state()).made < 200_000);
});

scenario("an error in a stream follows its items, and keeps its data", async (kernel) => {
  const readAll = async ({ output }, got) => {
    for await (const item of output) got.push(item);
  };
  const cut = new InvokeError("ERR_CUT", "cut short", { left: 1n });
  const failing = async function* () {
    yield { n: 0n };
    throw cut;
  };
  const [count, relay] = [await kernel.start("Count"), await kernel.start("Relay")];
  for (const [call, error] of [
    [() => count.invoke({ count: 1, fail: true }), cut],
    [() => relay.invoke({ input: new Stream(failing()) }), cut],
    [() => relay.invoke({ input: streamOf({ n: 0n }, { a: () => {} }) }), /function.*at \/a/],
  ]) {
    const got = [];
    await rejects(readAll(await call(), got), error);
    deepEqual(got, [{ n: 0n }]);
  }
});

scenario("a text stream keeps its empty chunks", async (kernel) => {
  const first = ["a", "", "é", ""];
  const { output } = await (await kernel.start("Count")).invoke({ first, count: 0, text: true });
  deepEqual(await gather(output), first);
});

scenario("a stream closes with the failed dispatch that carried it", async (kernel) => {
  let kept;
  const invoke = ({ body }) => {
    kept = body;
    throw new InvokeError("ERR_JS", "no");
  };
  const probe = await kernel.probe({ target: kernel.add("js", { invoke }) });
  await rejects(probe("send_endless"), { code: "ERR_JS" });
  await until(async () => (await kernel.notes()).includes("producer ended"));
  await rejects(gather(kept), { code: "ERR_STREAM_TRUNCATED" });
});
