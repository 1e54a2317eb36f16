// The SDK's values, to and from the typed frame.

import { Buffer } from "node:buffer";
import { BRAND, duration, isRecord, Pairs, timestamp, uint, url } from "../wire/encode.mjs";
import { lacking } from "../wire/failure.mjs";
import { durationText, MILLISECOND, SECOND, splitInstant } from "../wire/times.mjs";
import { identityOf, sdk } from "./sdk.mjs";

const SAMPLES = new URL("../samples.yaml", import.meta.url).href;

/** @param {{ seconds: bigint, nanos: number }} time */
const nanosOf = ({ seconds, nanos }) => BigInt(seconds) * SECOND + BigInt(nanos);

/**
 * What both SDKs share.
 * @param {any} value
 */
function lowerCommon(value) {
  if (value instanceof Date) {
    return Number.isNaN(value.getTime()) ? undefined : timestamp(BigInt(+value) * MILLISECOND);
  }
  if (value instanceof Map) return new Pairs(value);
  const identity = identityOf(value);
  return identity && { kind: identity.kind, name: identity.name };
}

/**
 * An HTTP body would show one of the CEL engine's classes as `{}`, and bytes as a map by index.
 * @param {object} value
 * @param {() => unknown} toJSON
 */
const withJson = (value, toJSON) => Object.defineProperty(value, "toJSON", { value: toJSON });

/** @this {Uint8Array} */
function bytesAsJson() {
  return Buffer.from(this.buffer, this.byteOffset, this.length).toString("base64url");
}

/** The values of 0.81, where a uint and a duration are instances of the CEL engine's classes. */
class ClassValues {
  /** @type {import("../wire/failure.mjs").Failure | undefined} */
  lack;

  /** @param {{ uint?: object, duration?: object }} samples */
  constructor(samples) {
    /** @type {any} */
    this.Uint = samples.uint?.constructor;
    /** @type {any} */
    this.Duration = samples.duration?.constructor;
  }

  /** @param {string} what */
  #lacks(what) {
    this.lack = lacking(what);
    return null;
  }

  /** @param {Uint8Array} value */
  bytes(value) {
    return withJson(value, bytesAsJson);
  }

  /** @param {bigint} value */
  uint(value) {
    if (!this.Uint) return this.#lacks("a uint");
    // The kernel gives a bigint a `toJSON` that writes its digits.
    return withJson(
      new this.Uint(value),
      () => /** @type {any} */ (value).toJSON?.() ?? `${value}`,
    );
  }

  /** @param {bigint} nanos */
  duration(nanos) {
    if (!this.Duration) return this.#lacks("a duration");
    const value = new this.Duration(nanos / SECOND, Number(nanos % SECOND));
    return withJson(value, () => durationText(nanos));
  }

  /** @param {bigint} instant */
  timestamp(instant) {
    const [seconds, nanos] = splitInstant(instant);
    return new Date(Number(seconds) * 1000 + Number(nanos / MILLISECOND));
  }

  /** @param {string} text */
  url(text) {
    return text;
  }

  /**
   * Keys become text, as in the maps that this kernel's own expressions make.
   * @param {[any, unknown][]} pairs
   */
  map(pairs) {
    const record = Object.fromEntries(pairs.map(([key, each]) => [key?.value ?? key, each]));
    if (Object.keys(record).length === pairs.length) return record;
    return this.#lacks("a map in which two keys have the same text");
  }

  /** @param {any} value */
  lower(value) {
    const common = lowerCommon(value);
    if (common) return common;
    if (typeof value.value === "bigint") {
      this.Uint ??= value.constructor;
      return uint(value.value);
    }
    if (typeof value.seconds !== "bigint" || !Number.isInteger(value.nanos)) return undefined;
    this.Duration ??= value.constructor;
    return duration(nanosOf(value));
  }
}

/** The values of later SDKs, which are plain objects with a brand. */
class BrandedValues {
  /** @type {import("../wire/failure.mjs").Failure | undefined} */
  lack;

  // `celMapFromEntries` has taken both pairs and a flat list.
  #takesPairs = sdk.isCelMap(sdk.celMapFromEntries([[1n, true]]));
  // Undefined in an SDK from before Telo.Url.
  #urls = sdk.PLAIN_ENCODINGS?.["url-text"];

  /** @param {Uint8Array} value */
  bytes(value) {
    return value;
  }

  /** @param {bigint} value */
  uint(value) {
    return sdk.celUint(value);
  }

  /** @param {bigint} nanos */
  duration(nanos) {
    const value = sdk.celDurationFromNanos(nanos);
    if (!sdk.isCelDuration(value)) this.lack = lacking("a duration as long as this one");
    return value;
  }

  /** @param {bigint} instant */
  timestamp(instant) {
    const [seconds, nanos] = splitInstant(instant);
    return sdk.celTimestamp(seconds, Number(nanos));
  }

  /** @param {string} text */
  url(text) {
    return this.#urls?.decode(text) ?? text;
  }

  /** @param {[unknown, unknown][]} pairs */
  map(pairs) {
    if (pairs.every(([key]) => typeof key === "string")) return Object.fromEntries(pairs);
    return sdk.celMapFromEntries(this.#takesPairs ? pairs : pairs.flat());
  }

  /** @param {any} value */
  lower(value) {
    if (value[BRAND] === undefined) return lowerCommon(value);
    if (sdk.isCelUint(value)) return uint(value.value);
    if (sdk.isCelTimestamp(value)) return timestamp(nanosOf(value));
    if (sdk.isCelDuration(value)) return duration(nanosOf(value));
    if (value[BRAND] === "Telo.Url" && this.#urls) return url(this.#urls.encode(value));
    if (!sdk.isCelMap(value)) return undefined;
    return new Pairs(Array.from(value.entries.values(), (entry) => [entry.key, entry.value]));
  }
}

/** @typedef {ClassValues | BrandedValues} Values */

/**
 * @param {import("./sdk.mjs").KernelContext} ctx
 * @returns {Promise<Values>}
 */
export async function valuesFor(ctx) {
  if (typeof sdk.isCelTimestamp === "function") return new BrandedValues();
  try {
    const [samples] = await ctx.loadModule(SAMPLES, { compile: true });
    return new ClassValues(ctx.expandValue(samples, {}));
  } catch {
    // The classes are then learnt from the first such values that the kernel sends.
    return new ClassValues({});
  }
}

/**
 * For the places where the kernel wants JSON's numbers: a status, a schema, a span's attributes.
 * @param {unknown} value
 * @returns {any}
 */
export function withNumbers(value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map(withNumbers);
  if (!isRecord(value)) return value;
  const members = Object.entries(/** @type {object} */ (value));
  return Object.fromEntries(members.map(([key, each]) => [key, withNumbers(each)]));
}
