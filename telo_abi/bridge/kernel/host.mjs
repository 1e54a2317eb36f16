// Which Python process serves a bundle: one starts with the first resource, and ends with the kernel.

import { readSettings } from "../host/settings.mjs";
import { isWatching } from "../sdk/sdk.mjs";
import { Reloader } from "../supervision/reloader.mjs";
import { stopSeconds } from "../supervision/supervisor.mjs";
import { watchSources } from "../supervision/watching.mjs";
import { Session } from "./session.mjs";

/** @typedef {import("../sdk/sdk.mjs").KernelContext} KernelContext */

export class Host {
  /** @type {Promise<Session> | undefined} Kept though it fails or dies. */
  #opened;
  /** @type {Reloader | undefined} */
  #reloader;
  /** @type {Promise<boolean> | undefined} */
  #isReloadable;
  // A process may run several kernels: a child manifest's, or one after another under `--watch`.
  #registrations = 0;
  #isEnding = false;
  #bundle;

  /** @param {string} bundle */
  constructor(bundle) {
    this.#bundle = bundle;
  }

  /**
   * A kernel has loaded one of the bundle's controllers, which it may do more than once.
   * @param {KernelContext} ctx
   */
  async register(ctx) {
    // A kernel whose teardown has failed never says that it has stopped.
    if (this.#isEnding) await this.#end();
    const isFirst = this.#registrations++ === 0;
    if (isFirst) ctx.on?.("Kernel.Started", () => this.#reloader?.started());
    ctx.on?.("Kernel.Stopping", async () => {
      if (--this.#registrations) return;
      this.#isEnding = true;
      if (isWatching) this.beginStop();
      await this.#reloader?.stopping();
    });
    ctx.on?.("Kernel.Stopped", () => this.#isEnding && this.#end());
  }

  async #end() {
    this.#isEnding = false;
    await this.close();
  }

  /**
   * What a new resource needs of its host.
   * @param {KernelContext} ctx
   */
  async join(ctx) {
    stopSeconds(); // A bad setting fails the start, and not the stop.
    if (isWatching && (await (this.#isReloadable ??= this.#watch()))) {
      // The last kernel's is kept until now, so that an edit mends a boot that failed.
      if (!this.#reloader || this.#reloader.isRetired)
        this.#reloader = new Reloader(this, this.#bundle, ctx);
    }
    return { session: await this.open(ctx), reloader: this.#reloader };
  }

  async #watch() {
    const { editable, source } = await readSettings(this.#bundle);
    if (editable) watchSources(source, (file) => this.#reloader?.edited(file));
    return editable;
  }

  /** @param {KernelContext} ctx */
  open(ctx) {
    return (this.#opened ??= Session.open(this.#bundle, ctx));
  }

  /** From now on the process has a deadline. */
  beginStop() {
    this.#opened?.then((session) => session.supervisor.stop(), reportedAlready);
  }

  async close() {
    const closing = this.#opened;
    this.#opened = undefined;
    await closing?.then((session) => session.close(), reportedAlready);
  }
}

// By the `create` that opened it.
const reportedAlready = () => {};
