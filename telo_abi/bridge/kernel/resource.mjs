// One Python instance, from Controller.Create to Controller.Destroy, and all that it holds.

import { toKernel } from "../sdk/errors.mjs";
import { chunksOf } from "../sdk/iterables.mjs";
import { sdk } from "../sdk/sdk.mjs";
import { Failure, FrameError, SCOPE_CLOSED, TIMEOUT } from "../wire/failure.mjs";
import { Effects } from "./effects.mjs";
import { Handles } from "./handles.mjs";
import { References } from "./references.mjs";

/**
 * @typedef {import("./contexts.mjs").Lease} Lease
 * @typedef {(resource: Resource, body: any) => unknown} Service
 * @typedef {Record<string, Service>} Services By the message that each serves.
 *
 * @typedef {object} Origin What every attempt at one of the kernel's resources shares.
 * @property {import("./session.mjs").Session} session
 * @property {import("../sdk/sdk.mjs").KernelContext} ctx
 * @property {any} manifest The kernel's own, with its compiled values.
 * @property {Services} services
 * @property {import("../supervision/reloader.mjs").Reloader} [reloader]
 */

const SEVERITIES = Array.from({ length: 24 }, (_, index) => index + 1);

export class Resource {
  /** @type {string[]} */
  entryPoints = [];
  /** @type {{ name: string, stream: boolean }[]} */
  methods = [];
  /** @type {string | undefined} What the kernel calls it, once `create` has returned. */
  kernelId;
  /** @type {unknown} What it was run with, if it has been. */
  runContext;

  /** @type {Handles<() => void>} */
  holds = new Handles("hold", (release) => release());
  /** @type {Handles<{ source: any, lease: Lease, deadline?: NodeJS.Timeout }>} */
  sources = new Handles("cancellation source", ({ source, lease, deadline }) => {
    clearTimeout(deadline);
    lease.release();
    source.dispose();
  });
  /** @type {Handles<(outcome: string, attributes?: unknown) => Promise<void>>} */
  spans = new Handles("span", (settle) => void settle("cancelled").catch(() => {}));
  /** @type {Handles<(outcome: string) => void>} */
  zones = new Handles("open zone", (close) => close("failed"));
  /** @type {Handles<(error?: unknown) => void>} */
  tasks = new Handles("detached task", (settle) => settle());
  /** @type {Handles<(reason?: string) => Promise<void>>} */
  runs = new Handles("child run", (cancel) => void cancel("its parent is gone").catch(() => {}));
  /** @type {Handles<any>} */
  validators = new Handles("validator");

  #origin;
  /** @type {number | undefined} In seconds. */
  #timeout;
  #threshold = 0;
  #destroyed = false;
  /** @type {import("./streams.mjs").Outbound | undefined} */
  #stdin;
  /** @type {Promise<void>[]} */
  #outputs = [];

  /** @param {Origin} origin */
  constructor(origin) {
    const { session, ctx, manifest } = origin;
    this.session = session;
    this.ctx = ctx;
    this.manifest = manifest;
    this.#origin = origin;
    this.id = session.mint("i");
    this.references = new References(ctx);
    this.effects = new Effects((type, body) => this.ask(type, body));
  }

  /**
   * The error to throw into the kernel for one of this instance's failures.
   * @param {unknown} failure
   * @param {Lease} [lease]
   */
  error(failure, lease) {
    const parked = failure instanceof Failure && failure.code === "ERR_DURABLE_SUSPENDED";
    return (parked && lease?.suspension) || toKernel(failure, this.ctx, this.session.bundle);
  }

