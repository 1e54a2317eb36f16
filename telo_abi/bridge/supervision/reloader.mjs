// Under `telo run --watch`, makes an editable bundle run its source as it is now.
//
// Restarting only Python is quick and keeps the kernel's ports open. But where the rest of the
// application has used the old code, the kernel has to reload it all.

import { setTimeout as sleep } from "node:timers/promises";

import { ERROR_SEVERITY, INFO_SEVERITY, toKernel } from "../sdk/errors.mjs";
import { reloadApplication } from "../sdk/sdk.mjs";

// An editor may save in several steps, and several files at once.
const QUIET_MS = 30;
// The kernel keeps what these give, or cannot wait for them.
const NOT_RESTARTABLE = ["provide", "snapshot", "call", "sink.write"];

/**
 * @typedef {import("../kernel/resource.mjs").Resource} Resource
 * @typedef {import("../kernel/session.mjs").Session} Session
 *
 * @typedef {object} Member One of the kernel's resources, from its `init` to its teardown.
 * @property {import("../kernel/resource.mjs").Origin} origin
 * @property {() => Resource} current
 * @property {(session: Session) => Promise<void>} recreate
 *
 * @typedef {object} Host
 * @property {() => void} beginStop
 * @property {() => Promise<void>} close
 * @property {(ctx: import("../sdk/sdk.mjs").KernelContext) => Promise<Session>} open
 */

export class Reloader {
  /** Whether its kernel has stopped. */
  isRetired = false;

  /** @type {Map<Member, { shape: string, service?: any }>} In the order of their `init`. */
  #members = new Map();
  /** @type {WeakMap<object, Promise<Resource>>} By origin: what its calls wait for, or fail with. */
  #successors = new WeakMap();
  /** @type {Set<object>} The origins that a restart has yet to stop. */
  #stillUp = new Set();
  /** @type {"booting" | "used" | "serving"} `used`: something depends on an answer of the old code. */
  #phase = "booting";
  /** @type {Promise<void> | undefined} */
  #restarting;
  #editedAt = 0;
  #isStale = false;
  #host;
  #bundle;

  /**
   * @param {Host} host
   * @param {string} bundle
   * @param {import("../sdk/sdk.mjs").KernelContext} ctx
   */
  constructor(host, bundle, ctx) {
    this.#host = host;
    this.#bundle = bundle;
    this.ctx = ctx;
  }

  /** @param {Member} member */
  add(member) {
    this.#members.set(member, { shape: shapeOf(member.current()) });
  }

  /** @param {Member} member */
  remove(member) {
    this.#members.delete(member);
  }

  /**
   * Note a call. If it must wait for a restart, this gives the resource that is to answer it.
   * @param {import("../kernel/resource.mjs").Origin} origin
   */
  successorOf(origin) {
    if (this.#phase === "booting") this.#phase = "used";
    // An inverse, or a call that is finishing, may be the caller.
    if (this.#stillUp.has(origin) && origin.session.carrier.isAsked) return undefined;
    return this.#successors.get(origin);
  }

  /** The kernel has run its targets. */
  started() {
    for (const [member, state] of this.#members) {
      const { runContext, holds, entryPoints } = member.current();
      state.service = runContext;
      const isJob = runContext && !holds.size;
      if (isJob || entryPoints.some((each) => NOT_RESTARTABLE.includes(each))) this.#phase = "used";
    }
    if (this.#phase === "booting") this.#phase = "serving";
  }

  /** The kernel is about to tear down, which must not overlap a restart. */
  async stopping() {
    [this.#phase, this.isRetired] = ["used", true];
    await this.#restarting;
  }

  /** @param {string} file */
  edited(file) {
    if (this.#phase !== "serving") return reloadApplication(this.ctx);
    [this.#editedAt, this.#isStale] = [performance.now(), true];
    if (this.#restarting) return;
    this.ctx.log.log(INFO_SEVERITY, `${file} has changed; restarting Python`);
    this.#restarting = this.#restartUntilCurrent().finally(() => (this.#restarting = undefined));
  }

  async #restartUntilCurrent() {
    /** @type {Map<Member, Waiting>} */
    const held = new Map();
    let failure;
    do {
      // Or else a host that cannot start would be tried again for ever.
      [failure, this.#isStale] = [undefined, false];
      await this.#restart(held).catch(
        (error) => (failure = toKernel(error, this.ctx, this.#bundle)),
      );
    } while (this.#isStale && this.#phase === "serving");
    if (!failure) return;
    const message = `Python could not restart: ${/** @type {Error} */ (failure).message}`;
    this.ctx.log.log(ERROR_SEVERITY, message);
    for (const waiting of held.values()) waiting.reject(failure);
  }

  /** @param {Map<Member, Waiting>} held */
  async #restart(held) {
    const members = [...this.#members];
    this.#host.beginStop();
    for (const [member] of members.filter(([each]) => !held.has(each))) {
      const waiting = newWaiting();
      held.set(member, waiting);
      this.#successors.set(member.origin, waiting.promise);
      this.#stillUp.add(member.origin);
    }
    for (const [member] of members.toReversed()) {
      await member.current().destroy(); // Python has logged what failed.
      this.#stillUp.delete(member.origin);
    }
    await this.#host.close();
    const session = await this.#host.open(this.ctx);
    while (performance.now() < this.#editedAt + QUIET_MS) await sleep(QUIET_MS);
    this.#isStale = false;
    for (const [member, { shape }] of members) {
      if (this.#members.has(member)) await member.recreate(session);
      if (shapeOf(member.current()) !== shape) reloadApplication(this.ctx);
      this.#successors.delete(member.origin);
      held.get(member)?.resolve(member.current());
      held.delete(member);
    }
    for (const [member, { service }] of members) if (service) await member.current().run(service);
  }
}

/**
 * What the kernel was told that it can call.
 * @param {Resource} resource
 */
const shapeOf = ({ entryPoints, methods }) => JSON.stringify([entryPoints, methods]);

/** @typedef {{ promise: Promise<Resource>, resolve(it: Resource): void, reject(error: unknown): void }} Waiting */

/** `Promise.withResolvers`, which Node 20 lacks. */
function newWaiting() {
  const made = /** @type {Waiting} */ ({});
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  made.promise.catch(() => {}); // No call may be waiting.
  return made;
}
