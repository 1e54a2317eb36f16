// Dispatch and detached work (§6.1, §6.6).

import { argumentsFromWire } from "../kernel/methods.mjs";
import { callSqlite, isSqlite } from "../kernel/sqlite.mjs";
import { having, identityOf, rootContext } from "../sdk/sdk.mjs";
import { Failure } from "../wire/failure.mjs";

/** @typedef {import("../kernel/resource.mjs").Resource} Resource */

/**
 * Send with the kernel's own context for the message's.
 * @param {Resource} resource
 * @param {any} body
 * @param {(context: any) => unknown} send
 */
async function within({ ctx, session }, body, send) {
  const lease = session.contexts.leaseOf(body.context);
  const context = session.contexts.restore(body.context) ?? rootContext(ctx);
  try {
    return { result: await send(context) };
  } catch (error) {
    if (lease && /** @type {any} */ (error)?.code === "ERR_DURABLE_SUSPENDED")
      lease.suspension = error;
    throw error;
  }
}

/**
 * @param {Resource} resource
 * @param {any} body
 * @param {object} instance
 */
function invokeResolved(resource, body, instance) {
  const ctx = having(resource.ctx, "invokeResolved", "Dispatch.InvokeResolved");
  const { kind, name } = /** @type {any} */ (identityOf(instance));
  return within(resource, body, (context) =>
    ctx.invokeResolved(kind, name, instance, body.inputs, context),
  );
}

/** @type {import("../kernel/resource.mjs").Services} */
export const dispatch = {
  "Dispatch.InvokeResolved": (resource, body) =>
    invokeResolved(resource, body, resource.session.targets.instanceOf(body.target)),

  "Dispatch.Invoke"(resource, body) {
    const { references } = resource;
    const { kind, name } = body;
    if (references.knows(body))
      return invokeResolved(resource, body, references.resolve({ kind, name }));
    const ctx = having(resource.ctx, "invoke", "Dispatch.Invoke");
    return within(resource, body, (context) =>
      ctx.invoke(kind, name, body.inputs, { ctx: context }),
    );
  },

  "Dispatch.Method"(resource, body) {
    const { targets } = resource.session;
    const instance = targets.instanceOf(body.target);
    const method = targets.method(instance, body.method);
    return within(resource, body, (context) => {
      const call = () => method.apply(instance, argumentsFromWire(body, context));
      return isSqlite(instance) ? callSqlite(instance, body.method, context, call) : call();
    });
  },

  async "Dispatch.Run"(resource, { kind, name, context }) {
    const ctx = having(resource.ctx, "run", "Dispatch.Run");
    const instance = resource.references.resolve({ kind, name });
    // `ctx.run` takes no context and sees no import. A dispatch does, and falls back on `run`.
    if (instance.run && !instance.invoke)
      await invokeResolved(resource, { context, inputs: {} }, instance);
    else await (ctx.run.length > 1 ? ctx.run(kind, name) : ctx.run(name));
  },

  "Dispatch.Detach"({ ctx, session, tasks }) {
    having(ctx, "runDetached", "Dispatch.Detach");
    const lease = session.contexts.lend(rootContext(ctx));
    const task = session.mint("t");
    const ended = new Promise((settle) => tasks.add(task, settle));
    ctx.runDetached(async () => {
      session.carrier.keepAlive(1);
      const error = await ended;
      session.carrier.keepAlive(-1);
      lease.release();
      if (error) throw error;
    });
    return { task, context: lease.wire };
  },

  "Dispatch.DetachSettle"(resource, { task, outcome, error }) {
    const { code = "ERR_EXECUTION_FAILED", message = "a detached task failed", data } = error ?? {};
    const settle = resource.tasks.take(task);
    settle(outcome === "ok" ? undefined : resource.error(new Failure(code, message, data)));
  },
};