  /** Throw unless Python still has this instance, since naming one that it lacks is terminal. */
  checkLive() {
    if (!this.#destroyed) return;
    const explanation = `${this.manifest.metadata?.name} has been torn down`;
    throw this.session.carrier.cause ?? new Failure(SCOPE_CLOSED, explanation);
  }

  /**
   * @param {string} type
   * @param {object} [body]
   * @param {Lease} [lease]
   */
  async ask(type, body, lease) {
    try {
      this.checkLive();
      return await this.session.ask(type, { ...body, instance: this.id });
    } catch (failure) {
      throw this.error(failure, lease);
    }
  }

  /**
   * @param {string} type
   * @param {object} body
   * @param {number} seconds How long the kernel's one thread may be blocked.
   */
  askBlocking(type, body, seconds) {
    const { session, id: instance } = this;
    try {
      this.checkLive();
      const payload = session.encode({ ...body, instance });
      return session.carrier.requestBlocking(session.id, type, payload, { instance, seconds });
    } catch (failure) {
      throw this.error(failure);
    }
  }

  /** The SDK announces no change of threshold, so each entry point looks for one. */
  pushThreshold() {
    const { log } = this.ctx;
    const known = this.#threshold;
    if (known && log.enabled(known) && !(known > 1 && log.enabled(known - 1))) return;
    const severity = SEVERITIES.find((each) => log.enabled(each)) ?? SEVERITIES.length;
    if (severity === known) return;
    this.#threshold = severity;
    this.session.tell("Log.Threshold", { session: this.session.id, instance: this.id, severity });
  }

  /**
   * @param {any} creation The body of Controller.Create, but for the instance's id.
   * @returns {Promise<{ teardownPriority?: number, sink?: any }>}
   */
  async create(creation) {
    const { session, ctx, id } = this;
    session.members.set(id, this);
    try {
      this.pushThreshold();
      const instance = { id, ref: creation.instance.ref };
      const created = await session.ask("Controller.Create", { ...creation, instance });
      this.entryPoints = created.entryPoints;
      this.methods = (await this.ask("Controller.Methods")).methods;
      this.#timeout = await session.supervisor.timeoutOf(id);
      if (ctx.stdin) {
        // With no credit, so that standard input is touched only if Python reads it.
        const opening = { purpose: "stdin", credit: 0, instance: id };
        const source = chunksOf(ctx.stdin, () => ctx.stdin.pause());
        this.#stdin = session.channels.write(
          session.id,
          session.channels.mint(),
          opening,
          source,
        ).channel;
      }
      return created;
    } catch (failure) {
      const error = this.error(failure);
      if (this.effects.count) await this.destroy();
      else this.#forget();
      throw error;
    }
  }

  /** Controller.Init, and the chain that it returns. */
  async init() {
    this.pushThreshold();
    await this.effects.perform((await this.ask("Controller.Init")).chain);
  }

  /** @param {any} [context] */
  async run(context = sdk.UNCANCELLABLE_CONTEXT) {
    this.pushThreshold();
    this.runContext = context;
    const lease = this.session.contexts.lendToCall(context);
    const frame = this.effects.count;
    try {
      const { chain } = await this.ask("Controller.Run", { context: lease.wire }, lease);
      await this.effects.perform(chain);
    } catch (error) {
      throw withRecovery(error, await this.effects.unwindTo(frame));
    } finally {
      lease.release();
    }
  }

