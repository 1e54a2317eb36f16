// The guards around Telo's SQLite connection, against a stand-in for its one connection.

import { deepEqual, equal, rejects } from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";

import { callSqlite } from "../../telo_abi/bridge/kernel/sqlite.mjs";

const database = (free) => ({
  hasOpenTransaction: (context) => context === "inside",
  kysely: { connection: () => ({ execute: (work) => free.then(work) }) },
});

test("a script waits for another caller's transaction, and not for its own", async () => {
  const ran = [];
  let end;
  const busy = database(new Promise((resolve) => (end = resolve)));
  const script = (context) => callSqlite(busy, "executeScript", context, () => ran.push(context));
  const outside = script("outside");
  await script("inside");
  await turn();
  deepEqual(ran, ["inside"]);
  end();
  await outside;
  deepEqual(ran, ["inside", "outside"]);
});

test("a write that would wait for its own transaction is refused", async () => {
  const write = (context) => callSqlite(database(), "executeUncommitted", context, () => "done");
  await rejects(write("inside"), /use ctx.detach/);
  equal(await write("outside"), "done");
});

test("a number that may be a rounded integer is refused", async () => {
  const select = (id) => callSqlite(database(), "execute", null, () => ({ rows: [{}, { id }] }));
  for (const id of [2 ** 53, -(2 ** 63)]) await rejects(select(id), /at \/rows\/1\/id/);
  for (const id of [2 ** 53 - 1, 6e23, "9007199254740993"])
    deepEqual(await select(id), { rows: [{}, { id }] });
});
