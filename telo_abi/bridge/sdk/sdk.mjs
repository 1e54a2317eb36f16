// The running kernel's SDK, which the kernel links beside controller.mjs.

import { chmodSync, statSync } from "node:fs";
import process from "node:process";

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
 * The `inbound` of a span that continues a W3C trace, or undefined if the header names none.
 * @param {{ traceparent?: unknown, tracestate?: unknown }} [headers]
 */
export function inboundTrace({ traceparent, tracestate } = {}) {
  const traceId = /^[\da-f]{2}-(?!0{32})([\da-f]{32})-/.exec(String(traceparent))?.[1];
  return traceId === undefined ? undefined : { traceId, traceparent, tracestate };
}

/**
 * The context for a mounted request, which its client's leaving cancels.
 * @param {KernelContext} ctx
 * @param {any} requestScope A later server's, which has opened the span and will settle it.
 * @param {any} request
 * @param {import("node:http").ServerResponse} response
 * @param {{ ref: unknown, label: string }} naming
 * @returns {Promise<{ context: unknown, close(error?: unknown): unknown }>}
 */
export async function openRequest(ctx, requestScope, request, response, { ref, label }) {
  const inbound = request.raw.headers.traceparent && inboundTrace(request.raw.headers);
  /** @param {any} context */
  const continued = (context) =>
    inbound && !context.traceId ? { ...context, traceId: inbound.traceId } : context;
  if (requestScope) {
    const scope = requestScope.forRequest(request);
    return { context: continued(scope.context), close: (error) => error && scope.reject(error) };
  }
  const cancellation = ctx.createCancellationSource();
  const leave = () => cancellation.cancel("client-disconnect");
  response.on("close", leave);
  const span = await ctx.openSpan(ctx.rootContext({ cancellation }), { ref, label, inbound });
  return {
    context: continued(span.context),
    close(error) {
      response.off("close", leave);
      cancellation.dispose();
      return span.settle(cancellation.token.isCancelled ? "cancelled" : error ? "failed" : "ok");
    },
  };
}

// The SDK has no way to stop or reload an application, so these use what `telo run` listens for.

export const STOP_SIGNALS = ["SIGINT", "SIGTERM"];
export const isWatching = process.argv.some((each) => each === "--watch" || each === "-w");
// A stop that begins during start-up can be missed, and other resources may not end.
const LAST_RESORT_MS = 30_000;

/**
 * With status 1. A program that embeds the kernel, and handles no signal, is only asked to.
 * @param {KernelContext} ctx
 */
export function stopApplication(ctx) {
  ctx.requestExit?.(1);
  // A real signal would kill a kernel that is stopping already, since it handles each only once.
  if (!process.emit("SIGTERM", "SIGTERM")) return;
  process.exitCode = 1;
  setTimeout(() => process.exit(1), LAST_RESORT_MS).unref();
}

/**
 * Under `--watch`. Setting a manifest's mode to what it is counts as an edit, and changes nothing.
 * @param {KernelContext} ctx
 */
export function reloadApplication(ctx) {
  const { source } = ctx.moduleContext;
  try {
    const manifest = source.startsWith("file:") ? new URL(source) : source;
    chmodSync(manifest, statSync(manifest).mode);
  } catch (/** @type {any} */ error) {
    console.error(`telo-abi: cannot reload; save the manifest to do that (${error.message})`);
  }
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
