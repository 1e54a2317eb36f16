// What a kernel may receive in generation 6: the controller's messages, and the answers to its own.

import { ANY, choice, entries, FLAG, items, orNull, record, text, whole } from "./shapes.mjs";

/** @typedef {import("./shapes.mjs").Shape} Shape */

export const GENERATION = 6;

const TEXT = text();
const HANDLE = text(/./s);
const NAME = text(/^[A-Za-z_]\w*$/);
const KIND = text(/^[A-Za-z_]\w*\.[A-Za-z_]\w*$/);
const POINTER = text(/^(?!.*~(?![01]))(?:\/|$)/s);
const SLOT = text(/^(?!.*~(?![01]))\//s);
const COUNT = whole(0);
const SEVERITY = whole(1, 24);
const MAP = entries(ANY);
const DONE = record();
const OUTCOME = choice("ok failed");

const FAILURE = record({ code: TEXT, message: TEXT }, { data: ANY });
const ORIGIN = record({}, { module: TEXT, pointer: POINTER });
const REF = record({ kind: KIND, name: NAME }, { origin: ORIGIN });
const RESOURCE = record({ id: HANDLE, ref: REF });
const ZONE = record({ kind: KIND, provider: RESOURCE }, { key: RESOURCE });
const CONTEXT = record(
  { cancellation: record({ source: HANDLE }, { cancelled: FLAG, reason: orNull(TEXT) }) },
  {
    invocationId: COUNT,
    parentInvocationId: COUNT,
    traceId: text(/^[0-9a-f]{32}$/),
    zones: items(ZONE),
    durablePath: TEXT,
  },
);
const ENTRY_POINT = choice(
  "create init snapshot run invoke provide call destroy" +
    " sink.write sink.flush sink.flushSync sink.close",
);
const CHAIN = record({ id: HANDLE, steps: items(record({ reason: TEXT })) });
const RESULT = record({}, { result: ANY });
const IDENTITY = record({
  telo: text(/^\d+\.\d+\.\d+/),
  runtime: record({ name: TEXT, version: TEXT }),
});

/** @type {Record<string, Shape>} */
const OK = {
  "Session.Hello": record({ generation: whole(4), controller: IDENTITY }),
  "Session.Open": DONE,
  "Session.Close": DONE,
  "Controller.Bind": record(
    { controller: HANDLE, entryPoints: items(ENTRY_POINT, 1) },
    { requires: items(text(/^[A-Z][A-Za-z]*\.[A-Z][A-Za-z]*$/)) },
  ),
  "Controller.Create": record(
    { entryPoints: items(ENTRY_POINT) },
    {
      teardownPriority: whole(),
      sink: record({ sinkId: TEXT, level: SEVERITY, syncFlushable: FLAG }),
    },
  ),
  "Controller.Init": record({}, { chain: CHAIN }),
  "Controller.Snapshot": record({ state: ANY }),
  "Controller.Run": record({}, { chain: CHAIN }),
  "Controller.Provide": record({ value: ANY }),
  "Controller.Invoke": RESULT,
  "Controller.Destroy": DONE,
  "Controller.SinkFlush": DONE,
  "Controller.SinkFlushSync": DONE,
  "Controller.SinkClose": DONE,
  "Callable.Call": record({ result: ANY }),
  "Effect.Perform": RESULT,
  "Effect.Revert": DONE,
};

/** The payload that answers each of the kernel's requests. */
export const REPLIES = new Map(
  Object.entries(OK).map(([type, ok]) => {
    const either = record({}, { ok, error: FAILURE });
    /** @type {Shape} */
    const reply = (payload) =>
      either(payload) ?? (Object.keys(payload).length === 1 ? undefined : "");
    return [type, reply];
  }),
);

/** @typedef {(required?: Record<string, Shape>, optional?: Record<string, Shape>) => Shape} Body */

/** @type {Body} On behalf of one instance. */
const on = (required, optional) => record({ instance: HANDLE, ...required }, optional);

/** @type {Body} About one channel. */
const over = (required, optional) =>
  record({ session: HANDLE, channelId: HANDLE, ...required }, optional);

/** @type {Record<string, Shape>} */
const SYNCHRONOUS = {
  "Zone.Require": on({ field: HANDLE }, { context: CONTEXT }),
  "Zone.Find": on({ field: HANDLE }, { context: CONTEXT }),
  "Zone.List": on({ correlatedOn: RESOURCE }, { context: CONTEXT }),
  "Zone.Attributes": on({}, { context: CONTEXT }),
  "Ref.Resolve": on({ value: ANY }, { expects: TEXT }),
  "Ref.Declaration": on({ name: NAME }, { alias: NAME }),
  "Schema.Validate": on({ value: ANY, schema: ANY }),
  "Schema.Check": on({ validator: HANDLE, value: ANY }),
  "Schema.Resolve": on({ type: ANY }),
  "Value.Decode": on({ value: ANY, schema: ANY }),
  "Value.Expand": on({ pointer: POINTER }, { scope: ANY }),
  "Need.Resolve": on({ pointer: SLOT }),
  "Need.Verify": on({
    pointer: SLOT,
    observation: record({}, { version: HANDLE, features: items(TEXT) }),
  }),
  "Log.LevelFor": on({}, { level: TEXT }),
  "Env.Read": on({ name: HANDLE }),
};

/** @type {Record<string, Shape>} */
const ASYNCHRONOUS = {
  "Effect.Register": on({ reason: TEXT, inverse: HANDLE }),
  "Effect.Dispose": on({ effect: HANDLE }),
  "Effect.Run": on({ chain: CHAIN }),
  "Hold.Acquire": on({}, { reason: TEXT }),
  "Hold.Release": on({ hold: HANDLE }),
  "Status.Set": on({ status: ANY }),
  "Event.Emit": on({ event: HANDLE }, { payload: ANY }),
  "Dispatch.Invoke": on({ kind: KIND, name: NAME, inputs: ANY }, { context: CONTEXT }),
  "Dispatch.InvokeResolved": on({ target: RESOURCE, inputs: ANY }, { context: CONTEXT }),
  "Dispatch.Run": on({ kind: KIND, name: NAME }, { context: CONTEXT }),
  "Dispatch.Detach": on(),
  "Dispatch.DetachSettle": on({ task: HANDLE, outcome: OUTCOME }, { error: FAILURE }),
  "Cancellation.Create": on(),
  "Cancellation.Cancel": on({ source: HANDLE }, { reason: TEXT, atEpochMs: whole() }),
  "Cancellation.Dispose": on({ source: HANDLE }),
  "Zone.Open": on({ slot: HANDLE }, { base: CONTEXT }),
  "Zone.Close": on({ slot: HANDLE, entry: ZONE, outcome: OUTCOME }),
  "Span.Open": on(
    { ref: REF },
    {
      base: CONTEXT,
      label: TEXT,
      attributes: ANY,
      inbound: record({ traceparent: TEXT }, { tracestate: TEXT }),
    },
  ),
  "Span.Settle": on(
    { span: HANDLE, outcome: choice("ok failed rejected cancelled parked") },
    { attributes: ANY },
  ),
  "Ref.Ensure": on({ value: ANY }, { resourceName: NAME }),
  "Schema.Compile": on({ schema: ANY }),
  "Runtime.Run": on(
    { source: HANDLE },
    {
      env: entries(orNull(TEXT)),
      inputs: record({}, { variables: MAP, secrets: MAP, ports: entries(whole()) }),
    },
  ),
  "Runtime.Cancel": on({ run: HANDLE }, { reason: TEXT }),
  "Runtime.Check": on({ source: HANDLE }, { desugarImports: FLAG }),
  "Module.File": on({ relative: HANDLE }),
  "Module.ControllerFile": on({ relative: HANDLE }),
  "Native.File": on({ name: HANDLE }),
};

/** @type {Record<string, Shape>} */
const NOTIFICATIONS = {
  "Channel.Open": over(
    {
      credit: COUNT,
      purpose: choice("stdin stdout stderr stream runtime.stdin runtime.stdout runtime.stderr"),
    },
    { instance: HANDLE, encoding: choice("bytes utf-8") },
  ),
  "Channel.Data": over({ seq: COUNT, byteLength: COUNT }),
  "Channel.Credit": over({ bytes: whole(1) }),
  "Channel.Close": over({}, { error: record({ code: TEXT, message: TEXT }) }),
  "Log.Write": on({ severity: SEVERITY, message: TEXT }, { attributes: ANY, error: ANY }),
  "Log.Drop": on(
    { sinkId: TEXT, cause: choice("buffer_full sampled encode_failure sink_error") },
    { count: whole(1) },
  ),
};

/**
 * Each message that a controller may send.
 * @type {Map<string, { body: Shape, manner: string }>}
 */
export const MESSAGES = new Map();
for (const [manner, bodies] of Object.entries({
  synchronous: SYNCHRONOUS,
  asynchronous: ASYNCHRONOUS,
  notification: NOTIFICATIONS,
})) {
  for (const [type, body] of Object.entries(bodies)) MESSAGES.set(type, { body, manner });
}
