// A Python sink, as the object that the kernel's logger writes to (§5.3).

import { timestamp } from "../wire/encode.mjs";

// A host this far behind is not reading, and its records would fill the kernel's memory.
const LARGEST_BACKLOG = 16 * 1024 * 1024;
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
 * @param {() => import("./resource.mjs").Resource} current
 * @param {{ sinkId: string, level: number, syncFlushable: boolean }} described
 */
export function sinkOf(current, described) {
  /** @type {Promise<unknown> | undefined} */
  let closed;
  return {
    ...described,
    /** @param {unknown} record */
    write(record) {
      const resource = current();
      const { session, ctx, id } = resource;
      /** @param {string} cause */
      const drop = (cause) => ctx.logging.recordDrop(described.sinkId, cause);
      if (closed || session.carrier.cause) return drop("sink_error");
      if (session.carrier.backlog > LARGEST_BACKLOG) return drop("buffer_full");
      try {
        resource.checkLive();
        session.tell("Controller.SinkWrite", { instance: id, record: wireRecord(record) });
      } catch {
        drop("encode_failure");
      }
    },
    async flush() {
      if (!closed) await current().ask("Controller.SinkFlush");
    },
    flushSync() {
      if (closed || !described.syncFlushable) return;
      current().askBlocking("Controller.SinkFlushSync", {}, FLUSH_SECONDS);
    },
    async close() {
      await (closed ??= current().ask("Controller.SinkClose"));
    },
  };
}
