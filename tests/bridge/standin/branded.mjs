// The SDK in its later shape, whose values are plain objects with a brand.

export * from "./common.mjs";

const BRAND = Symbol.for("telo.cel.value");
const SECOND = 1_000_000_000n;
const is = (type) => (value) => value?.[BRAND] === type;

export const isCelUint = is("uint");
export const isCelTimestamp = is("google.protobuf.Timestamp");
export const isCelDuration = is("google.protobuf.Duration");
export const isCelMap = is("map");

export const celUint = (value) => ({ [BRAND]: "uint", value });

export const celTimestamp = (seconds, nanos) => ({
  [BRAND]: "google.protobuf.Timestamp",
  seconds,
  nanos,
});

export const celDurationFromNanos = (total) => ({
  [BRAND]: "google.protobuf.Duration",
  seconds: total / SECOND,
  nanos: Number(total % SECOND),
});

export function celMapFromEntries(flat) {
  if (flat.length % 2) return { [BRAND]: "error" };
  const entries = new Map();
  for (let at = 0; at < flat.length; at += 2)
    entries.set(at, { key: flat[at], value: flat[at + 1] });
  return { [BRAND]: "map", entries };
}

export const kindRef = (kind, name, alias) => ({ __ref: true, kind, name, alias, indexes: [] });
export const isKindRef = (value) => value?.__ref === true;

// Knows only a scheme, a host and a path.
export const PLAIN_ENCODINGS = {
  "url-text": {
    decode(text) {
      const { protocol, host, pathname: path } = new URL(text);
      return Object.freeze({ [BRAND]: "Telo.Url", scheme: protocol.slice(0, -1), host, path });
    },
    encode: ({ scheme, host, path }) => `${scheme}://${host}${path}`,
  },
};
