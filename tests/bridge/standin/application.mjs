// An application under the stand-in, run and ended as the kernel's command line does it.

import { once } from "node:events";
import process from "node:process";

import { Kernel } from "./kernel.mjs";

const kernel = new Kernel();
const print = (value) => console.log(JSON.stringify(value));
const outcome = (call) => call.then(print, ({ code, message }) => print({ code, message }));

const applications = {
  async once() {
    const probe = await kernel.start("Probe");
    const { pid, python } = (await probe.invoke({ op: "state" })).value;
    print({ pid: Number(pid), python });
  },

  async services() {
    const names = ["first", "second"];
    const services = [];
    for (const name of names) services.push(await kernel.start("Service", { name }));
    for (const service of services) await service.run();
  },

  async secret() {
    // The kernel replaces `process.env` with a filter, and the real environment keeps the secret.
    const { SECRET: _, ...visible } = process.env;
    Object.defineProperty(process, "env", { value: visible });
    await outcome((await kernel.start("Probe")).invoke({ op: "env", name: "SECRET" }));
  },

  async death() {
    await (await kernel.start("Service")).run();
    const probe = await kernel.start("Probe");
    const { output } = await (await kernel.start("Produce")).invoke({ mebibytes: 1000 });
    const read = async () => {
      for await (const _ of output);
    };
    await Promise.all(["wait", "die"].map((op) => outcome(probe.invoke({ op }))));
    await outcome(probe.invoke({ op: "state" }));
    await outcome(read());
    await outcome(kernel.start("Echo"));
  },

  async load() {
    await outcome(kernel.start(process.argv[3]).then((instance) => instance.invoke({ n: 1 })));
    print(kernel.logs.map(({ error }) => error?.stack));
  },
};

let interrupted = false;
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    interrupted = true;
    kernel.emit("idle");
  });
}
await applications[process.argv[2]]();
if (kernel.holds && !interrupted) await once(kernel, "idle");
for (const failure of await kernel.stop()) print({ teardown: failure.message });
process.exitCode = kernel.exitCode;
