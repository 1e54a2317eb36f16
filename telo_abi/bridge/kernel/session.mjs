// One host and its one session: the handshake, and the way from a message to its resource.

import { Buffer } from "node:buffer";
import { randomUUID } from "node:crypto";
import process from "node:process";

import { Carrier } from "../host/carrier.mjs";
import { startChild } from "../host/child.mjs";
import { ERROR_SEVERITY, toKernel, toWire } from "../sdk/errors.mjs";
import { contentOf, endedStream } from "../sdk/iterables.mjs";
import { identityOf } from "../sdk/sdk.mjs";
import { valuesFor } from "../sdk/values.mjs";
import { Supervisor } from "../supervision/supervisor.mjs";
import { Attached } from "../wire/attachments.mjs";
import { encode } from "../wire/encode.mjs";
import {
  EXITED,
  Failure,
  INCOMPATIBLE,
  SCOPE_CLOSED,
  TRUNCATED,
  Violation,
} from "../wire/failure.mjs";
import { checkSize } from "../wire/framing.mjs";
import { EXTENSION_VERSION, GENERATION } from "../wire/messages.mjs";
import { Channels } from "./channels.mjs";
import { Contexts } from "./contexts.mjs";
import { Targets } from "./references.mjs";

const UNREAD = new Failure(TRUNCATED, "the call that carried this stream has failed");

/**
 * @typedef {import("../wire/framing.mjs").Envelope} Envelope
 * @typedef {import("../sdk/sdk.mjs").KernelContext} KernelContext
 *
 * @typedef {object} Member A resource, as its session sees it.
 * @property {string | undefined} kernelId
 * @property {(type: string, body: any) => unknown} serve
 * @property {(purpose: string, channel: import("./streams.mjs").Inbound) => void} output
 * @property {(cause: Failure) => void} terminated
 */

export class Session {
  /** @type {string} */
  id = randomUUID();
  /** @type {Map<string, Member>} By instance id. */
  members = new Map();
  targets = new Targets(this);

  #ctx;
  #values;
  #minted = 0;
  // From the handshake to `close`, when the host's end would be news.
  #isServing = false;
  /** @type {Map<string, Promise<string>>} */
  #bound = new Map();
  /** @type {[string, AsyncIterable<unknown>][] | undefined} The streams of the body in hand. */
  #streams;

  /**
   * Start the bundle's host, and shake hands.
   * @param {string} bundle
   * @param {KernelContext} ctx The first resource's, whose log also hears of the host itself.
   */
  static async open(bundle, ctx) {
    const values = await valuesFor(ctx);
    const session = new Session(bundle, ctx, await startChild(bundle), values);
    try {
      await session.#greet();
    } catch (error) {
      await session.carrier.terminate(/** @type {Failure} */ (error));
      throw new Failure(
        INCOMPATIBLE,
        `${toWire(error).message} before it could serve; its own explanation is on stderr. Make the` +
          " bundle again for this platform, or run `telo-py doctor` on it.",
      );
    }
    session.#isServing = true;
    return session;
  }

  /**
   * @param {string} bundle
   * @param {KernelContext} ctx
   * @param {import("../host/child.mjs").Child} child
   * @param {import("../sdk/values.mjs").Values} values
   */
  constructor(bundle, ctx, child, values) {
    this.bundle = bundle;
    this.#ctx = ctx;
    this.#values = values;
    this.supervisor = new Supervisor(this, child, ctx);
    this.carrier = new Carrier(child, values, {
      notified: (message, chunk) => this.#notified(message, chunk),
      asked: (message, streams, refusal) => this.#asked(message, streams, refusal),
      claim: (entry, content, streams) => this.#claim(entry, content, streams),
      terminated: (cause) => this.#terminated(cause),
    });
    this.channels = new Channels(this.carrier, values, (failure) => toKernel(failure, ctx, bundle));
    this.contexts = new Contexts(
      (source, reason) => {
        const text = typeof reason === "string" ? reason.toWellFormed() : undefined;
        this.tell("Cancellation.Signal", { session: this.id, source, reason: text });
      },
      (id) => [...this.members].find(([, member]) => member.kernelId === id)?.[0] ?? `k:${id}`,
    );
  }

