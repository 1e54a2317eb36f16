// The kernel's end of one framed carrier: ids, correlation, validation and the first cause (§3).

import { writeListing } from "../wire/attachments.mjs";
import { EXITED, Failure, LIMIT, Violation } from "../wire/failure.mjs";
import { envelopeText, FrameReader, readEnvelope } from "../wire/framing.mjs";
import { MESSAGES, REPLIES } from "../wire/messages.mjs";

/**
 * @typedef {import("../wire/framing.mjs").Envelope} Envelope
 * @typedef {import("../wire/encode.mjs").Payload} Payload
 * @typedef {any[] | undefined} Carried The channels of a message's streams.
 *
 * @typedef {object} Waiter Gets exactly one call, and never throws.
 * @property {(ok: any, streams: Carried) => void} resolve
 * @property {(failure: Failure) => void} reject
 *
 * @typedef {object} Listener
 * @property {(message: Envelope, chunk: Buffer | undefined) => void} notified
 * @property {(message: Envelope, streams: Carried, refusal?: Failure) => void} asked Calls
 *   `answer`, now or later, and never throws.
 * @property {(entry: any, content: any, streams: any[]) => unknown} claim Gives an attachment's
 *   live value, and adds a stream's channel to `streams`.
 * @property {(cause: Failure) => void} terminated
 *
 * @typedef {import("../wire/decode.mjs").Makers} Values
 */

export class Carrier {
  /** @type {Failure | undefined} Why the carrier ended. */
  cause;

  #child;
  #values;
  #listener;
  #reader = new FrameReader();
  #nextId = 0;
  /** @type {Map<number, { type: string, session: string | null, waiter: Waiter }>} */
  #pending = new Map();
  /** @type {Set<number>} */
  #serving = new Set();
  #reasonsToLive = 0;
  /** @type {string[]} The instances that the thread is blocked on, innermost last. */
  #blockedOn = [];
  /** @type {Promise<void> | undefined} */
  #hungUp;

  /**
   * @param {import("./child.mjs").Child} child
   * @param {Values} values
   * @param {Listener} listener
   */
  constructor(child, values, listener) {
    this.#child = child;
    this.#values = values;
    this.#listener = listener;
    child.onBytes = (bytes) => {
      this.#reader.push(bytes);
      this.#drain();
    };
    child.onGone = (how) => this.terminate(new Failure(EXITED, `the Python host ${how}`));
  }

  /** How many bytes the host has yet to take. */
  get backlog() {
    return this.#child.backlog;
  }

  /** The id of the request that has waited longest for its answer. */
  get oldestRequest() {
    return this.#pending.keys().next().value;
  }

  /** Whether the host is waiting for an answer of ours. */
  get isAsked() {
    return this.#serving.size > 0;
  }

