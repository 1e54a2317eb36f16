// The bridge: a JavaScript controller to the Node kernel, and a generation-6 kernel to Python.

import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Host } from "./kernel/host.mjs";
import { createInstance } from "./kernel/instance.mjs";
import { toKernel } from "./sdk/errors.mjs";
import { children } from "./services/children.mjs";
import { dispatch } from "./services/dispatch.mjs";
import { facilities } from "./services/facilities.mjs";
import { lifecycle } from "./services/lifecycle.mjs";
import { resolution } from "./services/resolution.mjs";
import { scopes } from "./services/scopes.mjs";

/** @typedef {import("./sdk/sdk.mjs").KernelContext} KernelContext */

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
  const host = new Host(bundle);

  return {
    /**
     * The export for one Python controller.
     * @param {string} name
     */
    controller: (name) => ({
      /** @param {KernelContext} ctx */
      register: (ctx) => host.register(ctx),

      /**
       * @param {unknown} manifest
       * @param {KernelContext} ctx
       */
      async create(manifest, ctx) {
        try {
          return await createInstance(name, { ...(await host.join(ctx)), ctx, manifest, services });
        } catch (failure) {
          throw toKernel(failure, ctx, bundle);
        }
      },
    }),
  };
}
