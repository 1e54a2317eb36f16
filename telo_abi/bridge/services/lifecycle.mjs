// Effects, holds, status and events (§5.4, §5.5).

import { having } from "../sdk/sdk.mjs";
import { withNumbers } from "../sdk/values.mjs";
import { lacking, Violation } from "../wire/failure.mjs";

/** @type {import("../kernel/resource.mjs").Services} */
export const lifecycle = {
  "Effect.Register": ({ effects }, { inverse }) => ({ effect: effects.register(inverse) }),

  "Effect.Run": async ({ effects }, { chain }) => ({ result: await effects.perform(chain) }),

  "Effect.Dispose"({ effects }, { effect }) {
    if (!(+effect >= 1 && +effect <= effects.count)) throw new Violation(`no effect is ${effect}`);
    return effects.revert(effect);
  },

  "Hold.Acquire"({ ctx, session, holds }, { reason }) {
    const release = having(ctx, "acquireHold", "Hold.Acquire").acquireHold(reason);
    // The kernel's own hold does not keep Node's event loop running.
    session.carrier.keepAlive(1);
    const hold = holds.add(session.mint("h"), () => {
      session.carrier.keepAlive(-1);
      release();
    });
    return { hold };
  },

  "Hold.Release": ({ holds }, { hold }) => holds.take(hold)(),

  async "Status.Set"({ ctx, entryPoints }, { status }) {
    try {
      await having(ctx, "setStatus", "Status.Set").setStatus(withNumbers(status));
    } catch (error) {
      const early = /** @type {any} */ (error)?.code === "ERR_OBSERVED_STATE_BEFORE_START";
      throw early && entryPoints.includes("provide") ? lacking("a Provider's Status.Set") : error;
    }
  },

  async "Event.Emit"({ ctx }, { event, payload }) {
    await having(ctx, "emitEvent", "Event.Emit").emitEvent(event, payload);
  },
};
