// The host's process, and the socket to it.

import { Buffer } from "node:buffer";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readSync, writeSync } from "node:fs";
import { resolve } from "node:path";
import process from "node:process";
import { isatty } from "node:tty";

import { Failure, INCOMPATIBLE } from "../wire/failure.mjs";
import { FrameWriter } from "../wire/framing.mjs";
import { findPython } from "./python.mjs";
import { readSettings } from "./settings.mjs";
import { Status } from "./status.mjs";

// The host gives its inverses 10 s, and then ends itself.
const EXIT_PATIENCE_MS = 15_000;
// A dying process closes its socket a moment before its status can be had.
const STATUS_PATIENCE_MS = 1_000;
const LONGEST_PAUSE_MS = 20;
// How long a full socket is tried again with no pause. A host that is reading drains it in less.
const EAGER_MS = 0.5;
// With this many frames in hand, the host should start on them while Node reads the next.
const MOST_GATHERED = 8;
const PARKED = new Int32Array(new SharedArrayBuffer(4));

/** @type {Map<string, string>} By bundle, so that a restart does not search again. */
const interpreters = new Map();

/** @param {string} bundle */
export async function startChild(bundle) {
  const settings = await readSettings(bundle);
  // A copy, through the kernel's filter. With no `env`, `spawn` would pass the hidden secrets on.
  const env = { ...process.env };
  const python = interpreters.get(bundle) ?? (await findPython(bundle, settings, env));
  interpreters.set(bundle, python);
  const launcher = resolve(bundle, settings.runtime, "telo_abi/carriers/launch.py");
  const flags = ["-I", "-X", "utf8", "-u", ...(settings.editable ? [] : ["-S"])];
  // Its own process group, so that Ctrl-C reaches the kernel alone, which then unwinds in order.
  const child = spawn(python, [...flags, launcher, bundle], {
    env: { ...env, TELO_PY_SUPERVISOR: "4", TELO_PY_TERMINAL: isatty(0) ? "1" : undefined },
    detached: true,
    stdio: ["ignore", "inherit", "inherit", "pipe", "pipe"],
  });
  await once(child, "spawn").catch((error) => {
    throw new Failure(INCOMPATIBLE, `cannot start ${python}: ${error.code}`);
  });
  return new Child(child);
}

/**
 * Writes go straight to the descriptor, and never through the socket's own queue, which nothing
 * can drain while the thread is blocked. That is what lets `waitBlocking` do without a worker.
 */
export class Child {
  /** @type {(bytes: Buffer) => void} */
  onBytes = () => {};
  /** @type {(how: string) => void} May be called more than once. */
  onGone = () => {};

  #process;
  #socket;
  #fd;
  #outbox = new FrameWriter();
  #gathered = 0;
  #fullSince = 0;
  #retryIsDue = false;
  #exited;
  #scratch = Buffer.alloc(0);

