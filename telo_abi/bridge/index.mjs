// The bridge: a JavaScript controller to the Node kernel, and a generation-6 kernel to Python.

import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

import { toKernel } from "./kernel/errors.mjs";
import { createInstance } from "./kernel/instance.mjs";
import { Session } from "./kernel/session.mjs";
import { children } from "./services/children.mjs";
import { dispatch } from "./services/dispatch.mjs";
import { facilities } from "./services/facilities.mjs";
import { lifecycle } from "./services/lifecycle.mjs";
import { resolution } from "./services/resolution.mjs";
import { scopes } from "./services/scopes.mjs";

/** @typedef {import("./kernel/sdk.mjs").KernelContext} KernelContext */

const services = {
  ...lifecycle,
  ...dispatch,
  ...scopes,
  ...resolution,
  ...facilities,
  ...children,
};

/**
 * One bundle, whose host starts with its first resource.
 * @param {string} moduleUrl Of controller.mjs.
 */
export function openBundle(moduleUrl) {
  const bundle = dirname(fileURLToPath(moduleUrl));
  /** @type {Promise<Session> | undefined} Kept though it fails or dies, since nothing restarts. */
  let opened;
  let registrations = 0;

  // A process may run several kernels: a child manifest's, or one after another under `--watch`.
  async function kernelStopped() {
    if (--registrations) return;
    const closing = opened;
    opened = undefined;
    await closing?.then(
      (session) => session.close(),
      () => {}, // `create` has reported it.
    );
  }

  return {
    /**
     * The export for one Python controller.
     * @param {string} name
     */
    controller: (name) => ({
      /** @param {KernelContext} ctx */
      register(ctx) {
        registrations++;
        ctx.on?.("Kernel.Stopped", kernelStopped);
      },

      /**
       * @param {unknown} manifest
       * @param {KernelContext} ctx
       */
      async create(manifest, ctx) {
        try {
          const session = await (opened ??= Session.open(bundle, ctx));
          return await createInstance(name, { session, ctx, manifest, services });
        } catch (failure) {
          throw toKernel(failure, ctx, bundle);
        }
      },
    }),
  };
}
