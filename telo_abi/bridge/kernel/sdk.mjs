// The running kernel's SDK, which the kernel links beside controller.mjs.

// As a whole, since importing a name that this release lacks would fail the load.
import * as exported from "@telorun/sdk";

import { lacking } from "../wire/failure.mjs";

/**
 * What the kernel hands a controller. Its members differ between releases, so each is tested for.
 * @typedef {Record<string, any>} KernelContext
 */

/** @type {Record<string, any>} */
export const sdk = exported;

/**
 * Whether this is the SDK with effects in place of `teardown`, and with Callables.
 * @param {KernelContext} ctx
 */
export const hasEffects = (ctx) => typeof ctx.effect === "function";

/**
 * The context, if it has the member that a message needs.
 * @param {KernelContext} ctx
 * @param {string} member
 * @param {string} type
 */
export function having(ctx, member, type) {
  if (ctx[member] === undefined) throw lacking(`${type}: it gives this resource no \`${member}\``);
  return ctx;
}

/**
 * The kind and name of a live instance, or undefined for any other value.
 * @param {unknown} value
 * @returns {{ kind: string, name: string } | undefined}
 */
export const identityOf = (value) =>
  typeof value === "object" && value !== null ? sdk.getRefIdentity(value) : undefined;

/** @param {string} text */
export const asName = (text) => text.replace(/^(?![A-Za-z_])|\W/g, "_");

/**
 * In the forms that the protocol allows, which are narrower than the kernel's.
 * @param {{ kind: string, name: string }} ref
 */
export function wireRef({ kind, name }) {
  const dot = kind.lastIndexOf(".");
  const parts = [kind.slice(0, Math.max(dot, 0)), kind.slice(dot + 1)];
  return { kind: parts.map(asName).join("."), name: asName(name) };
}