  /** @param {import("node:child_process").ChildProcess} child */
  constructor(child) {
    const socket = /** @type {import("node:net").Socket} */ (child.stdio[3]);
    this.#process = child;
    this.#socket = socket;
    this.status = new Status(/** @type {import("node:net").Socket} */ (child.stdio[4]));
    this.#fd = /** @type {any} */ (socket)._handle.fd;
    child.unref();
    socket.unref();
    child.on("error", () => {}); // A failed `kill`; the exit says the rest.
    socket.on("error", () => {}); // Its "close" follows.
    socket.on("data", (bytes) => this.onBytes(bytes));
    this.#exited = new Promise((done) => child.once("exit", done)).then(() => {
      // A process that it forked may hold the socket open, so the end may never be read.
      while (this.#read());
      this.status.close();
      const { exitCode, signalCode } = child;
      this.onGone(signalCode ? `was killed by ${signalCode}` : `exited with status ${exitCode}`);
    });
    socket.on("close", () => {
      const timer = setTimeout(() => this.onGone("closed its connection"), STATUS_PATIENCE_MS);
      void this.#exited.then(() => clearTimeout(timer));
    });
  }

  /** How many bytes the host has yet to take. */
  get backlog() {
    return this.#outbox.size;
  }

  /** @param {boolean} wanted Whether Node must stay up for this host. */
  keepAlive(wanted) {
    if (wanted) this.#socket.ref();
    else this.#socket.unref();
  }

  /**
   * A write costs more than all else in a small call. So a host with nothing to do gets a frame
   * at once, and a busy one gets together all that this turn of the event loop brings.
   * @param {string} meta
   * @param {Uint8Array | Uint8Array[] | undefined} data
   * @param {boolean} isBusy
   */
  put(meta, data, isBusy) {
    this.#outbox.put(meta, data);
    if (++this.#gathered === MOST_GATHERED) process.nextTick(this.#flush);
    else if (this.#gathered === 1) (isBusy ? setImmediate : process.nextTick)(this.#flush);
  }

  /** Node cannot be told when the descriptor has room, so this asks often and then less often. */
  #flush = () => {
    this.#gathered = 0;
    const moved = this.#write();
    if (!this.#outbox.size) return;
    const now = performance.now();
    if (moved) this.#fullSince = now;
    if (this.#retryIsDue) return;
    this.#retryIsDue = true;
    const waited = now - this.#fullSince;
    if (waited < EAGER_MS) setImmediate(this.#retry);
    else setTimeout(this.#retry, Math.min(waited, LONGEST_PAUSE_MS)).unref();
  };

  #retry = () => {
    this.#retryIsDue = false;
    this.#flush();
  };

  /** Whether anything left. */
  #write() {
    const outbox = this.#outbox;
    const before = outbox.size;
    try {
      while (outbox.size && !this.#socket.destroyed) {
        outbox.advance(writeSync(this.#fd, outbox.bytes, outbox.start, outbox.size));
      }
    } catch (error) {
      if (/** @type {any} */ (error).code === "EAGAIN") return outbox.size < before;
    }
    // What is left now can never be sent, and the reading side reports why.
    outbox.advance(outbox.size);
    return before > 0;
  }

  /** True if anything came, false if not yet, and undefined at the end. */
  #read() {
    if (this.#socket.destroyed) return undefined;
    if (!this.#scratch.length) this.#scratch = Buffer.allocUnsafeSlow(64 * 1024);
    let count;
    try {
      count = readSync(this.#fd, this.#scratch);
    } catch (error) {
      return /** @type {any} */ (error).code === "EAGAIN" ? false : undefined;
    }
    if (!count) return undefined;
    this.onBytes(Buffer.from(this.#scratch.subarray(0, count)));
    return true;
  }

  /**
   * Move bytes both ways, without the event loop, until `done` says so or the time is up.
   * @param {() => boolean} done
   * @param {number} timeoutMs
   */
  waitBlocking(done, timeoutMs) {
    const began = performance.now();
    for (let waited = 0; !done() && waited < timeoutMs; waited = performance.now() - began) {
      const wrote = this.#write();
      const read = this.#read();
      if (read === undefined) return this.onGone("closed its connection");
      // Node has no blocking read with a time limit. A tenth of the wait so far bounds the delay.
      if (!read && !wrote) Atomics.wait(PARKED, 0, 0, Math.min(waited / 10, LONGEST_PAUSE_MS));
    }
  }

  /** End a process that is stuck. It prints the stack of each thread first. */
  abort() {
    // A second signal would cut those short.
    if (!this.#process.killed) this.#process.kill("SIGABRT");
  }

  /** Hang up, which makes the host unwind and exit. Settles once it has. */
  async hangUp() {
    this.#write();
    this.#socket.destroy();
    const timer = setTimeout(() => this.#process.kill("SIGKILL"), EXIT_PATIENCE_MS);
    await this.#exited;
    clearTimeout(timer);
  }
}
