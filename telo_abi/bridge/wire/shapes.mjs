// The vocabulary in which messages.mjs describes a body.

import { isRecord } from "./encode.mjs";
import { pointerStep } from "./failure.mjs";

/**
 * Gives the JSON Pointer of a fault, or undefined for a value that fits.
 * @typedef {(value: any) => string | undefined} Shape
 */

/** @type {(test: (value: any) => boolean) => Shape} */
const where = (test) => (value) => (test(value) ? undefined : "");

export const ANY = where(() => true);
export const FLAG = where((value) => typeof value === "boolean");

/** @param {RegExp} [form] */
export const text = (form) =>
  where((value) => typeof value === "string" && (!form || form.test(value)));

export const whole = (least = -Infinity, most = Infinity) =>
  where((value) => Number.isInteger(value) && value >= least && value <= most);

/** @param {string} words */
export function choice(words) {
  const options = new Set(words.split(" "));
  return where((value) => options.has(value));
}

/** @type {(shape: Shape) => Shape} */
export const orNull = (shape) => (value) => (value === null ? undefined : shape(value));

/**
 * @param {any} container
 * @param {(key: string) => Shape | undefined} shapeOf Undefined for a member that may not be there.
 */
function faultIn(container, shapeOf) {
  for (const key of Object.keys(container)) {
    const shape = shapeOf(key);
    if (!shape) return "";
    const fault = shape(container[key]);
    if (fault !== undefined) return pointerStep(key) + fault;
  }
  return undefined;
}

/** @type {(item: Shape, least?: number) => Shape} */
export const items =
  (item, least = 0) =>
  (value) =>
    Array.isArray(value) && value.length >= least ? faultIn(value, () => item) : "";

/** @type {(member: Shape) => Shape} */
export const entries = (member) => (value) => (isRecord(value) ? faultIn(value, () => member) : "");

/**
 * A closed object.
 * @param {Record<string, Shape>} [required]
 * @param {Record<string, Shape>} [optional]
 * @returns {Shape}
 */
export function record(required = {}, optional = {}) {
  const names = Object.keys(required);
  const shapes = new Map(Object.entries({ ...required, ...optional }));
  const shapeOf = shapes.get.bind(shapes);
  return (value) =>
    isRecord(value) && names.every((name) => name in value) ? faultIn(value, shapeOf) : "";
}