  async #greet() {
    // The SDK does not say which release of Telo it belongs to.
    const kernel = { telo: "0.0.0", runtime: { name: "node", version: process.versions.node } };
    const { generation } = await this.ask(
      "Session.Hello",
      { generation: GENERATION, kernel },
      null,
    );
    if (generation !== GENERATION) {
      throw new Failure(INCOMPATIBLE, `the Python host spoke generation ${generation}`);
    }
    // A bundle's bridge and its runtime are of one release, so the host always has the extension.
    await this.ask("Session.Extend", { version: EXTENSION_VERSION }, null);
    await this.ask("Session.Open", { session: this.id });
  }

  /** End the session, which unwinds what the kernel left, and wait for the host to exit. */
  async close() {
    this.#isServing = false;
    await this.ask("Session.Close", { session: this.id }).catch((error) => {
      if (!this.carrier.cause) this.#report("The Python host failed to close", error);
    });
    await this.carrier.terminate(
      new Failure(EXITED, "the Python host has stopped with its kernel"),
    );
  }

  /**
   * A handle that is never used twice.
   * @param {string} prefix
   */
  mint(prefix) {
    return `${prefix}${++this.#minted}`;
  }

  /**
   * Whether this handle was ever ours, though it may have been released since.
   * @param {string} prefix
   * @param {string} handle
   */
  hasMinted(prefix, handle) {
    const number = handle.slice(prefix.length);
    return handle.startsWith(prefix) && /^[1-9]\d*$/.test(number) && +number <= this.#minted;
  }

  /**
   * The handle of the controller with this name. A failure is kept, and so is logged once.
   * @param {string} name
   * @param {string} kind
   * @param {KernelContext} ctx
   */
  bind(name, kind, ctx) {
    let bound = this.#bound.get(name);
    if (!bound) {
      const controller = `pkg:telo/local/js#${encodeURIComponent(name)}`;
      bound = this.ask("Controller.Bind", { controller, kind }).then(
        (ok) => ok.controller,
        (failure) => {
          const error = toKernel(failure, ctx, this.bundle);
          if (failure.data?.traceback) {
            error.message +=
              ". The traceback is in the log. Mend the source or add the missing package to its" +
              " dependencies. Then save, under `telo-py dev`, or else run `telo-py bundle` again.";
          }
          throw error;
        },
      );
      this.#bound.set(name, bound);
    }
    return bound;
  }

  /** @param {any} value */
  #lower = (value) => this.#values.lower(value);

  /** @param {any} value */
  #lowerLive = (value) => {
    if (identityOf(value)) return new Attached({ resource: this.targets.handleOf(value) });
    if (typeof value[Symbol.asyncIterator] !== "function") return this.#values.lower(value);
    const content = contentOf(value);
    if (content !== undefined) {
      const [body, bytes] =
        typeof content === "string" ? ["utf-8", Buffer.from(content)] : ["bytes", content];
      return new Attached({ body, length: bytes.length }, bytes);
    }
    const channelId = this.channels.mint();
    (this.#streams ??= []).push([channelId, value]);
    return new Attached({ stream: channelId });
  };

  /**
   * The payload of a body that is only data.
   * @param {unknown} body
   * @param {import("../wire/encode.mjs").Lower} lower
   */
  encode(body, lower = this.#lower) {
    const payload = encode(body, lower, identityOf);
    checkSize(payload);
    return payload;
  }

  /**
   * The payload of a body that is sent next, and may hold streams and resources. Its streams open
   * only once all of it has encoded.
   * @param {unknown} body
   */
  encodeLive(body) {
    this.#streams = undefined;
    const payload = this.encode(body, this.#lowerLive);
    const streams = /** @type {any} */ (this.#streams);
    this.#streams = undefined;
    if (streams) for (const [id, stream] of streams) this.channels.writeStream(this.id, id, stream);
    return payload;
  }

  /**
   * The live value for one of Python's attachments.
   * @param {any} entry
   * @param {Uint8Array | string | undefined} content
   * @param {import("./streams.mjs").Inbound[]} streams
   * @returns {unknown}
   */
  #claim({ stream, resource }, content, streams) {
    if (content !== undefined) return endedStream(content);
    if (!resource) return this.channels.claim(stream, streams);
    try {
      return this.targets.instanceOf(resource);
    } catch (error) {
      if (error instanceof Violation) throw error;
      this.#values.lack = /** @type {Failure} */ (error);
      return null;
    }
  }

  /**
   * @param {string} type
   * @param {unknown} body
   * @param {string | null} [session]
   * @returns {Promise<any>}
   */
  ask(type, body, session = this.id) {
    return new Promise((resolve, reject) => {
      this.carrier.request(session, type, this.encode(body), { resolve, reject });
    });
  }

  /**
   * @param {string} type
   * @param {unknown} body
   */
  tell(type, body, session = this.id) {
    this.carrier.notify(session, type, this.encode(body));
  }

  /**
   * Undefined for an instance that has been destroyed, since its last messages may cross that.
   * @param {Envelope} message
   */
  #memberOf({ session, payload: { instance } }) {
    if (session !== this.id) throw new Violation(`no session ${session} is open`);
    const member = this.members.get(instance);
    if (member || this.hasMinted("i", instance)) return member;
    throw new Violation(`there is no instance ${JSON.stringify(instance)}`);
  }

  /**
   * @param {Envelope} message
   * @param {Buffer | undefined} chunk
   */
  #notified(message, chunk) {
    const { type, session, payload } = message;
    if (!type.startsWith("Channel.")) return void this.#memberOf(message)?.serve(type, payload);
    const isChild = session !== null && this.hasMinted(`${this.id}/`, session);
    if (payload.session !== session || !(isChild || session === this.id)) {
      throw new Violation(`its ${type} names a session that is not open, or two`);
    }
    if (type !== "Channel.Open") return this.channels.receive(type, payload, chunk);
    const { purpose } = payload;
    if (!(isChild ? ["runtime.stdin"] : ["stream", "stdout", "stderr"]).includes(purpose)) {
      throw new Violation(`a controller does not open a ${purpose} channel there`);
    }
    const channel = this.channels.accept(payload);
    if (purpose === "stream") return;
    const member = isChild ? undefined : this.#memberOf(message);
    if (member) return member.output(purpose, channel);
    const refusal = new Failure(INCOMPATIBLE, `this Telo kernel cannot carry ${purpose} here`);
    this.#report("What a Python controller wrote was dropped", refusal);
    channel.leave(refusal);
  }

  /**
   * @param {Envelope} message
   * @param {import("./streams.mjs").Inbound[] | undefined} streams
   * @param {Failure} [refusal]
   */
  #asked(message, streams, refusal) {
    /** @param {unknown} ok */
    const succeed = (ok) => this.carrier.answer(message, this.encodeLive({ ok: ok ?? {} }));
    /** @param {unknown} error */
    const fail = (error) => {
      for (const stream of streams ?? []) if (!stream.touched) stream.leave(UNREAD);
      if (error instanceof Violation && error !== this.carrier.cause) this.carrier.refuse(error);
      else this.carrier.answer(message, this.#encodeError(error));
    };
    try {
      const member = this.#memberOf(message);
      if (!member) throw new Failure(SCOPE_CLOSED, "the resource has been torn down");
      if (refusal) throw refusal;
      const { type, payload } = message;
      this.contexts.enter(payload.context ?? payload.base, () => {
        const outcome = member.serve(type, payload);
        if (outcome instanceof Promise) outcome.then(succeed).catch(fail);
        else succeed(outcome);
      });
    } catch (error) {
      fail(error);
    }
  }

  /**
   * An error always reaches Python, if need be without its data.
   * @param {unknown} thrown
   */
  #encodeError(thrown) {
    let error = toWire("the kernel threw something that cannot be described");
    try {
      error = toWire(thrown);
      return this.encode({ error });
    } catch {
      return this.encode({ error: { ...error, data: undefined } });
    }
  }

  /** @param {Failure} cause */
  #terminated(cause) {
    this.channels.endAll(cause);
    const members = [...this.members.values()];
    this.members.clear();
    for (const member of members) member.terminated(cause);
    this.supervisor.ended(this.#isServing ? cause : undefined);
  }

  /**
   * @param {string} what
   * @param {unknown} error
   */
  #report(what, error) {
    const { code, message } = toWire(error);
    this.#ctx.log.log(ERROR_SEVERITY, `${what}: ${message}`, undefined, {
      error: { code, message },
    });
  }
}
