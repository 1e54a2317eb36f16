// Invocation contexts (§6.2, §6.3). The kernel's stay here, and Python holds a handle to each.

import { AsyncResource } from "node:async_hooks";
import { randomBytes } from "node:crypto";
import { sdk, wireRef } from "../sdk/sdk.mjs";
import { Violation } from "../wire/failure.mjs";

// Without tracing the kernel numbers no calls, so the bridge does, above any of the kernel's.
const UNTRACED = 2 ** 30;

let randomDigits = "";
let usedDigits = 0;

/** For a call of a kernel that is not tracing. What the call dispatches inherits it. */
function newTraceId() {
  if (usedDigits === randomDigits.length) {
    randomDigits = randomBytes(4096).toString("hex");
    usedDigits = 0;
  }
  return randomDigits.slice(usedDigits, (usedDigits += 32));
}

/** One context, lent to Python until its call and that call's streams have ended. */
export class Lease {
  /** @type {unknown} A durable run's signal, which must leave as the object that it came as. */
  suspension;
  /** @type {string | undefined} The resource's name, if this is a call's. */
  callee;
  /** @type {string | undefined} `wire` as JSON, where all of it is of our own making. */
  text;
  /** The kernel keeps the current call in AsyncLocalStorage, which a socket's callback is outside. */
  ambient = new AsyncResource("telo-abi");
  #context;
  #users = 1;
  #end;

  /**
   * @param {any} context
   * @param {any} wire
   * @param {() => void} end
   */
  constructor(context, wire, end) {
    this.#context = context;
    this.wire = wire;
    this.#end = end;
  }

