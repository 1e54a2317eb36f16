// Methods, both ways: what JavaScript puts among its arguments, and what Python is sent for them.

import { isRecord } from "../wire/encode.mjs";
import { Violation } from "../wire/failure.mjs";

/**
 * What governs a call, and so is not data.
 * @typedef {{ context?: any, signal?: AbortSignal }} Controls
 */

/**
 * Whether the value is a signal or an invocation's context, which is then put in `controls`.
 * @param {any} value
 * @param {Controls} controls
 */
function isTaken(value, controls) {
  if (typeof value !== "object" || value === null) return false;
  if (value instanceof AbortSignal) controls.signal = value;
  else if (typeof value.cancellation?.onCancelled === "function") controls.context = value;
  else return false;
  return true;
}

/**
 * The argument, with undefined for a signal or a context that it is or has as a member.
 * @param {any} argument
 * @param {Controls} controls Which gets them.
 */
export function withoutControls(argument, controls) {
  if (isTaken(argument, controls)) return undefined;
  if (!isRecord(argument)) return argument;
  let data = argument;
  for (const key of Object.keys(argument)) {
    if (isTaken(argument[key], controls)) data = { ...data, [key]: undefined };
  }
  return data;
}

/**
 * The `args` and `absent` of Controller.Method.
 * @param {unknown[]} given
 * @param {Controls} controls
 */
export function argumentsToWire(given, controls) {
  const args = given.map((argument) => withoutControls(argument, controls));
  args.length = args.findLastIndex((argument) => argument !== undefined) + 1;
  if (!args.includes(undefined)) return { args };
  const absent = [...args.keys()].filter((at) => args[at] === undefined);
  return { args: args.map((argument) => argument ?? null), absent };
}

/**
 * The arguments of a Dispatch.Method, with the call's signal and context where it asks for them.
 * @param {{ args: any[], absent?: number[], signalAt?: string, contextAt?: string }} body
 * @param {any} context
 */
export function argumentsFromWire({ args, absent = [], signalAt, contextAt }, context) {
  for (const at of absent) {
    if (args[at] !== null) throw new Violation(`the absent argument ${at} is not null`);
    args[at] = undefined;
  }
  if (signalAt !== undefined) place(args, signalAt, context.cancellation.signal);
  if (contextAt !== undefined) place(args, contextAt, context);
  return args;
}

/**
 * @param {any[]} args
 * @param {string} pointer Of an argument, perhaps past the last, or of a member of one.
 * @param {unknown} value
 */
function place(args, pointer, value) {
  const [, at, member] = /^\/args\/(\d{1,2})(?:\/(\w+))?$/.exec(pointer) ?? [];
  if (!at) throw new Violation(`${JSON.stringify(pointer)} is no argument, or member of one`);
  args[+at] = member ? { ...args[+at], [member]: value } : value;
}
