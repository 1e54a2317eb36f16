// Logs, files and the environment (§9.1, §9.3).

import process from "node:process";

import { loggable } from "../sdk/errors.mjs";
import { having } from "../sdk/sdk.mjs";

/**
 * @param {string} type
 * @param {string} member
 * @returns {import("../kernel/resource.mjs").Service}
 */
const locating =
  (type, member) =>
  async ({ ctx }, { relative, name }) => ({
    uri: await having(ctx, member, type)[member](relative ?? name),
  });

/** @type {import("../kernel/resource.mjs").Services} */
export const facilities = {
  "Log.Write"({ ctx }, { severity, message, attributes, error }) {
    ctx.log.log(
      severity,
      message,
      attributes,
      error === undefined ? undefined : { error: loggable(error) },
    );
  },

  "Log.LevelFor": ({ ctx }, { level }) => ({
    severity: having(ctx, "logging", "Log.LevelFor").logging.levelFor(level),
  }),

  "Log.Drop": ({ ctx }, { sinkId, cause, count }) => ctx.logging?.recordDrop(sinkId, cause, count),

  "Module.File": locating("Module.File", "resolveModuleFile"),
  "Module.ControllerFile": locating("Module.ControllerFile", "resolveControllerFile"),
  "Native.File": locating("Native.File", "resolveNativeFile"),

  // `ctx.env` shows the keys that are bound to variables and secrets; `process.env` hides them.
  "Env.Read"({ ctx }, { name }) {
    const value = having(ctx, "env", "Env.Read").env[name];
    return name in process.env && typeof value === "string" ? { value } : {};
  },
};
