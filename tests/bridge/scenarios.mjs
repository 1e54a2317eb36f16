// What the suites that use a real host share.

import { deepEqual, equal, ok } from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Kernel } from "./standin/kernel.mjs";

// It keeps the one host running while each test's kernel comes and goes.
const outer = new Kernel();
export let state;
before(async () => {
  const probe = await outer.start("Probe");
  state = async () => (await probe.invoke({ op: "state" })).value;
});
after(() => outer.stop());

/** A test with a kernel of its own, whose `notes` are what Python noted meanwhile. */
export function scenario(name, body) {
  test(name, { timeout: 60_000 }, async () => {
    const kernel = new Kernel();
    const earlier = (await state()).notes.length;
    kernel.notes = async () => (await state()).notes.slice(earlier);
    kernel.probe = async (config) => {
      const probe = await kernel.start("Probe", config);
      return async (op, inputs, context) => (await probe.invoke({ op, ...inputs }, context)).value;
    };
    await body(kernel);
    deepEqual(await kernel.stop(), []);
    equal(kernel.holds, 0);
  });
}

export async function until(condition) {
  for (const began = Date.now(); !(await condition()); await sleep(10))
    ok(Date.now() - began < 30_000);
}

export async function gather(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}
