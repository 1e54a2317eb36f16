// A Python sink, as the object that the kernel's logger writes to (§5.3).

import { timestamp } from "../wire/encode.mjs";

// A host this far behind is not reading, and its records would fill the kernel's memory.
const LARGEST_BACKLOG = 16 * 1024 * 1024;
const MOST_EARLY = 8192;
const FLUSH_SECONDS = 5;

/** @param {any} record The SDK's LogRecord. */
function wireRecord({ severityNumber, timestamp: at, observedTimestamp: seen, ...rest }) {
  return {
    ...rest,
    severity: BigInt(severityNumber),
    timestamp: typeof at === "bigint" ? timestamp(at) : at,
    observedTimestamp: typeof seen === "bigint" ? timestamp(seen) : seen,
  };
}

/**
 * A kernel that attaches sinks itself may do so before `init`, so records wait for `start`.
 * @param {() => import("./resource.mjs").Resource} current
 * @param {{ sinkId: string, level: number, syncFlushable: boolean }} described
 */
export function sinkOf(current, described) {
  /** @type {Promise<unknown> | undefined} */
  let closed;
  /** @type {unknown[] | undefined} Undefined once it has started. */
  let early = [];
  const sink = {
    ...described,
    /** @param {unknown} record */
    write(record) {
      const resource = current();
      const { session, ctx, id } = resource;
      /** @param {string} cause */
      const drop = (cause) => ctx.logging.recordDrop(described.sinkId, cause);
      if (closed || session.carrier.cause) return drop("sink_error");
      if (early) return early.length < MOST_EARLY ? void early.push(record) : drop("buffer_full");
      if (session.carrier.backlog > LARGEST_BACKLOG) return drop("buffer_full");
      try {
        resource.checkLive();
        session.tell("Controller.SinkWrite", { instance: id, record: wireRecord(record) });
      } catch {
        drop("encode_failure");
      }
    },
    async flush() {
      if (!closed && !early) await current().ask("Controller.SinkFlush");
    },
    flushSync() {
      if (closed || early || !described.syncFlushable) return;
      current().askBlocking("Controller.SinkFlushSync", {}, FLUSH_SECONDS);
    },
    async close() {
      if (!early) await (closed ??= current().ask("Controller.SinkClose"));
    },
  };
  const start = () => {
    const waiting = early ?? [];
    early = undefined;
    for (const record of waiting) sink.write(record);
  };
  return { sink, start };
}
