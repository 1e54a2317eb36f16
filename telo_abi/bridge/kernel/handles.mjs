// The handles of one kind that an instance holds, such as its holds or its spans (§1.4).

import { Violation } from "../wire/failure.mjs";

/** @template T */
export class Handles {
  /** @type {Map<string, T>} */
  #held = new Map();
  #what;
  #abandon;

  /**
   * @param {string} what
   * @param {(held: T) => void} [abandon] Ends one that Python never released.
   */
  constructor(what, abandon = () => {}) {
    this.#what = what;
    this.#abandon = abandon;
  }

  /** How many are held. */
  get size() {
    return this.#held.size;
  }

  /**
   * @param {string} id
   * @param {T} held
   */
  add(id, held) {
    this.#held.set(id, held);
    return id;
  }

  /** @param {string} id */
  has(id) {
    return this.#held.has(id);
  }

  /** @param {string} id */
  get(id) {
    const held = this.#held.get(id);
    if (held === undefined) throw new Violation(`there is no ${this.#what} ${JSON.stringify(id)}`);
    return held;
  }

  /** @param {string} id */
  take(id) {
    const held = this.get(id);
    this.#held.delete(id);
    return held;
  }

  /** @param {string} id */
  abandon(id) {
    this.#abandon(this.take(id));
  }

  /** End all that are left. */
  abandonAll() {
    for (const id of [...this.#held.keys()]) this.abandon(id);
  }
}
