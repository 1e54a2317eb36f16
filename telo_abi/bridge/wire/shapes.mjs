// Compiles the descriptions of telo_abi/protocol/shapes.py into validators.

import { isRecord } from "./encode.mjs";
import { pointerStep } from "./failure.mjs";

/**
 * Gives the JSON Pointer of a fault, or undefined for a value that fits.
 * @typedef {(value: any) => string | undefined} Shape
 */

/** @type {Record<string, RegExp>} */
const FORMS = {
  handle: /./s,
  name: /^[A-Za-z_]\w*$/,
  kind: /^[A-Za-z_]\w*\.[A-Za-z_]\w*$/,
  operation: /^[A-Z][A-Za-z]*\.[A-Z][A-Za-z]*$/,
  pointer: /^(?!.*~(?![01]))(?:\/|$)/s,
  slot: /^(?!.*~(?![01]))\//s,
  trace: /^[0-9a-f]{32}$/,
  version: /^\d+\.\d+\.\d+/,
};

/** @type {(test: (value: any) => boolean) => Shape} */
const where = (test) => (value) => (test(value) ? undefined : "");

/**
 * @param {any} container
 * @param {string[]} keys
 * @param {(key: string) => Shape | undefined} shapeOf Undefined for a member that may not be there.
 */
function faultIn(container, keys, shapeOf) {
  for (const key of keys) {
    const shape = shapeOf(key);
    if (!shape) return "";
    const fault = shape(container[key]);
    if (fault !== undefined) return pointerStep(key) + fault;
  }
  return undefined;
}

/** @type {Record<string, (...fields: any[]) => Shape>} Each takes its description's fields. */
const COMPILERS = {
  Value: () => () => undefined,

  Flag: () => where((value) => typeof value === "boolean"),

  Whole: (least, most) =>
    where((n) => Number.isInteger(n) && n >= (least ?? -Infinity) && n <= (most ?? Infinity)),

  Text(name, nullable) {
    const form = FORMS[name];
    if (name && !form) throw new Error(`the bridge does not know the form ${name}`);
    return where((value) =>
      typeof value === "string" ? !form || form.test(value) : nullable && value === null,
    );
  },

  Choice: (options) => where((value) => options.includes(value)),

  Items(description, least) {
    const item = compile(description);
    return (value) =>
      Array.isArray(value) && value.length >= least
        ? faultIn(value, Object.keys(value), () => item)
        : "";
  },

  Entries(description) {
    const member = compile(description);
    return (value) => (isRecord(value) ? faultIn(value, Object.keys(value), () => member) : "");
  },

  Record(required, optional, exactlyOne) {
    const names = Object.keys(required);
    const members = Object.entries({ ...required, ...optional });
    const shapes = new Map(members.map(([name, description]) => [name, compile(description)]));
    const shapeOf = shapes.get.bind(shapes);
    return (value) => {
      if (!isRecord(value)) return "";
      for (const name of names) if (!(name in value)) return "";
      const keys = Object.keys(value);
      return faultIn(value, keys, shapeOf) ?? (exactlyOne && keys.length !== 1 ? "" : undefined);
    };
  },
};

/**
 * @param {any[]} description Its class's name, and then its fields.
 * @returns {Shape}
 */
export function compile([name, ...fields]) {
  return COMPILERS[name](...fields);
}
