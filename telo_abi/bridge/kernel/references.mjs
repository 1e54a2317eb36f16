// The other resources that Python knows, and the handles by which it names them (§7.1).

import { asReference, having, identityOf, wireRef } from "../sdk/sdk.mjs";
import { Failure, Violation } from "../wire/failure.mjs";

/** @param {{ kind: string, name: string }} ref */
const keyOf = (ref) => Object.values(wireRef(ref)).join(" ");

/**
 * The live Python instance behind each object that the bridge gives the kernel.
 * @type {WeakMap<object, () => { session: object, id: string }>}
 */
export const OURS = new WeakMap();

/** One session's handles. They keep nothing alive, since a scope makes instances without end. */
export class Targets {
  /** @type {WeakMap<object, string>} */
  #ids = new WeakMap();
  /** @type {Map<string, WeakRef<any>>} */
  #instances = new Map();
  /** @type {FinalizationRegistry<string>} */
  #collected = new FinalizationRegistry((id) => this.#instances.delete(id));
  /** @type {WeakMap<object, Set<string>>} The methods that Ref.Methods has asked about. */
  #asked = new WeakMap();
  #session;

  /** @param {{ mint(prefix: string): string, hasMinted(prefix: string, id: string): boolean }} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * An instance of the same host goes by Python's own id, which is how `ref.local` finds it.
   * @param {object} instance
   */
  handleOf(instance) {
    const own = OURS.get(instance)?.();
    const isLocal = own?.session === this.#session;
    const id = isLocal ? own.id : (this.#ids.get(instance) ?? this.#session.mint("r"));
    if (!this.#instances.has(id)) {
      this.#ids.set(instance, id);
      this.#instances.set(id, new WeakRef(instance));
      this.#collected.register(instance, id);
    }
    return { id, ref: wireRef(/** @type {any} */ (identityOf(instance))) };
  }

  /** @param {{ id: string }} handle */
  instanceOf({ id }) {
    const instance = this.#instances.get(id)?.deref();
    if (instance) return instance;
    if (this.#session.hasMinted("r", id) || this.#session.hasMinted("i", id)) {
      throw new Failure("ERR_REF_UNRESOLVED", "the resource no longer exists");
    }
    throw new Violation(`no resource has the handle ${JSON.stringify(id)}`);
  }

  /**
   * Those of the names that are its methods. Only these names may be called afterwards.
   * @param {any} instance
   * @param {string[]} names
   */
  methodsOf(instance, names) {
    this.#asked.set(instance, new Set([...(this.#asked.get(instance) ?? []), ...names]));
    return names.filter((name) => hasMethod(instance, name));
  }

  /**
   * @param {any} instance
   * @param {string} name
   * @returns {Function}
   */
  method(instance, name) {
    if (!this.#asked.get(instance)?.has(name)) {
      throw new Violation(`it calls the method ${name}, which it has not asked about`);
    }
    if (hasMethod(instance, name)) return instance[name];
    const reason = `${identityOf(instance)?.name} has no method ${name}`;
    throw new Failure("ERR_RESOURCE_NOT_INVOKABLE", reason);
  }
}

/** @type {(instance: any, name: string) => boolean} */
const hasMethod = (instance, name) =>
  typeof instance[name] === "function" && !(name in Object.prototype);

/** The resources that one instance has learnt of by kind and name. */
export class References {
  /** @type {Map<string, unknown>} A live instance, or a reference with its import's alias. */
  #byName = new Map();
  #ctx;

  /** @param {import("../sdk/sdk.mjs").KernelContext} ctx */
  constructor(ctx) {
    this.#ctx = ctx;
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
    if (identityOf(value)) return value;
    const isBare =
      typeof value?.kind === "string" && typeof value.name === "string" && !value.alias;
    const known = isBare ? this.#byName.get(keyOf(value)) : undefined;
    const ctx = having(this.#ctx, "resolveRef", "Ref.Resolve");
    const wanted = known ?? asReference(ctx, value);
    const isInstance = (/** @type {unknown} */ each) => identityOf(each) !== undefined;
    return ctx.resolveRef(wanted, isInstance, () => "a Python controller's", expects);
  }
}
