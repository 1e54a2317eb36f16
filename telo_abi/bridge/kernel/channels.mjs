// A carrier's open channels, and the streams that travel inside values.

import { FIRST_CREDIT } from "../wire/credit.mjs";
import { encode, isRecord } from "../wire/encode.mjs";
import { Failure, Violation } from "../wire/failure.mjs";
import { sdk } from "./sdk.mjs";
import { Inbound, Outbound } from "./streams.mjs";

// How many closed channels are remembered, for the messages that cross a close.
const REMEMBERED = 4096;

/** @typedef {import("./contexts.mjs").Lease} Lease */

export class Channels {
  /** @type {Map<string, { channel: Inbound | Outbound, session: string }>} */
  #open = new Map();
  /** @type {Set<string>} */
  #closed = new Set();
  /** @type {Map<string, Inbound>} Streams that Python has opened, and not yet named in a value. */
  #unclaimed = new Map();
  /** @type {WeakSet<object>} */
  #textStreams = new WeakSet();
  /** @type {FinalizationRegistry<Inbound>} Stops the producer of a stream that nobody will read. */
  #forgotten = new FinalizationRegistry((channel) => channel.leave());
  #minted = 0;
  #carrier;
  #describe;

  /**
   * @param {import("../host/carrier.mjs").Carrier} carrier
   * @param {(failure: Failure) => Error} describe What a stream's reader gets for a failure.
   */
  constructor(carrier, describe) {
    this.#carrier = carrier;
    this.#describe = describe;
  }

  /** An id for a channel of ours. */
  mint() {
    return `js:${++this.#minted}`;
  }

  /**
   * @param {string} session
   * @param {string} channelId
   * @returns {import("./streams.mjs").Port}
   */
  #port(session, channelId) {
    if (this.#open.has(channelId)) throw new Violation(`the channel ${channelId} is open already`);
    return {
      send: (type, members, chunk) => {
        const body = encode({ ...members, channelId, session }, () => undefined);
        this.#carrier.notify(session, type, body, chunk);
      },
      keepAlive: (change) => this.#carrier.keepAlive(change),
      retire: () => {
        this.#open.delete(channelId);
        this.#closed.add(channelId);
        if (this.#closed.size > REMEMBERED)
          this.#closed.delete(this.#closed.keys().next().value ?? "");
      },
    };
  }

  /**
   * Open a channel to Python, and feed it. The promise settles when it has closed.
   * @param {string} session
   * @param {string} channelId
   * @param {{ purpose: string, credit: number, instance?: string, encoding?: string }} opening
   * @param {AsyncIterable<unknown>} source
   */
  write(session, channelId, opening, source) {
    const port = this.#port(session, channelId);
    // Standard input waits for a reader that may never come, which is no reason to keep Node up.
    if (opening.purpose === "stdin") port.keepAlive = () => {};
    const channel = new Outbound(port, opening.credit);
    if (this.#carrier.cause) channel.end();
    else this.#open.set(channelId, { channel, session });
    port.send("Channel.Open", opening);
    return { channel, closed: channel.pump(source) };
  }

  /**
   * Open the channel for a stream that stands in a value.
   * @param {string} session
   * @param {string} channelId
   * @param {AsyncIterable<unknown>} stream
   */
  writeStream(session, channelId, stream) {
    const encoding = this.#textStreams.has(stream) ? "utf-8" : "bytes";
    this.write(session, channelId, { purpose: "stream", credit: FIRST_CREDIT, encoding }, stream);
  }

  /** @param {any} opening The body of Python's Channel.Open. */
  accept(opening) {
    const { session, channelId, purpose } = opening;
    const channel = new Inbound(this.#port(session, channelId), opening);
    this.#open.set(channelId, { channel, session });
    if (purpose === "stream") this.#unclaimed.set(channelId, channel);
    return channel;
  }

  /**
   * Python's Channel.Data, Channel.Credit or Channel.Close.
   * @param {string} type
   * @param {any} body
   * @param {Uint8Array | undefined} chunk
   */
  receive(type, { session, channelId, seq, bytes, error }, chunk) {
    const open = this.#open.get(channelId);
    if (!open && this.#wasOpen(channelId)) return;
    if (!open || open.session !== session) throw new Violation(`no channel ${channelId} is open`);
    const { channel } = open;
    if (type === "Channel.Close") {
      if (error) this.#unclaimed.delete(channelId);
      channel.end(error && this.#describe(new Failure(error.code, error.message)));
    } else if (chunk && channel instanceof Inbound) channel.receive(seq, chunk);
    else if (!chunk && channel instanceof Outbound) channel.grant(bytes);
    else throw new Violation(`${type} came from the wrong end of the channel ${channelId}`);
  }

  /** @param {string} channelId */
  #wasOpen(channelId) {
    return this.#closed.has(channelId) || Number(/^js:(\d+)$/.exec(channelId)?.[1]) <= this.#minted;
  }

  /**
   * Put the SDK's Stream in each slot that names one. With none opened, the value is not walked.
   * @param {any} value
   * @param {Lease} [lease] The call whose context the streams' producers run in.
   * @returns {any}
   */
  claim(value, lease) {
    if (!this.#unclaimed.size) return value;
    if (Array.isArray(value) || isRecord(value)) {
      for (const key of Object.keys(value)) value[key] = this.claim(value[key], lease);
    }
    const channel = typeof value === "string" && this.#unclaimed.get(value);
    if (!channel) return value;
    this.#unclaimed.delete(value);
    if (lease && !channel.closed) {
      lease.keep();
      channel.onClosed = () => lease.release();
    }
    const reader = readerOf(channel);
    this.#forgotten.register(reader, channel);
    const stream = new sdk.Stream(reader);
    if (channel.isText) this.#textStreams.add(stream);
    return stream;
  }

  /** @param {Failure} cause */
  endAll(cause) {
    for (const { channel } of [...this.#open.values()]) channel.end(this.#describe(cause));
    this.#unclaimed.clear();
  }
}

/**
 * What a stream's consumers hold, and the channel does not: its collection means that all have left.
 * @param {Inbound} channel
 */
function readerOf(channel) {
  const reader = {
    // A read that is waiting holds it too.
    next: () => channel.next().finally(() => reader),
    return: () => channel.return(),
    [Symbol.asyncIterator]: () => reader,
  };
  return reader;
}
