// The extension, through the bridge and a real host: attachments, streams of values and methods.

import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";

import { gather, scenario, state, until } from "./scenarios.mjs";
import { createCancellationSource, InvokeError, Stream } from "./standin/common.mjs";
import { ambient, withResolvers } from "./standin/kernel.mjs";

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
  // The second waits for the first, with its stream not yet in any handler's hands.
  const uploads = await kernel.start("Read", { name: "uploads" });
  const owners = [1, 2].map(() => uploads.invoke({ body: new Stream(secret()) }));
  const ids = Array.from({ length: 30 }, (_, n) => `js:${n}`);
  const thieves = await Promise.all(ids.map((body) => read.invoke({ body })));
  release();
  deepEqual(
    thieves.map(({ text }) => text),
    ids,
  );
  for (const owner of owners) deepEqual(await owner, { text: "private" });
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

scenario("a resource among the inputs is a reference, and goes back as itself", async (kernel) => {
  const instance = { kind: "its own field", invoke: () => "reached" };
  kernel.add("js", instance);
  const answer = await (await kernel.start("Refer")).invoke({ target: instance });
  equal(answer.result, "reached");
  equal(answer.target, instance);
});

scenario("an instance has exactly the methods that Python implements", async (kernel) => {
  const book = await kernel.start("Book");
  const names = ["lookUp", "look_up", "scan", "wait", "audit", "invoke"];
  deepEqual(
    names.filter((name) => name in book),
    ["lookUp", "scan", "wait"],
  );
  deepEqual(await book.lookUp(), ["all", 10n, null]);
  deepEqual(await book.lookUp(undefined, 2, { a: undefined }, undefined), ["all", 2n, {}]);
  const refusal = { code: "ERR_INPUT_INVALID", message: /look_up|lookUp/ };
  await rejects(book.lookUp(null), refusal);
  await rejects(book.lookUp("a", 1, [() => {}]), { ...refusal, data: { path: "/2/0" } });
});

scenario("a streaming method returns at once, and starts when it is read", async (kernel) => {
  const book = await kernel.start("Book");
  const [unread, read] = [book.scan(3), book.scan(3)];
  ok(read instanceof Stream);
  await unread[Symbol.asyncIterator]().return();
  deepEqual([await gather(unread), await kernel.notes()], [[], []]);
  deepEqual(await gather(read), [0, 1, 2]);
  await rejects(gather(book.scan("three")), { code: "ERR_INPUT_INVALID" });
});

scenario("a signal or a context among the arguments cancels the call", async (kernel) => {
  const book = await kernel.start("Book");
  for (const argumentsOf of [
    ({ token }) => [{ n: 1, signal: token.signal }],
    ({ token }) => [{ n: 1 }, token.signal],
    ({ context }) => [{ n: 1 }, undefined, context],
    ({ context }) => [{ n: 1, context, signal: new AbortController().signal }],
  ]) {
    const source = createCancellationSource();
    const waiting = once(kernel, "waiting");
    const call = book.wait(...argumentsOf(source));
    deepEqual(await waiting, [{ n: 1 }]);
    source.cancel("enough");
    await rejects(call, { code: "ERR_INVOKE_CANCELLED" });
    equal(source.token.listeners.size, 0);
  }
  deepEqual(await kernel.notes(), Array(4).fill("cancelled: enough"));
  const { signal } = new AbortController();
  deepEqual(await (await kernel.start("Echo")).invoke({ n: 1, signal }), { n: 1 });
});

scenario("Python calls JavaScript's methods, in its caller's context", async (kernel) => {
  let seen;
  class Ledger {
    #last = 2;
    lookUp(...given) {
      seen = ambient.getStore();
      if (given[0] === "none") throw new InvokeError("ERR_NONE", "no", { at: 1 });
      return given.map((each) => typeof each);
    }
    async *scan() {
      yield* [1, this.#last];
    }
    async wait(...given) {
      seen = given;
    }
  }
  const clerk = await kernel.start("Clerk", { ledger: kernel.add("js", new Ledger()) });
  deepEqual(await clerk.lookUp("a", 1, 2n), ["string", "number", "bigint"]);
  await rejects(clerk.lookUp("none"), new InvokeError("ERR_NONE", "no", { at: 1 }));
  deepEqual(await gather(clerk.scan(2)), [1, 2]);

  const provider = { id: "ri-tx", ref: { kind: "Sql.Transaction", name: "tx" } };
  const zones = [1, 2].map(() => ({ kind: "Sql.Transaction", provider }));
  const context = { ...createCancellationSource().context, zones, traceId: "a".repeat(32) };
  await clerk.wait({ n: 1 }, context);
  deepEqual(seen, [{ n: 1, signal: context.cancellation.signal }, undefined, context]);
  equal(seen[2], context);

  // With no context among the arguments, a statement must still join the open transaction.
  await ambient.run(context, () => clerk.lookUp());
  equal(seen, context);
  await ambient.run(context, () => clerk.wait({}));
  ok(zones.every((entry, at) => seen[2].zones[at] === entry));
  await clerk.lookUp();
  equal(seen, undefined);
});

scenario("a resource that lacks a method fails the start of its user", async (kernel) => {
  const ledger = kernel.add("js", { lookUp() {} });
  await rejects(kernel.start("Clerk", { ledger }), /scan/);
});
