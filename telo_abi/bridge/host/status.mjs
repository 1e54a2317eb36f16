// Asks the Python process how it is, on a socket of its own. carriers/status.py answers.

import { createInterface } from "node:readline";
import { setImmediate, setTimeout } from "node:timers/promises";

// How long Python may say nothing before native code is taken to hold its GIL.
export const SILENCE_MS = 1_000;

/** @typedef {"well" | "debugging" | "blocked" | "silent"} Health `blocked` is of its event loop. */

export class Status {
  /** Called when the process gets a signal to stop, which it survives. */
  onSignalled = () => {};

  #socket;
  /** @type {((line: string) => void)[]} */
  #waiting = [];
  /** @type {Promise<string> | undefined} */
  #health;

  /** @param {import("node:net").Socket} socket */
  constructor(socket) {
    this.#socket = socket.unref();
    createInterface({ input: socket })
      .on("line", (line) => (line === "signalled" ? this.onSignalled() : this.#answered(line)))
      .on("error", () => {}); // Its "close" follows.
    socket.on("error", () => {});
    socket.on("close", () => {
      while (this.#waiting.length) this.#answered("");
    });
  }

  /** @param {string} line */
  #answered(line) {
    this.#waiting.shift()?.(line);
    if (!this.#waiting.length) this.#socket.unref();
  }

  /**
   * @param {string} question
   * @returns {Promise<string>} Empty once the process has gone.
   */
  async #ask(question) {
    if (this.#socket.destroyed) return "";
    this.#socket.ref().write(`${question}\n`);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /**
   * An instance's `timeout` in seconds, if it has one.
   * @param {string} instance
   */
  async timeoutOf(instance) {
    return Number(await this.#ask(`timeout ${instance}`)) || undefined;
  }

  /** @returns {Promise<Health>} */
  async health() {
    this.#health ??= this.#ask("health").finally(() => (this.#health = undefined));
    // If it is Node that was busy, the answer is read before the immediate runs.
    const silence = setTimeout(SILENCE_MS, undefined, { ref: false }).then(() => setImmediate());
    return /** @type {Health} */ ((await Promise.race([this.#health, silence])) || "silent");
  }

  /**
   * Also makes a debugger's prompt continue, since nobody will type at it.
   * @param {number} seconds How long calls have to finish.
   */
  stopping(seconds) {
    if (!this.#socket.destroyed) this.#socket.write(`stopping ${seconds}\n`);
  }

  close() {
    this.#socket.destroy();
  }
}
