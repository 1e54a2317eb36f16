// `telo run MANIFEST [--watch]`, for an application that imports one module of ours by its folder.

import { execFileSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { watch } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import process from "node:process";
import { pathToFileURL } from "node:url";

const manifest = resolve(process.argv[3]);
const isWatching = process.argv.includes("--watch");
const events = new EventEmitter();
let [isStopping, isOutdated] = [false, false];

/** Node reads no YAML, so Python gives the documents, and puts the SDK beside the bundle. */
function load() {
  const reader = join(import.meta.dirname, "reading.py");
  return JSON.parse(execFileSync(process.env.STANDIN_PYTHON, [reader, manifest]));
}

async function boot() {
  const { bundle, resources, targets } = load();
  process.env.BUNDLE = bundle;
  const { Kernel } = await import("../../../bridge/standin/kernel.mjs");
  const kernel = new Kernel();
  kernel.source = pathToFileURL(manifest).href;
  kernel.sinks.push({ level: 9, write: (it) => console.log(it.message, it.error?.stack ?? "") });
  try {
    for (const [controller, config] of resources) await kernel.start(controller, config);
    for (const target of targets) {
      if (target.invoke) await kernel.instances.get(target.invoke).invoke(target.inputs ?? {});
      else await kernel.instances.get(target).run();
    }
    await kernel.announce("Kernel.Started");
  } catch (error) {
    console.error(error.message);
    [kernel.exitCode, kernel.holds] = [1, 0];
  }
  return kernel;
}

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    isStopping = true;
    events.emit("wake");
  });
}
const watcher = watch(dirname(manifest), { persistent: isWatching }, (_, name) => {
  if (!isWatching || ![basename(manifest), "telo.yaml"].includes(name)) return;
  isOutdated = true;
  events.emit("wake");
});
do {
  isOutdated = false;
  const kernel = await boot();
  if ((isWatching || kernel.holds) && !isStopping && !isOutdated) await once(events, "wake");
  await kernel.stop();
  process.exitCode = kernel.exitCode;
} while (isWatching && !isStopping);
watcher.close();
