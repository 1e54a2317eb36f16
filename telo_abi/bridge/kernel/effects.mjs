// One instance's effects (§5.4). The frames are kept here under either SDK, as one stack.

import { Failure, SCOPE_CLOSED } from "../wire/failure.mjs";

export class Effects {
  /** @type {Map<string, string>} Each inverse by its effect's id, oldest first. */
  #inverses = new Map();
  #count = 0;
  #closed = false;
  #ask;

  /** @param {(type: string, body: object) => Promise<any>} ask Sends for this instance. */
  constructor(ask) {
    this.#ask = ask;
  }

  /** How many have been registered, which marks where a frame begins. */
  get count() {
    return this.#count;
  }

  /** @param {string} inverse */
  register(inverse) {
    if (this.#closed) throw new Failure(SCOPE_CLOSED, "the resource has unwound");
    const effect = String(++this.#count);
    this.#inverses.set(effect, inverse);
    return effect;
  }

  /** @param {{ id: string, steps: unknown[] } | undefined} chain */
  async perform(chain) {
    let result;
    for (let step = 0; chain && step < chain.steps.length; step++) {
      ({ result } = await this.#ask("Effect.Perform", { chain: chain.id, step, input: result }));
    }
    return result;
  }

  /**
   * Run one inverse now, unless it has run.
   * @param {string} effect
   */
  async revert(effect) {
    const inverse = this.#inverses.get(effect);
    if (this.#inverses.delete(effect)) await this.#ask("Effect.Revert", { effect, inverse });
  }

  /**
   * Revert, newest first, all that came after the mark. One failure does not stop the rest.
   * @param {number} mark
   * @returns {Promise<Error[]>}
   */
  async unwindTo(mark) {
    /** @type {Error[]} */
    const failures = [];
    // An inverse may register another.
    for (let left; (left = [...this.#inverses.keys()].filter((id) => +id > mark)).length; ) {
      for (const effect of left.reverse()) {
        await this.revert(effect).catch((error) => failures.push(error));
      }
    }
    return failures;
  }

  /** Unwind every frame, for good. */
  async close() {
    const failures = await this.unwindTo(0);
    this.#closed = true;
    return failures;
  }
}
