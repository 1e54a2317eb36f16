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
 * The context of work that no call began.
 * @param {KernelContext} ctx
 */
export const rootContext = (ctx) => ctx.rootContext?.() ?? sdk.UNCANCELLABLE_CONTEXT;

/**
 * The context of a call that was given none. It is in the zones that its caller has open.
 * @param {KernelContext} ctx
 */
export function ambientContext(ctx) {
  /** @type {{ entry: unknown }[] | undefined} Innermost first. */
  const open = ctx.zoneAttributes?.();
  if (!open?.length) return rootContext(ctx);
  return { ...rootContext(ctx), zones: open.map(({ entry }) => entry).reverse() };
}

/**
 * The kind and name of a live instance, or undefined for any other value.
 * @param {unknown} value
 * @returns {{ kind: string, name: string } | undefined}
 */
export const identityOf = (value) =>
  typeof value === "object" && value !== null ? sdk.getRefIdentity(value) : undefined;

/**
 * A slot's value as `resolveRef` takes it. Later kernels mark a reference, and read an unmarked
 * kind and name as a resource that is declared in place.
 * @param {KernelContext} ctx
 * @param {any} value
 */
export function asReference(ctx, value) {
  if (typeof value?.kind !== "string" || sdk.isKindRef?.(value)) return value;
  const { kind, name, alias, ...fields } = value;
  if (!sdk.kindRef) return name ? value : ctx.ensureKindRef(value);
  const isDeclaration = !name || Object.keys(fields).length;
  return isDeclaration ? ctx.ensureKindRef(value) : sdk.kindRef(kind, name, alias);
}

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
