// Telo's SQLite connection, whose own methods can hang, lose a write or round a number in silence.

import { Failure, pointerStep } from "../wire/failure.mjs";

/** @param {any} instance */
export const isSqlite = (instance) =>
  typeof instance.sqlite?.exec === "function" && instance.kysely !== undefined;

/**
 * It has one connection, which a transaction holds until it ends.
 * @param {any} database
 * @param {string} method
 * @param {unknown} context The caller's.
 * @param {() => any} call
 */
export async function callSqlite(database, method, context, call) {
  if (method === "executeUncommitted" && database.hasOpenTransaction(context)) {
    throw new Failure(
      "ERR_EXECUTION_FAILED",
      "execute_uncommitted would wait for ever for SQLite's one connection, which the caller's" +
        " transaction holds; use ctx.detach, which writes once the transaction has ended",
    );
  }
  // A script does not wait for the connection, so it would join another caller's transaction.
  if (method === "executeScript" && !database.hasOpenTransaction(context)) {
    return database.kysely.connection().execute(call);
  }
  const result = await call();
  if (Array.isArray(result?.rows)) refuseRounded(result.rows, method);
  return result;
}

/**
 * The driver reads each of SQLite's 64-bit integers as a double.
 * @param {Record<string, unknown>[]} rows
 * @param {string} method
 */
function refuseRounded(rows, method) {
  for (let at = 0; at < rows.length; at++) {
    const row = rows[at];
    for (const column in row) {
      const value = row[column];
      if (typeof value !== "number" || Math.abs(value) < 2 ** 53 || Math.abs(value) > 2 ** 63)
        continue;
      const path = `/rows/${at}${pointerStep(column)}`;
      throw new Failure(
        "ERR_OUTPUT_INVALID",
        `${method}: Telo's SQLite connection drops the last digits of an integer of 2^53 or more;` +
          ` select that column with cast(... as text) (at ${path})`,
        { path },
      );
    }
  }
}
