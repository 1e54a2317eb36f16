// What derives a context: cancellation sources, zones and spans (§6.3 to §6.5).

import { zoneSerial } from "../kernel/contexts.mjs";
import { having, inboundTrace, rootContext } from "../sdk/sdk.mjs";
import { withNumbers } from "../sdk/values.mjs";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * @param {import("../kernel/resource.mjs").Resource} resource
 * @param {unknown} wire
 */
const contextOf = ({ ctx, session }, wire) => session.contexts.restore(wire) ?? rootContext(ctx);

/**
 * The SDK's `cancelAt` takes no reason, and trips at once for an instant beyond 24 days.
 * @param {{ source: any, deadline?: NodeJS.Timeout }} held
 * @param {number} due
 * @param {string | undefined} reason
 */
function cancelAt(held, due, reason) {
  const delay = Math.min(due - Date.now(), LONGEST_TIMER_MS);
  clearTimeout(held.deadline);
  if (delay <= 0) held.source.cancel(reason);
  else held.deadline = setTimeout(cancelAt, delay, held, due, reason).unref();
}

/** @type {import("../kernel/resource.mjs").Services} */
export const scopes = {
  "Cancellation.Create"({ ctx, session, sources }) {
    const source = having(
      ctx,
      "createCancellationSource",
      "Cancellation.Create",
    ).createCancellationSource();
    const lease = session.contexts.lend(source.context);
    return {
      source: sources.add(lease.wire.cancellation.source, { source, lease }),
      context: lease.wire,
    };
  },

  "Cancellation.Cancel": ({ sources }, { source, reason, atEpochMs }) =>
    cancelAt(sources.get(source), atEpochMs ?? 0, reason ?? (atEpochMs && "deadline-exceeded")),

  "Cancellation.Dispose": ({ sources }, { source }) => sources.abandon(source),

  // The kernel's zone lasts as long as a function does, so this one waits for Zone.Close.
  "Zone.Open"(resource, { slot, base }) {
    const { ctx, session, zones } = resource;
    const outer = contextOf(resource, base);
    return new Promise((opened, refused) => {
      /** @type {(context: unknown, entry: unknown) => Promise<void>} */
      const region = async (context, entry) => {
        const lease = session.contexts.lend(context);
        const wire = session.contexts.zone(entry);
        opened({ context: lease.wire, entry: wire });
        const outcome = await new Promise((close) => zones.add(zoneSerial(wire), close));
        lease.release();
        if (outcome !== "ok") throw new Error("the zone's body failed");
      };
      having(ctx, "withZone", "Zone.Open").withZone(slot, region, outer).catch(refused);
    });
  },

  "Zone.Close": ({ zones }, { entry, outcome }) => zones.take(zoneSerial(entry))(outcome),

  "Zone.Require"(resource, { field, context }) {
    const ctx = having(resource.ctx, "requireZone", "Zone.Require");
    return {
      entry: resource.session.contexts.zone(ctx.requireZone(field, contextOf(resource, context))),
    };
  },

  "Zone.Find"(resource, { field, context }) {
    const ctx = having(resource.ctx, "findZone", "Zone.Find");
    const entry = ctx.findZone(field, contextOf(resource, context));
    return { entry: entry && resource.session.contexts.zone(entry) };
  },

  "Zone.List"(resource, { correlatedOn, context }) {
    const ctx = having(resource.ctx, "zonesFor", "Zone.List");
    /** @type {unknown[]} */
    const entries = ctx.zonesFor(
      resource.session.targets.instanceOf(correlatedOn),
      contextOf(resource, context),
    );
    return { entries: entries.map((entry) => resource.session.contexts.zone(entry)) };
  },

  "Zone.Attributes"(resource, { context }) {
    const ctx = having(resource.ctx, "zoneAttributes", "Zone.Attributes");
    /** @type {{ entry: unknown, attributes: unknown }[]} */
    const open = ctx.zoneAttributes(contextOf(resource, context));
    const { contexts } = resource.session;
    return {
      zones: open.map(({ entry, attributes }) => ({ entry: contexts.zone(entry), attributes })),
    };
  },

  async "Span.Open"(resource, { ref, base, label, attributes, inbound }) {
    const { ctx, session, spans } = resource;
    const span = await having(ctx, "openSpan", "Span.Open").openSpan(contextOf(resource, base), {
      ref,
      label,
      attributes: withNumbers(attributes),
      inbound: inboundTrace(inbound),
    });
    const lease = session.contexts.lend(span.context);
    const id = spans.add(session.mint("s"), async (outcome, detail) => {
      lease.release();
      await span.settle(outcome, withNumbers(detail));
    });
    return { span: id, context: lease.wire };
  },

  "Span.Settle": ({ spans }, { span, outcome, attributes }) =>
    spans.take(span)(outcome, attributes),
};
