// bundle.conf, as far as starting the host needs it.

import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { Failure, INCOMPATIBLE } from "../wire/failure.mjs";

/**
 * Each path is absolute, or relative to the bundle.
 * @typedef {{ python: string, interpreter: string, editable: boolean, runtime: string, source: string }} Settings
 */

/**
 * @param {string} bundle
 * @returns {Promise<Settings>}
 */
export async function readSettings(bundle) {
  const path = join(bundle, "bundle.conf");
  /** @param {string} cause */
  const unusable = (cause) =>
    new Failure(
      INCOMPATIBLE,
      `cannot use ${path}: ${cause}. Make it again with \`telo-py bundle\`, and see that the` +
        " library's `files:` covers its whole folder.",
    );
  const text = await readFile(path, "utf8").catch((error) => {
    throw unusable(error.code);
  });
  const found = new Map(
    text.split("\n").map((line) => {
      const [key, ...value] = line.split("=");
      return [key.trim(), value.join("=").trim()];
    }),
  );
  const [format, python, interpreter, editable, runtime, source] = [
    "format",
    "python",
    "interpreter",
    "editable",
    "runtime",
    "source",
  ].map((key) => {
    const value = found.get(key);
    if (!value) throw unusable(`it does not set \`${key}\``);
    return value;
  });
  if (format !== "1") throw unusable(`its format is ${format}, and this bridge reads 1`);
  return { python, interpreter, editable: editable === "true", runtime, source };
}
