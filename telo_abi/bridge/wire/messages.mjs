// What a kernel may receive. Bundling writes messages.json from telo_abi/protocol/messages.py.

import { readFileSync } from "node:fs";

import { compile } from "./shapes.mjs";

/** @typedef {import("./shapes.mjs").Shape} Shape */

const table = JSON.parse(readFileSync(new URL("messages.json", import.meta.url), "utf8"));

/** @type {number} */
export const GENERATION = table.generation;
/** @type {number} */
export const EXTENSION_VERSION = table.extension;

/**
 * Each message that a controller may send.
 * @type {Map<string, { body: Shape, answered: boolean, synchronous: boolean }>}
 */
export const MESSAGES = new Map(
  Object.entries(table.received).map(([type, row]) => [type, { ...row, body: compile(row.body) }]),
);

/** The payload that answers each of the kernel's requests. */
export const REPLIES = new Map(
  Object.entries(table.answers).map(([type, ok]) => [
    type,
    compile(["Record", {}, { ok, error: table.failure }, true]),
  ]),
);
