// The object that the kernel drives: exactly the entry points that the Python controller has.

import { lacking } from "../wire/failure.mjs";
import { asData, describeKind, placeholder, schemaOfType } from "./manifests.mjs";
import { mount } from "./mount.mjs";
import { Resource, withRecovery } from "./resource.mjs";
import { asName, hasEffects, sdk, wireRef } from "./sdk.mjs";
import { sinkOf } from "./sink.mjs";

/** @typedef {import("./resource.mjs").Origin} Origin */

// A function runs inside an expression, with the kernel's one thread blocked.
const CALL_SECONDS = 30;

/** @type {WeakMap<object, () => Resource>} The live Python instance behind each of ours. */
const OURS = new WeakMap();
/** @type {WeakMap<object, string>} */
const FOREIGN = new WeakMap();
let foreignCount = 0;

/**
 * An instance of the same host goes by Python's own id, which is how `ref.local` finds it.
 * @param {import("./session.mjs").Session} session
 * @param {object} instance
 */
function idOf(session, instance) {
  const resource = OURS.get(instance)?.();
  if (resource?.session === session) return resource.id;
  if (!FOREIGN.has(instance)) FOREIGN.set(instance, `r${++foreignCount}`);
  return /** @type {string} */ (FOREIGN.get(instance));
}

/**
 * Describe the resource now, since by `init` its references have become live instances.
 * @param {string} name The controller's.
 * @param {Omit<Origin, "idOf">} origin
 */
async function describe(name, { session, ctx, manifest }) {
  const { kind, definition } = describeKind(manifest, ctx);
  const ref = wireRef({ kind, name: manifest.metadata?.name ?? "unnamed" });
  /** @type {object[]} */
  const injected = [];
  /** @type {import("./manifests.mjs").Replacer} */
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
 * @param {Omit<Origin, "idOf">} origin
 */
export async function createInstance(name, origin) {
  const { session, ctx } = origin;
  const { creation, injected } = await describe(name, origin);
  /** @type {Resource} */
  let resource;
  const attempt = () => {
    resource = new Resource({ ...origin, idOf: (each) => idOf(session, each) });
    for (const each of injected) resource.references.remember(each);
    return resource.create(creation);
  };
  const current = () => resource;
  const created = await attempt();
  const sink = created.sink && sinkOf(current, created.sink);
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
    // A later kernel attaches the sinks that the application lists, and offers no `attach`.
    attached = Boolean(sink && ctx.logging.attach);
    if (attached) ctx.logging.attach(sink);
  }

  async function teardown() {
    /** @type {Error[]} */
    const failures = [];
    if (attached) ctx.logging.detach(sink);
    if (sink && !failed && !session.carrier.cause) {
      await sink.close().catch((/** @type {Error} */ error) => failures.push(error));
    }
    failures.push(...(await resource.destroy()));
    if (failures.length) throw withRecovery(undefined, failures);
  }

  /** @type {Record<string, any>} */
  const instance = { ...sink, sink, init, teardownPriority: created.teardownPriority };
  Object.assign(instance, entryPointsOf(current));
  instance.register = (/** @type {any} */ app, prefix = "") => {
    if (!instance.invoke) throw new Error(`${name} cannot be mounted, since it has no \`invoke\``);
    mount(app, prefix, instance, ctx);
  };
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
    invoke: (inputs, context) => current().invoke(inputs, context),
    run: (context) => current().run(context),
    async provide() {
      const resource = current();
      resource.pushThreshold();
      return resource.session.channels.claim((await resource.ask("Controller.Provide")).value);
    },
    call: (args) => current().askBlocking("Callable.Call", { args }, CALL_SECONDS).result,
    snapshot: async () => (await current().ask("Controller.Snapshot")).state,
  };
  // A resource with no `snapshot` would never have its status published.
  return {
    snapshot: () => ({}),
    ...Object.fromEntries(Object.entries(all).filter(([name]) => has.has(name))),
  };
}