  /**
   * Controller.Invoke or Controller.Method. The hot path, so it makes one promise and awaits nothing.
   * @param {string} type
   * @param {Record<string, unknown>} body Which gains its context and its instance.
   * @param {any} context
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  call(type, body, context, signal) {
    const { session } = this;
    const successor = this.#origin.reloader?.successorOf(this.#origin);
    if (successor) return successor.then((next) => next.call(type, body, context, signal));
    return new Promise((resolve, reject) => {
      const lease = session.contexts.lendToCall(context, signal);
      lease.callee = this.manifest.metadata?.name;
      const answered = this.#enforceTimeout(reject, lease);
      /** @type {import("../host/carrier.mjs").Waiter} */
      const waiter = {
        resolve: (ok, streams) => {
          answered?.();
          resolve(ok.result);
          lease.keepFor(streams);
          lease.release();
        },
        reject: (failure) => {
          answered?.(failure);
          reject(this.error(failure, lease));
          lease.release();
        },
      };
      try {
        this.checkLive();
        this.pushThreshold();
        body.instance = this.id;
        if (!lease.text) body.context = lease.wire;
        const payload = session.encodeLive(body);
        // The usual context would cost more to encode than a small call's inputs do.
        if (lease.text) payload.text = `${payload.text.slice(0, -1)},"context":${lease.text}}`;
        session.carrier.request(session.id, type, payload, waiter);
      } catch (/** @type {any} */ failure) {
        waiter.reject(failure instanceof FrameError ? invalidInput(failure, body.method) : failure);
      }
    });
  }

  /** Controller.Provide. */
  provide() {
    this.pushThreshold();
    return new Promise((resolve, reject) => {
      const answered = this.#enforceTimeout(reject);
      this.ask("Controller.Provide")
        .then(({ value }) => resolve(value), reject)
        .finally(answered);
    });
  }

  /**
   * @param {(error: unknown) => void} reject
   * @param {Lease} [lease]
   */
  #enforceTimeout(reject, lease) {
    const seconds = this.#timeout;
    if (seconds === undefined) return undefined;
    return this.session.supervisor.enforce(seconds, () => {
      if (lease) this.session.contexts.cancel(lease, "it passed its timeout");
      const message = `a call of ${this.manifest.metadata?.name} passed its timeout of ${seconds} s`;
      reject(this.error(new Failure(TIMEOUT, message)));
    });
  }

  /**
   * Unwind, and release the instance. Never rejects.
   * @returns {Promise<Error[]>} What failed on the way. A host that died has said so already.
   */
  async destroy() {
    if (this.#destroyed) return [];
    const failures = await this.effects.close();
    const destroyed = this.ask("Controller.Destroy");
    this.#destroyed = true;
    await destroyed.catch((error) => failures.push(error));
    await Promise.all(this.#outputs);
    this.#forget();
    return failures;
  }

  #forget() {
    this.#destroyed = true;
    this.session.members.delete(this.id);
    this.#stdin?.end();
    for (const held of [this.runs, this.tasks, this.zones, this.spans, this.sources, this.holds]) {
      held.abandonAll();
    }
  }

  /**
   * @param {string} type
   * @param {unknown} body
   */
  serve(type, body) {
    return this.#origin.services[type](this, body);
  }

  /**
   * Copy one of the controller's standard streams to the kernel's.
   * @param {string} purpose
   * @param {import("./streams.mjs").Inbound} channel
   */
  output(purpose, channel) {
    const copy = async () => {
      for await (const chunk of channel) {
        const error = await new Promise((done) => this.ctx[purpose].write(chunk, done));
        if (error) break;
      }
    };
    this.#outputs.push(copy().catch(() => channel.leave()));
  }

  terminated() {
    this.#forget();
  }
}

/**
 * What cannot cross is the caller's fault, as a lone surrogate in a request's JSON is.
 * @param {FrameError} refusal
 * @param {unknown} method Undefined for `invoke`.
 */
function invalidInput({ reason, path: whole }, method) {
  const path = whole.replace(/^\/(?:inputs|args)/, "");
  const what = method ? `the arguments of ${method}` : "the inputs";
  const place = path && `, at ${path.slice(0, 200)}`;
  return new Failure("ERR_INPUT_INVALID", `${what}${place}: ${reason}`, { path });
}

/**
 * The error for an unwinding in which inverses failed, or else the error that began it.
 * @param {unknown} error Undefined at teardown.
 * @param {Error[]} failures
 */
export function withRecovery(error, failures) {
  if (!failures.length) return error;
  const undoing = `undoing its effects failed: ${failures.map((each) => each.message).join("; ")}`;
  const message = error instanceof Error ? `${error.message}; then ${undoing}` : undoing;
  return new sdk.InvokeError("ERR_EFFECT_RECOVERY_FAILED", message);
}