  /** @param {1 | -1} change Node stays up while a call, a hold or a read is open. */
  keepAlive(change) {
    const before = this.#reasonsToLive;
    this.#reasonsToLive += change;
    if (!before || !this.#reasonsToLive) this.#child.keepAlive(change > 0);
  }

  /**
   * @param {string | null} session
   * @param {string} type
   * @param {Payload} body
   * @param {Waiter} waiter
   */
  request(session, type, body, waiter) {
    if (this.cause) return waiter.reject(this.cause);
    const id = (this.#nextId += 2);
    this.#pending.set(id, { type, session, waiter });
    this.keepAlive(1);
    if (type === "Session.Extend") this.#reader.extended = true;
    this.#send(id, session, type, body);
  }

  /**
   * @param {number} id
   * @param {string | null} session
   * @param {string} type
   * @param {Payload} payload
   * @param {Uint8Array} [chunk]
   */
  #send(id, session, type, { text, attached }, chunk) {
    if (this.cause) return;
    const data = attached.length ? writeListing(attached) : chunk;
    this.#child.put(envelopeText(id, session, type, text), data, this.#pending.size > 1);
  }

  /**
   * Block the thread for an answer, and meanwhile serve what the controller blocks on (§6.7).
   * @param {string} session
   * @param {string} type
   * @param {Payload} body
   * @param {{ instance: string, seconds: number }} bounds
   * @returns {any}
   */
  requestBlocking(session, type, body, { instance, seconds }) {
    /** @type {{ ok?: unknown, failure?: Failure } | undefined} */
    let outcome;
    this.request(session, type, body, {
      resolve: (ok) => (outcome = { ok }),
      reject: (failure) => (outcome = { failure }),
    });
    this.#blockedOn.push(instance);
    try {
      this.#drain();
      this.#child.waitBlocking(() => outcome !== undefined, seconds * 1000);
    } finally {
      this.#blockedOn.pop();
    }
    if (!outcome)
      throw new Failure(LIMIT, `${type} blocked the kernel for ${seconds} s, its limit`);
    if (outcome.failure) throw outcome.failure;
    return outcome.ok;
  }

  /**
   * @param {string} session
   * @param {string} type
   * @param {Payload} body
   * @param {Uint8Array} [chunk]
   */
  notify(session, type, body, chunk) {
    this.#send((this.#nextId += 2), session, type, body, chunk);
  }

  /**
   * @param {Envelope} request
   * @param {Payload} payload
   */
  answer({ id, session, type }, payload) {
    this.#serving.delete(id);
    this.#send(id, session, type, payload);
  }

  /**
   * End the carrier for good. Settles once the host has exited, and never rejects.
   * @param {Failure} cause Ignored if there is one already.
   */
  terminate(cause) {
    if (!this.cause) {
      this.cause = cause;
      this.#hungUp = this.#child.hangUp();
      for (const { waiter } of this.#pending.values()) waiter.reject(cause);
      this.#pending.clear();
      this.#listener.terminated(cause);
    }
    return this.#hungUp;
  }

  /**
   * End the carrier for what went wrong while a message was handled.
   * @param {unknown} error
   */
  refuse(error) {
    void this.terminate(error instanceof Violation ? error : new Violation(String(error)));
  }

  #drain() {
    try {
      for (let frame; !this.cause && (frame = this.#reader.take()); ) {
        this.#values.lack = undefined;
        /** @type {Carried} */
        let streams;
        const envelope = readEnvelope(frame, this.#values, (entry, content) =>
          this.#listener.claim(entry, content, (streams ??= [])),
        );
        if (envelope.id % 2) this.#receive(envelope, frame.chunk, streams, this.#values.lack);
        else this.#settle(envelope, streams, this.#values.lack);
      }
    } catch (error) {
      this.refuse(error);
    }
  }

  /**
   * @param {Envelope} envelope
   * @param {Carried} streams
   * @param {Failure | undefined} lack
   */
  #settle({ id, session, type, payload }, streams, lack) {
    const pending = this.#pending.get(id);
    if (pending?.type !== type || pending.session !== session) {
      throw new Violation(`its ${type} with the id ${id} answers no request`);
    }
    const fault = REPLIES.get(type)?.(payload);
    if (fault !== undefined) throw new Violation(`its answer to ${type} is wrong at "${fault}"`);
    this.#pending.delete(id);
    this.keepAlive(-1);
    const { ok, error } = payload;
    if (streams && (error || lack)) for (const stream of streams) stream.leave();
    if (error) pending.waiter.reject(new Failure(error.code, error.message, error.data));
    else if (lack) pending.waiter.reject(lack);
    else pending.waiter.resolve(ok, streams);
  }

  /**
   * @param {Envelope} envelope
   * @param {Buffer | undefined} chunk
   * @param {Carried} streams
   * @param {Failure | undefined} lack
   */
  #receive(envelope, chunk, streams, lack) {
    const { id, type, payload } = envelope;
    const message = MESSAGES.get(type);
    if (!message) throw new Violation(`a controller sends no ${JSON.stringify(type)}`);
    const fault = message.body(payload);
    if (fault !== undefined) throw new Violation(`its ${type} is wrong at "${fault}"`);
    if (this.#serving.has(id)) throw new Violation(`its ${type} reuses the id ${id}`);
    if (streams?.length && !message.answered) throw new Violation(`its ${type} has a stream`);
    if (!message.answered) return this.#listener.notified(envelope, chunk);
    this.#serving.add(id);
    if (message.synchronous || !this.#blockedOn.length) {
      return this.#listener.asked(envelope, streams, lack);
    }
    // The kernel is in the middle of an expression or a flush, so other work waits its turn.
    const explanation = `${type} cannot be served while the kernel is blocked on this resource`;
    if (this.#blockedOn.includes(payload.instance)) {
      return this.#listener.asked(envelope, streams, new Failure(LIMIT, explanation));
    }
    queueMicrotask(() => this.#listener.asked(envelope, streams, lack));
  }
}
