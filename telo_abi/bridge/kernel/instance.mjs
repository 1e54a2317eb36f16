// The object that the kernel drives: exactly the entry points that the Python controller has.

import { deferredStream } from "../sdk/iterables.mjs";
import { asData, describeKind, placeholder, schemaOfType } from "../sdk/manifests.mjs";
import { ambientContext, asName, hasEffects, sdk, wireRef } from "../sdk/sdk.mjs";
import { mount } from "../web/mount.mjs";
import { Failure, lacking } from "../wire/failure.mjs";
import { argumentsToWire, withoutControls } from "./methods.mjs";
import { OURS } from "./references.mjs";
import { Resource, withRecovery } from "./resource.mjs";
import { sinkOf } from "./sink.mjs";

/** @typedef {import("./resource.mjs").Origin} Origin */

// A function runs inside an expression, with the kernel's one thread blocked.
const CALL_SECONDS = 30;

/**
 * Describe the resource now, since by `init` its references have become live instances.
 * @param {string} name The controller's.
 * @param {Origin} origin
 */
async function describe(name, { session, ctx, manifest }) {
  const { kind, definition } = describeKind(manifest, ctx);
  const ref = wireRef({ kind, name: manifest.metadata?.name ?? "unnamed" });
  /** @type {object[]} */
  const injected = [];
  /** @type {import("../sdk/manifests.mjs").Replacer} */
  const replace = {
    compiled: placeholder,
    instance(each) {
      injected.push(each);
      return wireRef(sdk.getRefIdentity(each));
    },
  };
  const inputType = manifest.inputType ?? definition.inputType;
  const creation = {
    instance: { ref },
    manifest: asData(manifest, replace, definition.schema),
    inputType: inputType && asData(schemaOfType(inputType, ctx), replace),
    ownerPrefix: ctx.ownerPrefix ?? "",
    module: {
      name: asName(manifest.metadata?.module ?? "Application"),
      source: ctx.moduleContext?.source,
      controllerModule: definition.metadata?.module,
    },
    controller: await session.bind(name, ref.kind, ctx),
  };
  return { creation, injected };
}

/**
 * @param {string} name The controller's.
 * @param {Origin} origin
 */
export async function createInstance(name, origin) {
  const { ctx, reloader } = origin;
  const { creation, injected } = await describe(name, origin);
  /** @type {Resource} */
  let resource;
  const attempt = () => {
    resource = new Resource(origin);
    for (const each of injected) resource.references.remember(each);
    return resource.create(creation);
  };
  const current = () => resource;
  const created = await attempt();
  const { sink, start: startSink } = created.sink ? sinkOf(current, created.sink) : {};
  const isFunction = current().entryPoints.includes("call");
  if (isFunction && !hasEffects(ctx) && !hasOtherWork(current())) {
    await current().destroy();
    throw lacking(`Callable.Call, which ${name} is for: it has no Telo.Callable`);
  }

  /** @type {{ error: unknown, isFinal: boolean } | undefined} */
  let failed;
  let attached = false;

  // The kernel retries `init` on the same object, and never tears down one that failed.
  async function init() {
    if (failed?.isFinal) throw failed.error;
    if (failed) await attempt();
    failed = undefined;
    resource.kernelId = ctx.self?.id;
    try {
      await resource.init();
    } catch (error) {
      const failures = await resource.destroy();
      failed = { error: withRecovery(error, failures), isFinal: failures.length > 0 };
      throw failed.error;
    }
    startSink?.();
    // A later kernel attaches the sinks that the application lists, and offers no `attach`.
    attached = Boolean(sink && ctx.logging.attach);
    if (attached) ctx.logging.attach(sink);
    reloader?.add(member);
  }

  /** @type {import("../supervision/reloader.mjs").Member} */
  const member = {
    origin,
    current,
    async recreate(session) {
      origin.session = session;
      creation.controller = await session.bind(name, creation.instance.ref.kind, ctx);
      await attempt();
      resource.kernelId = ctx.self?.id;
      await resource.init();
    },
  };

  async function teardown() {
    /** @type {Error[]} */
    const failures = [];
    reloader?.remove(member);
    if (attached) ctx.logging.detach(sink);
    if (sink && !failed && !origin.session.carrier.cause) {
      await sink.close().catch((/** @type {Error} */ error) => failures.push(error));
    }
    failures.push(...(await resource.destroy()));
    if (failures.length) throw withRecovery(undefined, failures);
  }

  /** @type {Record<string, any>} */
  const instance = { ...sink, sink, init, teardownPriority: created.teardownPriority };
  Object.assign(instance, entryPointsOf(current));
  instance.register = (/** @type {any} */ app, prefix = "", requestScope = undefined) => {
    if (!instance.invoke) throw new Error(`${name} cannot be mounted, since it has no \`invoke\``);
    mount(instance, origin, app, prefix, requestScope);
  };
  try {
    Object.assign(instance, methodsOf(current, instance));
  } catch (error) {
    await current().destroy();
    throw error;
  }
  OURS.set(instance, current);
  if (!hasEffects(ctx)) return Object.assign(instance, { teardown });
  await ctx
    .effect("a Python instance", async () => ({ result: null, inverse: teardown }))
    .perform();
  // The kernel calls nothing of a function's but `call`.
  if (isFunction && !hasOtherWork(current())) {
    await init();
    delete instance.init;
  }
  return instance;
}

