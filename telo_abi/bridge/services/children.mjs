// Child manifests (§9.2).

import { having } from "../sdk/sdk.mjs";
import { lacking, Violation } from "../wire/failure.mjs";

// A child writes this much, and so can exit, before anyone reads its output.
const OUTPUT_CREDIT = 1024 * 1024;

/** @param {any} diagnostic The SDK's, which may have more members than the protocol's. */
function wireDiagnostic({ code, message, severity, source, line, column, resource, path, fix }) {
  const place = { source, line, column, resource, path };
  return { code, message, severity, ...place, fix: fix && { replacement: fix.replacement } };
}

/** @type {import("../kernel/resource.mjs").Services} */
export const children = {
  async "Runtime.Run"({ ctx, session, runs }, { source, env, inputs = {} }) {
    if (Object.values(inputs).some((named) => Object.keys(named).length)) {
      throw lacking("Runtime.Run with named inputs; pass them through `env`");
    }
    const set =
      env && Object.fromEntries(Object.entries(env).filter(([, value]) => value !== null));
    const child = await having(ctx, "runtime", "Runtime.Run").runtime.run(source, { env: set });
    const { channels } = session;
    const own = session.mint(`${session.id}/`);
    const run = runs.add(session.mint("run"), async (reason) => child.cancel(reason));
    const [stdin, stdout, stderr] = [channels.mint(), channels.mint(), channels.mint()];
    const outputs = Object.entries({ stdout, stderr }).map(([name, id]) => {
      const opening = { purpose: `runtime.${name}`, credit: OUTPUT_CREDIT, encoding: "utf-8" };
      return channels.write(own, id, opening, child[name]).closed;
    });
    let exited = false;
    child.started?.then(
      () => exited || session.tell("Runtime.Started", { session: own, run }, own),
      () => {}, // Its exit code and its stderr tell of that.
    );
    void Promise.all([child.exitCode.catch(() => 1), ...outputs]).then(([exitCode]) => {
      exited = true;
      if (runs.has(run)) runs.take(run);
      session.tell("Runtime.Exited", { session: own, run, exitCode }, own);
    });
    return { run, session: own, stdin, stdout, stderr };
  },

  async "Runtime.Cancel"({ session, runs }, { run, reason }) {
    if (runs.has(run)) await runs.get(run)(reason);
    else if (!session.hasMinted("run", run)) throw new Violation(`there is no child run ${run}`);
  },

  async "Runtime.Check"({ ctx }, { source, desugarImports }) {
    const { runtime } = having(ctx, "runtime", "Runtime.Check");
    const { diagnostics, loadError } = await runtime.check(source, { desugarImports });
    return { diagnostics: diagnostics.map(wireDiagnostic), loadError };
  },
};
