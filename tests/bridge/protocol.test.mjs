// The protocol, through the bridge and a real host. It runs once for each shape of the SDK.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:http";
import process from "node:process";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

import { gather, scenario, state, until } from "./scenarios.mjs";
import { createCancellationSource, InvokeError, Stream } from "./standin/common.mjs";
import { compiled, Duration, isLater, sdk, Uint, withResolvers } from "./standin/kernel.mjs";

const INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE";
const { deepEqual, equal, match, ok, rejects } = assert;

scenario("an instance has exactly its controller's entry points", async (kernel) => {
  const has = (instance) => ["invoke", "run", "provide", "call"].filter((name) => instance[name]);
  deepEqual(has(await kernel.start("Echo")), ["invoke"]);
  const service = await kernel.start("Service");
  deepEqual(has(service), ["run"]);
  equal("teardown" in service, !isLater);
  assert.throws(() => service.register({}, "/"), /cannot be mounted/);
});

scenario("values keep their types", async (kernel) => {
  const values = await (await kernel.probe())("values");
  deepEqual(values, {
    int: 2n ** 63n - 1n,
    bytes: new Uint8Array([251, 255]),
    uint: isLater ? sdk.celUint(2n ** 64n - 1n) : new Uint(2n ** 64n - 1n),
    at: isLater ? sdk.celTimestamp(-1n, 123_456_000) : new Date(-877),
    for: isLater ? sdk.celDurationFromNanos(-1_500_000_000n) : new Duration(-1n, -500_000_000),
    map: isLater ? sdk.celMapFromEntries([1n, "one"]) : { 1: "one" },
  });
  const odd = JSON.parse('{"$telo": {"__proto__": [0.5, null, "é😀"]}}');
  const sent = { ...values, odd, zero: -0, nan: Number.NaN };
  deepEqual(await (await kernel.start("Echo")).invoke({ ...sent, absent: undefined }), sent);
});

scenario("a duration and a uint show in JSON", async (kernel) => {
  const { uint, for: length } = await (await kernel.probe())("values");
  // A later kernel writes its own values as JSON.
  if (!isLater) equal(JSON.stringify([uint, length]), '["18446744073709551615","-1.5s"]');
});

scenario("bytes show in JSON as Telo writes them", async (kernel) => {
  const echo = await kernel.start("Echo");
  for (const length of [2, 5000]) {
    const data = new Uint8Array(length).fill(255);
    const answer = await echo.invoke({ data });
    deepEqual(answer, { data });
    if (!isLater)
      equal(JSON.stringify(answer.data), `"${Buffer.from(data).toString("base64url")}"`);
  }
});

scenario("a URL is the kernel's own value, where it has one", async (kernel) => {
  const probe = await kernel.probe();
  const [given] = await probe("url");
  const text = "https://example.com/a";
  deepEqual(given, isLater ? sdk.PLAIN_ENCODINGS["url-text"].decode(text) : text);
  equal((await probe("url", { given }))[1], isLater ? "Url" : "str");
});

scenario("a schema says which of YAML's numbers are ints", async (kernel) => {
  const schema = { properties: { n: { type: "integer" } } };
  const definition = { schema, inputType: { schema: { properties: { value: schema } } } };
  const probe = await kernel.probe({ definition, n: 1, x: 1, e: compiled(() => 1) });
  deepEqual(await probe("config"), { n: "1", x: "1.0", e: "{'$teloCompiled': '/e'}" });
  deepEqual(await probe("describe", { value: { n: 1, x: 1 } }), { n: "1", x: "1.0" });
});

