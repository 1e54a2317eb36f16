// A carrier's open channels, and the streams that travel inside values.

import { isText, streamOf } from "../sdk/iterables.mjs";
import { encode } from "../wire/encode.mjs";
import { Failure, FrameError, Violation } from "../wire/failure.mjs";
import { readUnit } from "../wire/units.mjs";
import { Inbound, Outbound } from "./streams.mjs";

// How many closed channels are remembered, for the messages that cross a close.
const REMEMBERED = 4096;

export class Channels {
  /** @type {Map<string, { channel: Inbound | Outbound, session: string }>} */
  #open = new Map();
  /** @type {Set<string>} */
  #closed = new Set();
  /** @type {Map<string, Inbound>} Streams that Python has opened, and no message has carried. */
  #unclaimed = new Map();
  /** @type {FinalizationRegistry<Inbound>} Stops the producer of a stream that nobody will read. */
  #forgotten = new FinalizationRegistry((channel) => channel.leave());
  #minted = 0;
  #carrier;
  #values;
  #describe;

  /**
   * @param {import("../host/carrier.mjs").Carrier} carrier
   * @param {import("../sdk/values.mjs").Values} values
   * @param {(failure: Failure) => Error} describe What a stream's reader gets for a failure.
   */
  constructor(carrier, values, describe) {
    this.#carrier = carrier;
    this.#values = values;
    this.#describe = describe;
  }

  /** @param {unknown} value */
  #lower = (value) => this.#values.lower(value);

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
        const body = encode({ ...members, channelId, session }, this.#lower);
        this.#carrier.notify(session, type, body, chunk);
      },
      encode: (item) => encode(item, this.#lower),
      decode: (unit) => {
        this.#values.lack = undefined;
        const items = readUnit(unit, this.#values);
        if (this.#values.lack) throw this.#values.lack;
        return items;
      },
      fail: (/** @type {any} */ error) => {
        const isViolation = error instanceof Violation || error instanceof FrameError;
        if (isViolation) this.#carrier.refuse(error);
        return this.#describe(this.#carrier.cause ?? error);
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
    const channel = new Outbound(port, opening);
    if (this.#carrier.cause) channel.end();
    else this.#open.set(channelId, { channel, session });
    port.send("Channel.Open", opening);
    return { channel, closed: channel.pump(source) };
  }

  /**
   * Open the channel for a stream that stands in a value. Nothing is pulled until Python reads.
   * @param {string} session
   * @param {string} channelId
   * @param {AsyncIterable<unknown>} stream
   */
  writeStream(session, channelId, stream) {
    const encoding = isText(stream) ? "utf-8" : "bytes";
    this.write(session, channelId, { purpose: "stream", credit: 0, encoding }, stream);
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
   * @param {Buffer | undefined} chunk
   */
  receive(type, body, chunk) {
    const { session, channelId, bytes, error } = body;
    const open = this.#open.get(channelId);
    if (!open && this.#wasOpen(channelId)) return;
    if (!open || open.session !== session) throw new Violation(`no channel ${channelId} is open`);
    const { channel } = open;
    if (type === "Channel.Close") {
      if (error && this.#unclaimed.size > REMEMBERED) this.#forgetFailed();
      channel.end(error && this.#describe(new Failure(error.code, error.message, error.data)));
    } else if (chunk && channel instanceof Inbound) channel.receive(body, chunk);
    else if (!chunk && channel instanceof Outbound) channel.grant(bytes);
    else throw new Violation(`${type} came from the wrong end of the channel ${channelId}`);
  }

  /** @param {string} channelId */
  #wasOpen(channelId) {
    return this.#closed.has(channelId) || Number(/^js:(\d+)$/.exec(channelId)?.[1]) <= this.#minted;
  }

  /** A message that is never sent leaves its streams closed with an error, and unclaimed. */
  #forgetFailed() {
    for (const [channelId, { closed }] of this.#unclaimed) {
      if (closed) return void this.#unclaimed.delete(channelId);
    }
  }

  /**
   * The stream that a message carries. No other message can have it afterwards.
   * @param {string} channelId
   * @param {Inbound[]} carried The message's channels, which gain this one.
   */
  claim(channelId, carried) {
    const channel = this.#unclaimed.get(channelId);
    if (!channel)
      throw new Violation(`the channel ${channelId} is not a stream that it may attach`);
    this.#unclaimed.delete(channelId);
    carried.push(channel);
    const reader = readerOf(channel);
    this.#forgotten.register(reader, channel);
    return streamOf(reader);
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
    isText: channel.isText,
    next() {
      const ready = channel.poll();
      // A read that is waiting holds it too.
      return ready ? Promise.resolve(ready) : channel.next().finally(() => reader);
    },
    return: () => channel.return(),
    [Symbol.asyncIterator]: () => reader,
  };
  return reader;
}
