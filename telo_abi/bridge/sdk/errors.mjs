// Errors in both directions. What is thrown here can reach an HTTP client, so tracebacks are logged.

import { isRecord } from "../wire/encode.mjs";
import { Failure } from "../wire/failure.mjs";
import { sdk } from "./sdk.mjs";

export const INFO_SEVERITY = 9;
export const WARNING_SEVERITY = 13;
export const ERROR_SEVERITY = 17;

// The codes under which the host reports an exception that the author did not raise on purpose.
const UNPLANNED = new Set([
  "ERR_CONTROLLER_PANIC",
  "ERR_CONTROLLER_INVALID",
  "ERR_FUNCTION_FAILED",
]);
// Bounded, since a message may quote a client's text.
const SOURCE_FOLDERS =
  /(?<![\w:/.])\/(?:[^/'"()\n]{1,255}\/){1,64}(?=[^\s/'"()]{1,255}\.(?:pyc?|so)\b)/g;

/**
 * The error to throw into the kernel for any failure.
 * @param {unknown} failure
 * @param {import("./sdk.mjs").KernelContext} ctx
 * @param {string} bundle The bundle's folder, which a message may name.
 * @returns {Error}
 */
export function toKernel(failure, ctx, bundle) {
  if (!(failure instanceof Failure)) return /** @type {Error} */ (failure);
  const { code, message, data } = failure;
  if (!UNPLANNED.has(code)) return new sdk.InvokeError(code, message, data);
  const { traceback, ...rest } = isRecord(data) ? data : { traceback: undefined };
  if (typeof traceback === "string") {
    const error = { code, message, stack: traceback };
    ctx.log.log(ERROR_SEVERITY, "A Python controller raised an exception", undefined, { error });
  }
  /** @param {string} text */
  const pathless = (text) => text.replace(SOURCE_FOLDERS, "").replaceAll(`${bundle}/`, "");
  if (typeof rest.message === "string") rest.message = pathless(rest.message);
  return new sdk.InvokeError(code, pathless(message), isRecord(data) ? rest : data);
}

/**
 * Whether a resource or the kernel threw it on purpose, and not a library such as a database driver.
 * @param {any} error
 */
function isPlanned(error) {
  if (typeof error?.code !== "string") return false;
  if (error instanceof Failure || sdk.isInvokeError(error)) return true;
  // Node's own codes begin as the kernel's do.
  return (
    error.code.startsWith("ERR_") && !(error instanceof TypeError || error instanceof RangeError)
  );
}

/**
 * The protocol's body for anything that the kernel threw. A library's own code goes in the data.
 * @param {any} error
 * @returns {{ code: string, message: string, data?: unknown }}
 */
export function toWire(error) {
  const code = isPlanned(error) ? error.code : "ERR_EXECUTION_FAILED";
  const hasOwnCode = typeof error?.code === "string" && error.code !== code;
  const message = error instanceof Error ? error.message : `${error?.message ?? "it failed"}`;
  return {
    code: code.toWellFormed(),
    message: (typeof error === "string" ? error : message).slice(0, 65_536).toWellFormed(),
    data: hasOwnCode ? { code: error.code } : error?.data,
  };
}

/**
 * An error that Python describes, in the shape that the kernel's logger reads.
 * @param {any} error
 * @returns {unknown}
 */
export function loggable(error) {
  if (!isRecord(error)) return error;
  const { type, message, stack, cause } = error;
  return { name: type, message, stack, cause: loggable(cause) };
}