scenario("a value that cannot cross fails its own call", async (kernel) => {
  const echo = await kernel.start("Echo");
  const cyclic = {};
  cyclic.self = cyclic;
  const code = "ERR_INPUT_INVALID";
  await rejects(echo.invoke({ a: [() => {}] }), { code, data: { path: "/a/0" } });
  for (const bad of [
    cyclic,
    2n ** 63n,
    "\ud800",
    new Set(),
    new Date(Number.NaN),
    new Map([[1.5, 1]]),
  ]) {
    await rejects(echo.invoke({ bad }), { code });
  }
  const tooLarge = Array(9).fill(new Uint8Array(2 ** 26));
  await rejects(echo.invoke(tooLarge), { code: "ERR_CONTROLLER_LIMIT", message: /577 MiB/ });
  if (!isLater) await rejects((await kernel.probe())("clashing_keys"), { code: INCOMPATIBLE });
  let deep = [];
  for (let depth = 2; depth < 500; depth++) deep = [deep];
  deepEqual(await echo.invoke(deep), deep);
  equal((await echo.invoke("é".repeat(2 ** 23))).length, 2 ** 23);
});

scenario("a coded error crosses whole, and a traceback goes only to the log", async (kernel) => {
  const probe = await kernel.probe();
  await rejects(probe("refuse"), new InvokeError("ERR_NOBODY", "nobody to greet", { asked: 2n }));
  const panic = await probe("panic").catch((error) => error);
  const reference = /reference (\w+)/.exec(kernel.logs.at(-1).message)[1];
  const [message, data] = [
    `RuntimeError (reference ${reference})`,
    { type: "RuntimeError", reference },
  ];
  deepEqual(panic, new InvokeError("ERR_CONTROLLER_PANIC", message, data));
  match(kernel.logs.at(-1).error.stack, /controllers\.py", line \d+, in _panic/);
});

scenario("Python dispatches to JavaScript, in the call's context", async (kernel) => {
  const seen = [];
  const invoke = (inputs, context) => {
    seen.push(context);
    if (inputs.fail)
      throw new InvokeError("ERR_JS", "no", { why: inputs.fail === "odd" ? () => {} : 1 });
    return inputs;
  };
  const probe = await kernel.probe({ target: kernel.add("js", { invoke }) });
  const { context, token } = createCancellationSource();
  deepEqual(await probe("dispatch", { inputs: { n: 2n } }, context), { n: 2n });
  equal(seen[0].cancellation, context.cancellation);
  equal(token.listeners.size, 0);
  deepEqual(await probe("dispatch", { inputs: { fail: true } }), ["ERR_JS", "no", { why: 1 }]);
  deepEqual(await probe("dispatch", { inputs: { fail: "odd" } }), ["ERR_JS", "no", null]);
  deepEqual(await probe("by_name", { kind: "Js.Thing", name: "js" }), { n: 1n });
  deepEqual(await probe("reference"), ["js", ["invoke"], null]);
  deepEqual(await probe("ensure"), [42, "probe", null]);
});

scenario("a neighbour's unplanned error can be caught, or else is only logged", async (kernel) => {
  const thrown = {
    plain: new Error("hunter2"),
    driver: Object.assign(new Error("hunter2"), { code: "SQLITE_ERROR" }),
    node: Object.assign(new TypeError("hunter2"), { code: "ERR_INVALID_ARG_TYPE" }),
  };
  const probe = await kernel.probe({
    target: kernel.add("js", { invoke: ({ how }) => Promise.reject(thrown[how]) }),
  });
  for (const [how, { code }] of Object.entries(thrown)) {
    const caught = await probe("dispatch", { inputs: { how } });
    deepEqual(caught, ["ERR_EXECUTION_FAILED", "hunter2", code ? { code } : null]);
    const told = await probe("forward", { inputs: { how } }).catch((error) => error);
    equal(told.code, "ERR_CONTROLLER_PANIC");
    match(told.message, /^Error \(reference \w+\)$/);
    match(kernel.logs.at(-1).error.stack, /in _forward\n.*hunter2/s);
  }
});

scenario("a reference runs a runnable, and reaches a neighbour's live object", async (kernel) => {
  await kernel.start("Service");
  const probe = await kernel.probe({ target: { kind: "Py.Service", name: "service" } });
  deepEqual(await probe("reference"), ["service", ["run"], "Service"]);
  await probe("run");
  deepEqual([kernel.holds, kernel.status], [1, { port: 8080 }]);
});

scenario("a run's inputs are refused, since Python would never see them", async (kernel) => {
  const service = await kernel.start("Service");
  await rejects(service.run(undefined, { port: 1 }), { code: INCOMPATIBLE, message: /inputType/ });
  await service.run(undefined, {});
});

scenario("each call keeps its own context under a source of Python's", async (kernel) => {
  const probe = await kernel.probe({
    target: kernel.add("js", { invoke: (_, { owner }) => owner }),
  });
  const owners = ["ada", "bob", "eve"];
  const as = (owner) => probe("own_source", {}, { ...createCancellationSource().context, owner });
  deepEqual(await Promise.all(owners.map(as)), owners);
});

scenario("a suspension leaves as the object that it came as", async (kernel) => {
  const signal = Object.assign(new Error("parked"), { code: "ERR_DURABLE_SUSPENDED" });
  const probe = await kernel.probe({
    target: kernel.add("js", { invoke: () => Promise.reject(signal) }),
  });
  await rejects(probe("dispatch", { inputs: {} }), (error) => error === signal);
});

scenario("the kernel evaluates expressions", async (kernel) => {
  const probe = await kernel.probe({ body: { "a/b": [compiled(({ n }) => n + 1n), "plain"] } });
  deepEqual(await probe("expand", { pointer: "/body/a~1b", scope: { n: 1n } }), [2n, "plain"]);
  await rejects(probe("expand", { pointer: "/nothing", scope: {} }), /nothing at \/nothing/);
});

scenario("cancellation reaches Python", async (kernel) => {
  const source = createCancellationSource();
  const waiting = once(kernel, "waiting");
  const call = (await kernel.probe())("wait", {}, source.context);
  await waiting;
  source.cancel("client-disconnect");
  await rejects(call, { code: "ERR_INVOKE_CANCELLED" });
  equal((await kernel.notes()).at(-1), "cancelled: client-disconnect");
});

scenario("Python's deadline reaches JavaScript", async (kernel) => {
  let reason;
  const invoke = (_, { cancellation }) =>
    new Promise((resolve) => {
      if (cancellation.isCancelled) resolve();
      cancellation.onCancelled((given) => resolve((reason = given)));
    });
  const probe = await kernel.probe({ target: kernel.add("js", { invoke }) });
  // On a busy machine the deadline may pass before the dispatch is made.
  await until(async () => {
    equal(await probe("give_up"), "timed out");
    await probe("state");
    return reason;
  });
  match(reason, /deadline/);
});

scenario("spans, events and logs reach the kernel, under its threshold", async (kernel) => {
  const probe = await kernel.probe();
  equal(await probe("span"), "b".repeat(32));
  const [{ label, attributes, outcome, detail }] = kernel.spans;
  deepEqual([label, attributes, outcome, detail], ["work", { n: 1 }, "ok", { rows: 2 }]);
  await probe("emit");
  deepEqual(kernel.events, [["ping", { n: 1n }]]);
  await probe("log");
  kernel.threshold = 5;
  await probe("log");
  const logs = kernel.logs.filter(({ message }) => !message.includes("event loop"));
  deepEqual(
    logs.map((each) => [each.severityNumber, each.message]),
    [
      [13, "loud"],
      [5, "quiet"],
      [13, "loud"],
    ],
  );
  equal(logs[0].attributes.n, 1n);
});

scenario(
  "a zone and a durable run's handle survive Python's own cancellation source",
  async (kernel) => {
    const invoke = (_, { zones, durable }) => [zones[0].provider.id, durable];
    const probe = await kernel.probe({ target: kernel.add("js", { invoke }) });
    const context = {
      ...createCancellationSource().context,
      durable: "handle",
      durablePath: "a/b",
    };
    const inZone = [[{ atomic: "yes" }], ["ri-probe", "handle"]];
    deepEqual(await Promise.all([probe("zone", {}, context), probe("zone", {}, context)]), [
      inZone,
      inZone,
    ]);
    await rejects(probe("require_zone"), { code: "ERR_ZONE_REQUIRED" });
  },
);

scenario("schemas are the kernel's", async (kernel) => {
  const probe = await kernel.probe();
  deepEqual(await probe("schemas"), [true, [["", "must have required property 'x'"]]]);
  await rejects(probe("validate"), { code: "ERR_INPUT_INVALID" });
  deepEqual(await probe("resolve_schema", { name: "Point" }), { type: "object" });
  await rejects(probe("resolve_schema", { name: "Line" }), { code: "ERR_CONTRACT_UNRESOLVABLE" });
});

scenario("what only the later SDK has works there, and is named here", async (kernel) => {
  const probe = await kernel.probe({ storage: {} });
  equal(await probe("file", { which: "module" }), "file:///app/a.txt");
  for (const [message, op, inputs, answer] of [
    ["Module.ControllerFile", "file", { which: "controller" }, "file:///library/a.txt"],
    ["Native.File", "file", { which: "native" }, "file:///native/a.txt"],
    ["Value.Decode", "decode", {}, new Uint8Array([104, 105])],
    ["Need.Resolve", "need", {}, "/data"],
  ]) {
    if (isLater) deepEqual(await probe(op, inputs), answer);
    else await rejects(probe(op, inputs), { code: INCOMPATIBLE, message: new RegExp(message) });
  }
  deepEqual(kernel.events, isLater ? [["verified", { version: "3.1.0" }]] : []);
});

scenario(
  "a function is called synchronously, even from Python's own expression",
  async (kernel) => {
    if (!isLater)
      return rejects(kernel.create("Double"), { code: INCOMPATIBLE, message: /Callable/ });
    const double = await kernel.create("Double");
    equal(double.call({ n: 2n }), 4n);
    equal(kernel.logs.at(-1).message, "doubling");
    assert.throws(() => double.call({ n: "two" }), { code: "ERR_INPUT_INVALID" });
    const probe = await kernel.probe({ e: compiled(({ n }) => double.call({ n })) });
    const calls = [1n, 2n, 3n].map((n) => probe("expand", { pointer: "/e", scope: { n } }));
    deepEqual(await Promise.all(calls), [2n, 4n, 6n]);
    // More than the socket holds, so the blocked thread has to do the writing.
    equal((await kernel.create("Length")).call({ text: "x".repeat(2 ** 21) }), 2n ** 21n);
  },
);

scenario("a failed init unwinds, and its retry gets a fresh instance", async (kernel) => {
  const flaky = await kernel.create("Flaky");
  await rejects(flaky.init(), { code: "ERR_NOT_YET" });
  deepEqual(await kernel.notes(), ["undo attempt 1"]);
  await kernel.init(flaky);
  deepEqual([await flaky.provide(), await flaky.snapshot()], [{ attempt: 2n }, { attempt: 2n }]);
  await kernel.stop();
  deepEqual(await kernel.notes(), ["undo attempt 1", "undo attempt 2"]);
  await rejects(flaky.provide(), /torn down/);
});

scenario("a failed run unwinds only its own frame", async (kernel) => {
  await rejects((await kernel.start("Service", { fail: true })).run(), { code: "ERR_PORT" });
  deepEqual(await kernel.notes(), ["service: undo run"]);
});

scenario("an inverse that fails is reported, and the rest still run", async (kernel) => {
  await (await kernel.start("Service", { stuck: true })).run();
  const [{ code, message }] = await kernel.stop();
  equal(code, "ERR_EFFECT_RECOVERY_FAILED");
  match(message, /will not close/);
  deepEqual((await kernel.notes()).slice(1), ["service: undo run", "service: undo init"]);
});

scenario(
  "effects are performed and disposed in a call, and detached work is drained",
  async (kernel) => {
    const probe = await kernel.probe();
    equal(await probe("dispose"), 1);
    await probe("detach");
    await kernel.stop();
    deepEqual(await kernel.notes(), ["disposed", "detached"]);
    ok(kernel.logs.some(({ message }) => message === "it failed late"));
  },
);

scenario("a sink gets nothing before its init", async (kernel) => {
  const instance = await kernel.create("Sink");
  instance.write({ severityNumber: 13, message: "early", timestamp: 0n });
  await instance.flush();
  deepEqual(await kernel.notes(), []);
  await kernel.init(instance);
  await instance.flush();
  deepEqual((await kernel.notes()).at(0), ["early", 13n, "1970-01-01T00:00:00Z"]);
});

scenario("a sink gets records, flushes while the kernel is blocked, and closes", async (kernel) => {
  const { teardownPriority } = await kernel.start("Sink", { level: "warn" });
  const [sink] = kernel.sinks;
  deepEqual(
    [sink.sinkId, sink.level, sink.syncFlushable, teardownPriority],
    ["sink", 13, true, 1000],
  );
  await (await kernel.probe())("log");
  sink.write({ severityNumber: 21, message: "\ud800" });
  sink.flushSync();
  deepEqual(kernel.drops, [["sink", "encode_failure"]]);
  const notes = (await kernel.notes()).filter(([message]) => !message.includes("event loop"));
  deepEqual(notes, [["loud", 13n, "1970-01-01T00:00:01.5Z"], "flushed"]);
  await kernel.stop();
  equal((await kernel.notes()).at(-1), "sink closed");
});

scenario(
  "a stream from Python is made only as it is read, and stops with its reader",
  async (kernel) => {
    const produce = await kernel.start("Produce");
    const { output } = await produce.invoke({ mebibytes: 1000 });
    ok(output instanceof Stream);
    let size = 0;
    for await (const chunk of output) if ((size += chunk.length) > 3 * 2 ** 20) break;
    await until(async () => (await kernel.notes()).includes("producer ended"));
    ok((await state()).made < 16);
    await rejects(gather((await produce.invoke({ mebibytes: 1, fail: true })).output), {
      code: "ERR_CUT",
    });
  },
);

scenario(
  "a stream to Python is pulled under credit, and closed with its reader",
  async (kernel) => {
    const consume = await kernel.start("Consume");
    const piece = Buffer.alloc(3 * 2 ** 20, "telo");
    const sha256 = createHash("sha256").update(piece).update("é").digest("hex");
    const streamOf = async function* (...pieces) {
      yield* pieces;
    };
    deepEqual(await consume.invoke({ body: new Stream(streamOf(piece, "é")) }), {
      size: 3n * 2n ** 20n + 2n,
      sha256,
    });
    const closed = withResolvers();
    const endless = async function* (pulled = 0) {
      try {
        for (; ; pulled++) yield piece;
      } finally {
        closed.resolve(pulled);
      }
    };
    await consume.invoke({ body: new Stream(endless()), limit: 1 });
    ok((await closed.promise) < 2);
    await rejects(consume.invoke({ body: new Stream(streamOf({})) }), /Stream\[/);
  },
);

scenario("a text stream stays text through a dispatch and back", async (kernel) => {
  const probe = await kernel.probe({ target: kernel.add("js", { invoke: (inputs) => inputs }) });
  equal(await probe("relay"), "é!");
});

scenario("standard input is left alone until Python reads it", async (kernel) => {
  const probe = await kernel.probe();
  await probe("state");
  equal(kernel.stdin.readableFlowing, null);
  kernel.stdin.end("hush");
  await probe("shout");
  equal(String(await once(kernel.stdout, "data")), "HUSH");
});

scenario("the environment shows nothing that the kernel has hidden", async (kernel) => {
  kernel.env.HIDDEN_SECRET = "s3cret";
  const probe = await kernel.probe();
  deepEqual(await probe("env", { name: "HIDDEN_SECRET" }), [null, null]);
  deepEqual(await probe("env", { name: "BUNDLE" }), [process.env.BUNDLE, process.env.BUNDLE]);
  deepEqual(await probe("env", { name: "toString" }), [null, null]);
});

scenario("a child manifest runs, is cancelled and is checked", async (kernel) => {
  const probe = await kernel.probe();
  deepEqual(await probe("child", { source: "job.yaml" }), ["job.yaml é", "me", 3n]);
  deepEqual(await probe("child", { source: "forever.yaml", cancel: true }), [
    "forever.yaml é",
    "me",
    130n,
  ]);
  await rejects(probe("child", { source: "job.yaml", variables: { a: 1 } }), {
    code: INCOMPATIBLE,
  });
  deepEqual(await probe("check", { source: "job.yaml" }), ["BAD"]);
});

scenario("calls in flight get their own answers", async (kernel) => {
  const echo = await kernel.start("Echo");
  const sent = Array.from({ length: 300 }, (_, n) => ({ n }));
  deepEqual(await Promise.all(sent.map((each) => echo.invoke(each))), sent);
});

scenario("a stream that nobody holds any more stops its producer", async (kernel) => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  await (await kernel.start("Produce")).invoke({ mebibytes: 1000 }).then(() => {});
  await until(async () => {
    collect();
    return (await kernel.notes()).includes("producer ended");
  });
});

scenario("a mount streams both ways, and hears of a client that leaves", async (kernel) => {
  const routes = new Map();
  const app = {
    supportedMethods: ["POST"],
    initialConfig: { bodyLimit: 100 },
    route: ({ url, preParsing }) => routes.set(url, preParsing),
    addHook() {},
  };
  (await kernel.start("Web")).register(app, "/web/");
  deepEqual([...routes.keys()], ["/web", "/web/*"]);
  const server = createServer((raw, response) => {
    const reply = { raw: response, hijack() {}, getHeaders: () => ({ vary: "origin" }) };
    routes.get("/web/*")({ raw }, reply, raw);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = server.address();
  const send = (path) => request({ host: "127.0.0.1", port, path, method: "POST", agent: false });

  const upload = send("/web/echo");
  upload.write("one");
  const [echoed] = await once(upload, "response");
  upload.end("two");
  const { vary, "set-cookie": cookies, "x-root": root } = echoed.headers;
  deepEqual([echoed.statusCode, vary, cookies, root], [201, "origin", ["a=1", "b=2"], "/web"]);
  equal(echoed.headers["x-name"], "caf\xe9");
  equal((await gather(echoed)).join(""), "onetwo");

  for (const path of ["/events", "/silent"]) {
    const leaving = send(`/web${path}`)
      .on("error", () => {})
      .end();
    await until(async () => (await kernel.notes()).includes(`${path} began`));
    leaving.destroy();
    await until(async () => (await kernel.notes()).includes(`${path} disconnected`));
  }
  for (const path of ["/web/cut", "/web/too-long"]) {
    await rejects(async () => gather((await once(send(path).end(), "response"))[0]), {
      code: "ECONNRESET",
    });
  }
  server.close();
});

scenario("a stalled body ends for the application at its 408", async (kernel) => {
  let handle;
  const app = {
    supportedMethods: ["POST"],
    initialConfig: { bodyLimit: 100 },
    route: ({ preParsing }) => (handle = preParsing),
    addHook() {},
  };
  // A later server cancels only a request that has not been answered.
  const scope = { context: createCancellationSource().context, reject() {} };
  (await kernel.start("Web")).register(app, "/", { forRequest: () => scope });
  const server = createServer((raw, response) => {
    handle({ raw }, { raw: response, hijack() {}, getHeaders: () => ({}) }, raw);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { setTimeout: real } = globalThis;
  globalThis.setTimeout = (run, ms, ...rest) => real(run, ms === 60_000 ? 1 : ms, ...rest);
  try {
    const { port } = server.address();
    const upload = request({ host: "127.0.0.1", port, path: "/silent", method: "POST" });
    upload.on("error", () => {}).write("some");
    equal((await once(upload, "response"))[0].statusCode, 408);
  } finally {
    globalThis.setTimeout = real;
  }
  await until(async () => (await kernel.notes()).includes("/silent disconnected"));
  server.close();
});