/**
 * The methods of the controller's interfaces, and no others, since a consumer tests for each.
 * @param {() => Resource} current
 * @param {Record<string, unknown>} instance
 */
function methodsOf(current, instance) {
  const entries = current().methods.map(({ name: method, stream }) => {
    // A method may take the place of `register`, which every instance has in case it is mounted.
    if (method !== "register" && instance[method] !== undefined) {
      const reason = `a method cannot be named ${method}, which the Node kernel itself calls`;
      throw new Failure("ERR_CONTROLLER_INVALID", reason);
    }
    /** @param {unknown[]} given */
    const call = (...given) => {
      /** @type {import("./methods.mjs").Controls} */
      const controls = {};
      const body = { method, ...argumentsToWire(given, controls) };
      const context = controls.context ?? ambientContext(current().ctx);
      const send = () => current().call("Controller.Method", body, context, controls.signal);
      return stream ? deferredStream(send) : send();
    };
    return [method, call];
  });
  return Object.fromEntries(entries);
}

/** @param {Resource} resource */
const hasOtherWork = ({ entryPoints }) =>
  entryPoints.some((each) => ["invoke", "run", "provide"].includes(each));

/**
 * The kernel prefers `invoke` to `run` whatever the capability, so none may be there in vain.
 * @param {() => Resource} current
 */
function entryPointsOf(current) {
  const has = new Set(current().entryPoints);
  /** @type {Record<string, (...parameters: any[]) => unknown>} */
  const all = {
    invoke(given = {}, context = undefined) {
      const resource = current();
      /** @type {import("./methods.mjs").Controls} */
      const controls = { context };
      const inputs = withoutControls(given, controls) ?? null;
      context ??= controls.context ?? ambientContext(resource.ctx);
      return resource.call("Controller.Invoke", { inputs }, context, controls.signal);
    },
    // A later kernel passes the defaults of the kind's `inputType`, which may be meant for `invoke`.
    async run(context, inputs = {}) {
      if (!Object.keys(inputs).length || has.has("invoke")) return current().run(context);
      throw lacking("inputs to a Python `run`: move them from `inputType` to the configuration");
    },
    provide: () => current().provide(),
    call: (args) => current().askBlocking("Callable.Call", { args }, CALL_SECONDS).result,
    snapshot: async () => (await current().ask("Controller.Snapshot")).state,
  };
  // A resource with no `snapshot` would never have its status published.
  return {
    snapshot: () => ({}),
    ...Object.fromEntries(Object.entries(all).filter(([name]) => has.has(name))),
  };
}
