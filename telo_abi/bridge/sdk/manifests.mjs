// A resource's manifest and its definition, as the protocol wants them.

import { isRecord } from "../wire/encode.mjs";
import { Failure, pointerStep } from "../wire/failure.mjs";
import { identityOf } from "./sdk.mjs";

/** @typedef {import("./sdk.mjs").KernelContext} KernelContext */

/**
 * What to put in place of the nodes that are code.
 * @typedef {object} Replacer
 * @property {(compiled: unknown, pointer: string) => unknown} compiled
 * @property {(instance: object) => unknown} instance
 */

/**
 * A copy that is only data. YAML's numbers are doubles, so the schema says which are ints.
 * @param {any} node
 * @param {Replacer} replace
 * @param {any} [schema]
 * @returns {any}
 */
export function asData(node, replace, schema, pointer = "") {
  if (Number.isSafeInteger(node)) {
    const types = [schema?.type].flat();
    return types.includes("integer") && !types.includes("number") ? BigInt(node) : node;
  }
  if (node?.__compiled === true) return replace.compiled(node, pointer);
  if (identityOf(node)) return replace.instance(node);
  if (Array.isArray(node)) {
    return node.map((item, index) => asData(item, replace, schema?.items, `${pointer}/${index}`));
  }
  if (!isRecord(node)) return node;
  return Object.fromEntries(
    Object.entries(node).map(([key, member]) => {
      const described = schema?.properties?.[key] ?? schema?.additionalProperties;
      return [key, asData(member, replace, described, pointer + pointerStep(key))];
    }),
  );
}

/** @type {Replacer["compiled"]} */
export const placeholder = (_, pointer) => ({ $teloCompiled: pointer });

/**
 * @param {any} manifest
 * @param {string} pointer
 */
export function nodeAt(manifest, pointer) {
  let node = manifest;
  for (const step of pointer.split("/").slice(1)) {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    if (typeof node !== "object" || node === null || !Object.hasOwn(node, key)) {
      throw new Failure("ERR_REF_UNRESOLVED", `the manifest has nothing at ${pointer}`);
    }
    node = node[key];
  }
  return node;
}

/**
 * The kind under its own module's name, and its definition. A function's context shows neither.
 * @param {any} manifest
 * @param {KernelContext} ctx
 * @returns {{ kind: string, definition: any }}
 */
export function describeKind(manifest, ctx) {
  const kind = ctx.moduleContext?.resolveKind?.(manifest.kind) ?? manifest.kind;
  return { kind, definition: ctx.moduleContext?.getDefinition?.(kind) ?? {} };
}

/**
 * The schema that a type field means, whether it is a name, a reference or written in place.
 * @param {any} type
 * @param {KernelContext} ctx
 */
export function schemaOfType(type, ctx) {
  if (ctx.resolveTypeSchema) return ctx.resolveTypeSchema(type);
  if (isRecord(type?.schema)) return type.schema;
  const name = typeof type === "string" ? type : type?.name;
  return typeof name === "string" ? ctx.lookupSchema?.(name) : type;
}
