// The one text of a timestamp and of a duration. Both are held as a count of nanoseconds.

export const SECOND = 1_000_000_000n;
export const MILLISECOND = 1_000_000n;

const EARLIEST = -62_135_596_800n * SECOND;
const LATEST = 253_402_300_800n * SECOND - 1n;
const LONGEST = 315_576_000_001n * SECOND - 1n;

/** @param {bigint} nanos */
function fraction(nanos) {
  return nanos ? `.${String(nanos).padStart(9, "0").replace(/0+$/, "")}` : "";
}

/**
 * Whole seconds, rounded down, and the nanoseconds after them.
 * @param {bigint} instant
 * @returns {[bigint, bigint]}
 */
export function splitInstant(instant) {
  const nanos = ((instant % SECOND) + SECOND) % SECOND;
  return [(instant - nanos) / SECOND, nanos];
}

/**
 * Undefined outside the years 1 to 9999.
 * @param {bigint} instant
 */
export function timestampText(instant) {
  if (instant < EARLIEST || instant > LATEST) return undefined;
  const [seconds, nanos] = splitInstant(instant);
  return `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${fraction(nanos)}Z`;
}

/**
 * Undefined beyond 10,000 years.
 * @param {bigint} length
 */
export function durationText(length) {
  const size = length < 0n ? -length : length;
  if (size > LONGEST) return undefined;
  return `${length < 0n ? "-" : ""}${size / SECOND}${fraction(size % SECOND)}s`;
}

/**
 * Undefined unless the text is the one that `timestampText` writes.
 * @param {string} text
 */
export function readTimestamp(text) {
  const [, whole, digits = ""] = /^([\d-]{10}T[\d:]{8})(?:\.(\d{1,9}))?Z$/.exec(text) ?? [];
  const millis = Date.parse(`${whole}Z`);
  if (!whole || Number.isNaN(millis)) return undefined;
  const instant = BigInt(millis) * MILLISECOND + BigInt(digits.padEnd(9, "0"));
  return timestampText(instant) === text ? instant : undefined;
}

/**
 * Undefined unless the text is the one that `durationText` writes.
 * @param {string} text
 */
export function readDuration(text) {
  const [, whole, digits = ""] = /^(-?\d{1,12})(?:\.(\d{1,9}))?s$/.exec(text) ?? [];
  if (!whole) return undefined;
  const length = BigInt(whole + digits.padEnd(9, "0"));
  return durationText(length) === text ? length : undefined;
}
