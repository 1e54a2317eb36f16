// A stand-in for the Node kernel, with its traps. BUNDLE names a bundle that has a stand-in SDK.

import { AsyncLocalStorage } from "node:async_hooks";
import { EventEmitter } from "node:events";
import process from "node:process";
import { PassThrough } from "node:stream";
import { pathToFileURL } from "node:url";

import { createCancellationSource, IDENTITY, InvokeError, Stream } from "./common.mjs";

const bundle = pathToFileURL(`${process.env.BUNDLE}/`);
export const sdk = await import(new URL("node_modules/@telorun/sdk/index.mjs", bundle));
export const isLater = "celUint" in sdk;

export class Uint {
  constructor(value) {
    this.value = value;
  }
}

export class Duration {
  constructor(seconds, nanos) {
    Object.assign(this, { seconds, nanos });
  }
}

/** An expression, as the kernel leaves one in a manifest. */
export const compiled = (call) => ({ __compiled: true, call });

/** The context of the call that is on the stack, as the kernel keeps it. */
export const ambient = new AsyncLocalStorage();

const coded = (code, message) => Object.assign(new Error(message), { code });

/** Knows only `required`, and words its failure as the kernel's validator does. */
function validatorOf({ required = [] }) {
  return {
    validate(value) {
      const missing = required.find((name) => !(name in value));
      if (!missing) return;
      const message = `Invalid value passed: {}. Error: / must have required property '${missing}'`;
      throw coded("ERR_RESOURCE_SCHEMA_VALIDATION_FAILED", message);
    },
  };
}

export class Kernel extends EventEmitter {
  logs = [];
  events = [];
  spans = [];
  drops = [];
  sinks = [];
  detached = [];
  holds = 0;
  threshold = 9;
  exitCode = 0;
  env = { ...process.env };
  stdin = new PassThrough();
  stdout = new PassThrough();
  instances = new Map();
  #teardowns = [];
  /** The kernel's own events, where a handler counts once however often it is added. */
  #handlers = new Map();
  source = "file:///app/telo.yaml";

  /** A JavaScript resource, and the value of a slot that refers to it. */
  add(name, instance, kind = "Js.Thing") {
    Object.defineProperty(instance, IDENTITY, { value: { kind, name } });
    this.instances.set(name, instance);
    return isLater ? sdk.kindRef(kind, name) : { kind, name };
  }

  async create(controller, { name = controller.toLowerCase(), definition, ...config } = {}) {
    const exported = (await import(new URL("controller.mjs", bundle)))[controller];
    const on = (event, handler) =>
      this.#handlers.set(event, (this.#handlers.get(event) ?? new Set()).add(handler));
    await exported.register({ on });
    const manifest = { kind: `Py.${controller}`, metadata: { name, module: "App" }, ...config };
    const ctx = this.#context(manifest, definition);
    const instance = await exported.create(manifest, ctx);
    ctx.self = { id: `ri-${name}`, ref: this.add(name, instance, manifest.kind) };
    if (isLater && instance.sinkId) this.sinks.push(instance);
    return instance;
  }

  async init(instance) {
    await instance.init?.();
    if (!isLater) this.#teardowns.push(() => instance.teardown());
    return instance;
  }

  async start(controller, config) {
    return this.init(await this.create(controller, config));
  }

  /** Tear down, newest first, and give what failed. */
  async stop(closeServer) {
    const failures = [];
    await this.announce("Kernel.Stopping");
    await closeServer?.();
    await Promise.allSettled(this.detached);
    for (const teardown of this.#teardowns.splice(0).reverse()) {
      await teardown().catch((error) => failures.push(error));
    }
    await this.announce("Kernel.Stopped");
    return failures;
  }

  async announce(event) {
    const handlers = this.#handlers.get(event) ?? [];
    this.#handlers.delete(event);
    for (const handler of handlers) await handler();
  }