  /** With the trace id that Python has. Most calls dispatch nothing, and are spared the copy. */
  get context() {
    const { traceId } = this.wire;
    if (this.#context.traceId !== traceId) this.#context = { ...this.#context, traceId };
    return this.#context;
  }

  /** @param {import("./streams.mjs").Inbound[]} [streams] Their producers run in this context. */
  keepFor(streams = []) {
    for (const stream of streams) {
      if (stream.closed) continue;
      this.#users++;
      stream.onClosed = () => this.release();
    }
  }

  /** Drop a user. */
  release() {
    if (--this.#users === 0) this.#end();
  }
}

export class Contexts {
  /** @type {Map<string, Lease>} By the id of its cancellation source. */
  #leases = new Map();
  #minted = 0;
  /** @type {WeakMap<object, object>} */
  #zones = new WeakMap();
  #zoneCount = 0;
  #signal;
  #handleId;

  /**
   * @param {(source: string, reason: string | undefined) => void} signal
   * @param {(kernelId: string) => string} handleId What Python calls the resource with this id.
   */
  constructor(signal, handleId) {
    this.#signal = signal;
    this.#handleId = handleId;
  }

  /**
   * The context of a call, which has a trace id even if the kernel is not tracing.
   * @param {any} context
   * @param {AbortSignal} [signal]
   */
  lendToCall(context, signal) {
    const lease = this.lend(context, signal);
    const { wire } = lease;
    if (wire.traceId) return lease;
    wire.traceId = newTraceId();
    const { source, cancelled } = wire.cancellation;
    const more = context.invocationId ?? wire.parentInvocationId ?? wire.durablePath ?? wire.zones;
    if (more === undefined && !cancelled) {
      const ids = `"invocationId":${wire.invocationId},"traceId":"${wire.traceId}"`;
      lease.text = `{"cancellation":{"source":"${source}"},${ids}}`;
    }
    return lease;
  }

  /**
   * @param {any} given The SDK's InvokeContext.
   * @param {AbortSignal} [signal] Cancels it too.
   */
  lend(given, signal) {
    const [context, unlink] = signal ? withSignal(given, signal) : [given];
    const source = `c${++this.#minted}`;
    const { cancellation: token, invocationId, parentInvocationId, traceId, zones } = context;
    const cancelled = token.isCancelled;
    const wire = {
      cancellation: cancelled ? { source, cancelled, reason: token.reason } : { source },
      durablePath: context.durablePath,
      // Python keeps it when it puts in a source of its own, and so it names the call.
      invocationId: invocationId ?? UNTRACED + this.#minted,
      parentInvocationId,
      traceId,
      zones: zones?.length ? zones.map((/** @type {any} */ entry) => this.zone(entry)) : undefined,
    };
    const withdraw =
      cancelled || token.onCancelled((/** @type {any} */ reason) => this.#signal(source, reason));
    const lease = new Lease(context, wire, () => {
      this.#leases.delete(source);
      if (!cancelled) withdraw();
      unlink?.();
    });
    this.#leases.set(source, lease);
    return lease;
  }

  /**
   * Cancel it in Python, though the kernel has not.
   * @param {Lease} lease
   * @param {string} reason
   */
  cancel(lease, reason) {
    this.#signal(lease.wire.cancellation.source, reason);
  }

  /** The leases of the calls that are running or have a stream open, oldest first. */
  calls() {
    return [...this.#leases.values()].filter((lease) => lease.callee);
  }

  /**
   * The lease that a context from Python names. Undefined once that call is over.
   * @param {any} wire
   */
  leaseOf(wire) {
    if (!wire) return undefined;
    const { source } = wire.cancellation;
    const lease = this.#leases.get(source);
    if (lease || Number(/^c([1-9]\d*)$/.exec(source)?.[1]) <= this.#minted) return lease;
    throw new Violation(`there is no cancellation source ${JSON.stringify(source)}`);
  }

  /**
   * The kernel's context for one from Python, which may have put a source of its own in a call's.
   * @param {any} wire
   */
  restore(wire) {
    const lease = this.leaseOf(wire);
    const call = this.#callOf(wire);
    if (!lease || call === lease) return lease?.context;
    return { ...call?.context, cancellation: lease.context.cancellation };
  }

  /** @param {any} wire */
  #callOf(wire) {
    const lease = this.leaseOf(wire);
    if (!lease || sameCall(lease.wire, wire)) return lease;
    for (const each of this.#leases.values()) if (sameCall(each.wire, wire)) return each;
    return undefined;
  }

  /**
   * Do some work as if the kernel's call were still on the stack, so that it joins its transaction.
   * @param {any} wire A context from Python, if the message has one.
   * @param {() => void} work
   */
  enter(wire, work) {
    const call = this.#callOf(wire);
    if (call) call.ambient.runInAsyncScope(work);
    else work();
  }

  /**
   * A zone's entry. Two calls open equal ones, so a serial number in its origin tells them apart.
   * @param {any} entry
   */
  zone(entry) {
    let wire = this.#zones.get(entry);
    if (!wire) {
      const provider = this.handle(entry.provider);
      const ref = { ...provider.ref, origin: { pointer: `/${++this.#zoneCount}` } };
      wire = {
        kind: wireRef({ kind: entry.kind, name: "" }).kind,
        provider: { id: provider.id, ref },
        key: entry.key && this.handle(entry.key),
      };
      this.#zones.set(entry, wire);
    }
    return wire;
  }

  /** @param {any} handle The SDK's ResourceHandle. */
  handle({ id, ref }) {
    return { id: this.#handleId(id), ref: wireRef(ref) };
  }
}

/**
 * A context that the signal cancels too, and the function that unlinks them.
 * @param {any} context
 * @param {AbortSignal} signal
 * @returns {[any, (() => void)?]}
 */
function withSignal(context, signal) {
  if (signal === context.cancellation.signal) return [context];
  const source = sdk.createCancellationSource();
  const abort = () => source.cancel(String(signal.reason?.message ?? signal.reason));
  const withdraw = context.cancellation.onCancelled((/** @type {any} */ why) => source.cancel(why));
  if (signal.aborted) abort();
  else signal.addEventListener("abort", abort);
  const unlink = () => {
    withdraw();
    signal.removeEventListener("abort", abort);
  };
  return [{ ...context, cancellation: source.token }, unlink];
}

/** @param {any} entry As it crosses. */
export const zoneSerial = (entry) => entry?.provider.ref.origin?.pointer;

/**
 * @param {any} ours
 * @param {any} theirs
 */
function sameCall(ours, theirs) {
  return (
    ours.invocationId === theirs.invocationId &&
    ours.durablePath === theirs.durablePath &&
    zoneSerial(ours.zones?.at(-1)) === zoneSerial(theirs.zones?.at(-1))
  );
}
