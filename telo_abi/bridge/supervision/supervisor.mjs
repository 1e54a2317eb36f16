// Enforces timeouts and the stop from outside Python, and ends the application if Python dies.

import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { SILENCE_MS } from "../host/status.mjs";
import { ERROR_SEVERITY, WARNING_SEVERITY } from "../sdk/errors.mjs";
import { isWatching, STOP_SIGNALS, stopApplication } from "../sdk/sdk.mjs";
import { EXITED, Failure, INCOMPATIBLE, TIMEOUT } from "../wire/failure.mjs";

const DAY_SECONDS = 86_400;

/** How long calls have to finish once the application is told to stop. */
export function stopSeconds() {
  const text = process.env.TELO_PY_STOP_SECONDS;
  if (!text) return isWatching ? 1 : 20;
  const seconds = Number(text);
  if (seconds > 0 && seconds <= DAY_SECONDS) return seconds;
  const range = `a number of seconds above 0, and at most ${DAY_SECONDS}`;
  throw new Failure(INCOMPATIBLE, `TELO_PY_STOP_SECONDS is "${text}", and must be ${range}`);
}
// How long they then have to take notice of being cancelled, and resources to stop in order.
const unwindSeconds = () => Math.min(5, Math.max(2, stopSeconds()));
// How long Python may stay stuck after a call has timed out.
const hangSeconds = () => (isWatching ? 30 : 1.5 * stopSeconds());
// Lets the answers of failed calls leave, since a stopping server closes only idle connections.
const ANSWERS_MS = 50;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Supervisor {
  #session;
  #child;
  #ctx;
  /** @type {NodeJS.Timeout | undefined} Set once the stop has begun. */
  #deadline;
  #isWatchingForHang = false;
  #onSignal = () => this.stop();

  /**
   * @param {import("../kernel/session.mjs").Session} session
   * @param {import("../host/child.mjs").Child} child
   * @param {import("../sdk/sdk.mjs").KernelContext} ctx
   */
  constructor(session, child, ctx) {
    this.#session = session;
    this.#child = child;
    this.#ctx = ctx;
    // A listener of ours alone would keep the signal from ending the process.
    for (const signal of STOP_SIGNALS) {
      if (process.listenerCount(signal)) process.once(signal, this.#onSignal);
    }
    child.status.onSignalled = async () => {
      // The kernel's own signal, if it was for the whole group, may be a moment behind.
      await sleep(SILENCE_MS, undefined, { ref: false });
      if (this.#deadline || session.carrier.cause) return;
      ctx.log.log(ERROR_SEVERITY, "The Python process got a signal, so the application stops");
      stopApplication(ctx);
    };
  }

  /** @param {string} instance */
  timeoutOf(instance) {
    return this.#child.status.timeoutOf(instance);
  }

  /**
   * Python answers a call at its timeout if it can. If it has not a second later, `expire` does.
   * @param {number} seconds
   * @param {() => void} expire
   * @returns {(failure?: Failure) => void} To call when Python has answered.
   */
  enforce(seconds, expire) {
    let isAnswered = false;
    const overdue = async () => {
      const [health] = await Promise.all([this.#child.status.health(), sleep(SILENCE_MS)]);
      if (health === "debugging") return;
      if (!isAnswered) expire();
      if (health !== "well") await this.#watchForHang();
    };
    const timer = setTimeout(overdue, Math.min(seconds * 1000, LONGEST_TIMER_MS));
    return (failure) => {
      isAnswered = true;
      clearTimeout(timer);
      if (failure?.code === TIMEOUT) void this.#watchForHang();
    };
  }

  /** A process that stays stuck would fail every call for ever. */
  async #watchForHang() {
    if (this.#isWatchingForHang) return;
    this.#isWatchingForHang = true;
    const end = performance.now() + hangSeconds() * 1000;
    while (!this.#session.carrier.cause) {
      const health = await this.#child.status.health();
      if (health === "well" || health === "debugging") break;
      if (performance.now() > end) {
        const how = health === "silent" ? "held its GIL" : "blocked its event loop";
        this.#kill(`${how} for ${hangSeconds()} s after a call timed out`);
      }
      await sleep(SILENCE_MS / 4, undefined, { ref: false });
    }
    this.#isWatchingForHang = false;
  }

  /** @param {string} why */
  #kill(why) {
    this.#child.abort();
    void this.#session.carrier.terminate(
      new Failure(EXITED, `the Python host ${why}, and was killed`),
    );
  }

  /** Start the clock. The kernel would wait for ever for a call, a stream or an inverse. */
  stop() {
    if (this.#deadline || this.#session.carrier.cause) return;
    this.#child.status.stopping(stopSeconds());
    this.#deadline = setTimeout(() => this.#cancelCalls(), stopSeconds() * 1000).unref();
  }

  /**
   * Python is cut off only if it is what holds the stop up: one thing must outlast a whole round.
   * @param {unknown} [before] What was being waited for a round ago.
   */
  #cancelCalls(before) {
    const { contexts, carrier } = this.#session;
    const calls = contexts.calls();
    const awaited = calls[0] ?? carrier.oldestRequest;
    if (awaited && awaited === before) return void this.#cutOff();
    for (const lease of calls) contexts.cancel(lease, "the application is stopping");
    if (calls.length) {
      const message = `Cancelling the calls still running ${stopSeconds()} s into the stop`;
      const names = listed(calls.map((lease) => String(lease.callee)));
      this.#ctx.log.log(WARNING_SEVERITY, `${message}: ${names}`);
    }
    this.#deadline = setTimeout(() => this.#cancelCalls(awaited), unwindSeconds() * 1000).unref();
  }

  async #cutOff() {
    const late = "did not stop in time";
    if ((await this.#child.status.health()) === "silent") this.#kill(`held its GIL, ${late}`);
    // Python then runs its inverses by itself, and names what has not stopped.
    else await this.#session.carrier.terminate(new Failure(EXITED, `the Python host ${late}`));
  }

  /** @param {Failure | undefined} cause Undefined if the session was closed in order. */
  ended(cause) {
    clearTimeout(this.#deadline);
    for (const signal of STOP_SIGNALS) process.off(signal, this.#onSignal);
    if (!cause) return;
    const next = isWatching ? "saving a source file starts it again" : "the application stops";
    const error = { code: cause.code, message: cause.message };
    const message = `The Python host is gone: ${cause.message}; ${next}`;
    this.#ctx.log.log(ERROR_SEVERITY, message, undefined, { error });
    if (isWatching) return;
    this.#ctx.requestExit?.(1);
    setTimeout(stopApplication, ANSWERS_MS, this.#ctx);
  }
}

/**
 * The first few, for a log.
 * @param {string[]} names
 */
const listed = (names) =>
  names.slice(0, 10).join(", ") + (names.length > 10 ? ` and ${names.length - 10} more` : "");
