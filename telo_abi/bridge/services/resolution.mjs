// References, schemas, expressions and needs (§7).

import { asData, nodeAt, placeholder, schemaOfType } from "../sdk/manifests.mjs";
import { having } from "../sdk/sdk.mjs";
import { withNumbers } from "../sdk/values.mjs";
import { Failure } from "../wire/failure.mjs";

/**
 * What the kernel's validator finds wrong. It reports only in a message, after quoting the value.
 * @param {{ validate: (value: unknown) => void }} validator
 * @param {unknown} value
 */
function issuesOf(validator, value) {
  try {
    validator.validate(value);
    return [];
  } catch (error) {
    const { code, message } = /** @type {any} */ (error);
    if (code !== "ERR_RESOURCE_SCHEMA_VALIDATION_FAILED") throw error;
    const faults = String(message).split(". Error: ").at(-1) ?? "";
    return faults.split(/; (?=\/)/).map((fault) => {
      const [, path = "", rest = fault] = /^(\/.*?) ((?:must|is) .*)$/s.exec(fault) ?? [];
      return { path: path === "/" ? "" : path, message: rest };
    });
  }
}

/**
 * @param {import("../sdk/sdk.mjs").KernelContext} ctx
 * @param {unknown} schema
 * @param {string} type
 */
function compile(ctx, schema, type) {
  // The kernel takes a false value for no schema at all.
  const stated = schema === false ? { not: {} } : withNumbers(schema);
  return having(ctx, "createSchemaValidator", type).createSchemaValidator(stated);
}

/** @type {import("../kernel/resource.mjs").Services} */
export const resolution = {
  "Ref.Resolve"({ references, session }, { value, expects }) {
    const instance = references.resolve(value, expects);
    const target = session.targets.handleOf(instance);
    if (value?.alias || value?.source) references.remember(instance);
    return {
      target,
      entryPoints: ["run", "invoke", "provide", "call"].filter(
        (name) => typeof instance[name] === "function",
      ),
      local: session.members.has(target.id),
    };
  },

  "Ref.Methods": ({ session: { targets } }, { target, names }) => ({
    methods: targets.methodsOf(targets.instanceOf(target), names),
  }),

  "Ref.Ensure"({ ctx, references }, { value, resourceName }) {
    const ref = having(ctx, "ensureKindRef", "Ref.Ensure").ensureKindRef(
      withNumbers(value),
      resourceName,
    );
    return { ref: references.remember(ref) };
  },

  "Ref.Declaration"({ ctx, references }, { name, alias }) {
    const declared = having(
      ctx,
      "resolveDeclaredManifest",
      "Ref.Declaration",
    ).resolveDeclaredManifest(name, alias);
    return {
      manifest: asData(declared, {
        compiled: placeholder,
        instance: (each) => references.remember(each),
      }),
    };
  },

  "Schema.Validate"({ ctx }, { value, schema }) {
    const issues = issuesOf(compile(ctx, schema, "Schema.Validate"), value);
    if (!issues.length) return;
    const explanation = issues.map(({ path, message }) => `${path || "the value"} ${message}`);
    throw new Failure("ERR_INPUT_INVALID", explanation.join("; "), { issues });
  },

  "Schema.Compile": ({ ctx, session, validators }, { schema }) => ({
    validator: validators.add(session.mint("v"), compile(ctx, schema, "Schema.Compile")),
  }),

  "Schema.Check"({ validators }, { validator, value }) {
    const issues = issuesOf(validators.get(validator), value);
    return { valid: !issues.length, issues };
  },

  "Schema.Resolve"({ ctx, references }, { type }) {
    const schema = schemaOfType(type, having(ctx, "lookupSchema", "Schema.Resolve"));
    if (!schema)
      throw new Failure("ERR_CONTRACT_UNRESOLVABLE", `no type is named ${type?.name ?? type}`);
    return {
      schema: asData(schema, {
        compiled: placeholder,
        instance: (each) => references.remember(each),
      }),
    };
  },

  "Value.Decode": ({ ctx }, { value, schema }) => ({
    value:
      having(ctx, "readPlainEncoded", "Value.Decode").readPlainEncoded(
        value,
        withNumbers(schema),
      ) ?? null,
  }),

  // Leaf by leaf, since the kernel's own walk would copy the live instances that it met.
  "Value.Expand"({ ctx, manifest, references }, { pointer, scope }) {
    having(ctx, "expandValue", "Value.Expand");
    const value = asData(nodeAt(manifest, pointer), {
      compiled: (compiled) => ctx.expandValue(compiled, scope ?? {}) ?? null,
      instance: (each) => references.remember(each),
    });
    return { value };
  },

  "Need.Resolve"({ ctx, session }, { pointer }) {
    const need = having(ctx, "resolveNeed", "Need.Resolve").resolveNeed(pointer);
    const { target, fields, sensitive, constraints, parameters, port } = need;
    return {
      target: session.contexts.handle(target),
      fields,
      sensitive,
      constraints,
      parameters,
      port,
    };
  },

  "Need.Verify"({ ctx }, { pointer, observation }) {
    having(ctx, "verifyNeed", "Need.Verify").verifyNeed(pointer, observation);
  },
};
