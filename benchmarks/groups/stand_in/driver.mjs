// Reads "WAY COUNT IN_FLIGHT" lines, and answers each with a call's nanoseconds and their p99.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import process from "node:process";
import { createInterface } from "node:readline";

import { createCancellationSource } from "../../../tests/bridge/standin/common.mjs";
import { Kernel } from "../../../tests/bridge/standin/kernel.mjs";

const INPUTS = { path: "/status" };

function startLines(python, script) {
  const child = spawn(python, [script], { stdio: ["pipe", "pipe", "inherit"] });
  const pending = new Map();
  let nextId = 0;
  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, result } = JSON.parse(line);
    pending.get(id)(result);
    pending.delete(id);
  });
  return {
    stop: () => child.stdin.end(),
    invoke: (inputs) =>
      new Promise((resolve) => {
        pending.set(++nextId, resolve);
        child.stdin.write(`${JSON.stringify({ id: nextId, inputs })}\n`);
      }),
  };
}

async function measure(instance, count, inFlight) {
  const { context } = createCancellationSource();
  const times = new Float64Array(count);
  let started = 0;
  const caller = async () => {
    for (let at; (at = started++) < count; ) {
      const began = performance.now();
      const result = await instance.invoke(INPUTS, context);
      times[at] = performance.now() - began;
      assert.equal(result.path, INPUTS.path);
    }
  };
  const began = performance.now();
  await Promise.all(Array.from({ length: inFlight }, caller));
  const each = (performance.now() - began) / count;
  return [each * 1e6, times.sort()[Math.floor(count * 0.99)] * 1e6];
}

const kernel = new Kernel();
const ways = { bridge: await kernel.start("echo"), lines: startLines(...process.argv.slice(2)) };
for await (const line of createInterface({ input: process.stdin })) {
  const [way, count, inFlight] = line.split(" ");
  console.log((await measure(ways[way], Number(count), Number(inFlight))).join(" "));
}
ways.lines.stop();
await kernel.stop();