  #log(severityNumber, message, attributes, options) {
    const record = { severityNumber, message, attributes, ...options, timestamp: 1_500_000_000n };
    this.logs.push(record);
    for (const sink of this.sinks) if (severityNumber >= sink.level) sink.write(record);
  }

  #context(manifest, definition) {
    const dispatch = async (instance, inputs, context) =>
      ambient.run(context, () =>
        instance.invoke ? instance.invoke(inputs, context) : instance.run(context),
      );
    const ctx = {
      ownerPrefix: "",
      env: this.env,
      stdin: this.stdin,
      stdout: this.stdout,
      stderr: this.stdout,
      runtime: this.runtime,
      moduleContext: { source: this.source, getDefinition: () => definition },
      log: { enabled: (severity) => severity >= this.threshold, log: this.#log.bind(this) },
      logging: {
        levelFor: (level) => ({ warn: 13 })[level] ?? this.threshold,
        recordDrop: (...drop) => this.drops.push(drop),
      },
      requestExit: (code) => (this.exitCode = code),
      acquireHold: () => {
        this.holds++;
        return () => --this.holds || this.emit("idle");
      },
      setStatus: async (status) => {
        JSON.stringify(status); // Refuses a BigInt, as the kernel's validator does.
        this.status = status;
      },
      emitEvent: async (event, payload) => {
        this.events.push([event, payload]);
        this.emit(event, payload);
      },
      createCancellationSource,
      rootContext: (options) => options?.cancellation.context ?? sdk.UNCANCELLABLE_CONTEXT,
      runDetached: (work) =>
        this.detached.push(work().catch((error) => this.#log(17, error.message))),
      openSpan: async (base, options) => ({
        context: { ...base, traceId: options.inbound?.traceId ?? "a".repeat(32), invocationId: 7 },
        settle: async (outcome, detail) => this.spans.push({ ...options, outcome, detail }),
      }),
      invoke: (_, name, inputs, options) => dispatch(this.instances.get(name), inputs, options.ctx),
      invokeResolved: (_kind, _name, ...rest) => dispatch(...rest),
      run: (name) => this.instances.get(name).run(),
      resolveRef: (value, guard) => {
        const isReference = !isLater || sdk.isKindRef(value);
        const instance = guard(value) ? value : isReference && this.instances.get(value.name);
        if (!instance) throw coded("ERR_REF_UNRESOLVED", `there is no ${value.name}`);
        return instance;
      },
      ensureKindRef: (value, name) => this.add(name, { invoke: () => value.answer }, value.kind),
      resolveDeclaredManifest: (name) => (name === manifest.metadata.name ? manifest : undefined),
      withZone: async (_, region, base) => {
        const entry = { kind: manifest.kind, provider: ctx.self, key: ctx.self };
        const context = { ...base, zones: [...(base.zones ?? []), entry] };
        return ambient.run(context, region, context, entry);
      },
      findZone: (_, context) => context.zones?.at(-1),
      requireZone: (_, context) => {
        if (context.zones) return context.zones.at(-1);
        throw new InvokeError("ERR_ZONE_REQUIRED", "no zone is open");
      },
      zonesFor: (instance, { zones = [] }) =>
        zones.filter(({ key }) => key.ref.name === instance[IDENTITY].name),
      zoneAttributes: ({ zones = [] } = ambient.getStore() ?? {}) =>
        zones.map((entry) => ({ entry, attributes: { atomic: "yes" } })).reverse(),
      createSchemaValidator: validatorOf,
      lookupSchema: (name) => (name === "Point" ? { type: "object" } : undefined),
      expandValue: (value, scope) => (value.__compiled ? value.call(scope) : value),
      resolveModuleFile: async (relative) => `file:///app/${relative}`,
    };
    return isLater ? this.#later(ctx) : this.#earlier(ctx);
  }

  #earlier(ctx) {
    ctx.loadModule = async () => [{ uint: new Uint(0n), duration: new Duration(0n, 0) }];
    ctx.logging.attach = (sink) => this.sinks.push(sink);
    ctx.logging.detach = (sink) => this.sinks.splice(this.sinks.indexOf(sink), 1);
    return ctx;
  }

  #later(ctx) {
    return Object.assign(ctx, {
      effect: (_, body) => ({
        perform: async () => {
          const { result, inverse } = await body();
          this.#teardowns.push(inverse);
          return { result };
        },
      }),
      readPlainEncoded: (value) => Uint8Array.from(atob(value), (each) => each.charCodeAt(0)),
      resolveControllerFile: async (relative) => `file:///library/${relative}`,
      resolveNativeFile: async (name) => `file:///native/${name}`,
      resolveNeed: () => ({
        target: { id: "ri-need", ref: { kind: "Db.Storage", name: "storage" } },
        fields: { path: "/data" },
        sensitive: [],
        constraints: { version: ">=3.0.0" },
      }),
      verifyNeed: (_, observation) => this.events.push(["verified", observation]),
    });
  }

  runtime = {
    run: async (source, { env }) => {
      const { promise: exitCode, resolve } = withResolvers();
      if (source !== "forever.yaml") resolve(3);
      const say = async function* (text) {
        yield text;
        await exitCode;
      };
      const [stdout, stderr] = [`${source} é`, env?.WHO ?? ""].map((text) => new Stream(say(text)));
      return { stdout, stderr, exitCode, cancel: async () => resolve(130) };
    },
    check: async (source) => ({
      diagnostics: [{ code: "BAD", message: source, severity: "error", line: 2, extra: true }],
    }),
  };
}

export function withResolvers() {
  const made = {};
  made.promise = new Promise((resolve) => (made.resolve = resolve));
  return made;
}
