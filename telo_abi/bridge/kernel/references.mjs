// The other resources that one instance knows, and the handles by which Python names them (§7.1).

import { Violation } from "../wire/failure.mjs";
import { having, identityOf, wireRef } from "./sdk.mjs";

/** @param {{ kind: string, name: string }} ref */
const keyOf = (ref) => Object.values(wireRef(ref)).join(" ");

export class References {
  /** @type {Map<string, object>} */
  #byHandle = new Map();
  /** @type {Map<string, unknown>} A live instance, or a reference with its import's alias. */
  #byName = new Map();
  #ctx;
  #idOf;

  /**
   * @param {import("./sdk.mjs").KernelContext} ctx
   * @param {(instance: object) => string} idOf
   */
  constructor(ctx, idOf) {
    this.#ctx = ctx;
    this.#idOf = idOf;
  }

  /**
   * Give the kind and name by which Python will ask for it, since a name alone may not find it.
   * @param {any} target A live instance or a reference.
   */
  remember(target) {
    const ref = identityOf(target) ?? target;
    this.#byName.set(keyOf(ref), target);
    return wireRef(ref);
  }

  /**
   * Whether Python learnt this kind and name from us.
   * @param {{ kind: string, name: string }} ref
   */
  knows(ref) {
    return this.#byName.has(keyOf(ref));
  }

  /**
   * The live instance for a slot's value.
   * @param {any} value
   * @param {string} [expects]
   */
  resolve(value, expects) {
    const isBare =
      typeof value?.kind === "string" && typeof value.name === "string" && !value.alias;
    const known = isBare ? this.#byName.get(keyOf(value)) : undefined;
    const ctx = having(this.#ctx, "resolveRef", "Ref.Resolve");
    const wanted = known ?? (value?.kind && !value.name ? ctx.ensureKindRef(value) : value);
    const isInstance = (/** @type {unknown} */ each) => identityOf(each) !== undefined;
    return ctx.resolveRef(wanted, isInstance, () => "a Python controller's", expects);
  }

  /** @param {object} instance */
  handleOf(instance) {
    const id = this.#idOf(instance);
    this.#byHandle.set(id, instance);
    return { id, ref: wireRef(/** @type {any} */ (identityOf(instance))) };
  }

  /** @param {{ id: string }} handle */
  instanceOf({ id }) {
    const instance = this.#byHandle.get(id);
    if (!instance) throw new Violation(`no resource has the handle ${JSON.stringify(id)}`);
    return instance;
  }
}
