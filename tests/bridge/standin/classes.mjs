// The SDK in the shape of 0.81, which exports no way to make a uint or a duration.

export * from "./common.mjs";
