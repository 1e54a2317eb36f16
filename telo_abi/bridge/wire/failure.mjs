// The bridge's own errors, and the protocol's codes.

export const EXITED = "ERR_CONTROLLER_HOST_EXITED";
export const INCOMPATIBLE = "ERR_CONTROLLER_HOST_INCOMPATIBLE";
export const LIMIT = "ERR_CONTROLLER_LIMIT";
export const SCOPE_CLOSED = "ERR_EFFECT_SCOPE_CLOSED";
export const TIMEOUT = "ERR_CONTROLLER_TIMEOUT";
export const TRUNCATED = "ERR_STREAM_TRUNCATED";

/** A failure with a code, as the protocol carries one. */
export class Failure extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {any} [data]
   */
  constructor(code, message, data) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** The host sent what the protocol does not permit, which ends the carrier. */
export class Violation extends Failure {
  /** @param {string} explanation */
  constructor(explanation) {
    super(
      "ERR_CONTROLLER_PROTOCOL_VIOLATION",
      `the Python host broke the protocol: ${explanation}`,
    );
  }
}

/** A value that cannot be written, or a text that cannot be read. */
export class FrameError extends Failure {
  /**
   * @param {"UNENCODABLE" | "UNDECODABLE"} direction
   * @param {string} reason
   * @param {string} [path]
   */
  constructor(direction, reason, path = "") {
    super(`ERR_TYPED_FRAME_${direction}`, reason);
    this.reason = reason;
    this.path = "";
    this.#moveTo(path);
  }

  /** @param {string} path */
  #moveTo(path) {
    this.path = path;
    this.data = { path };
    this.message = path ? `${this.reason}, at ${path.slice(0, 200)}` : this.reason;
  }

  /**
   * Put a member or an index before the pointer. The way out builds it, so success costs nothing.
   * @param {unknown} error
   * @param {string | number} step
   */
  static under(error, step) {
    if (error instanceof FrameError) error.#moveTo(pointerStep(step) + error.path);
    return error;
  }
}

/** @param {string | number} step */
export function pointerStep(step) {
  return `/${String(step).toWellFormed().replaceAll("~", "~0").replaceAll("/", "~1")}`;
}

/**
 * The failure for something that the protocol has and this kernel does not.
 * @param {string} what
 */
export function lacking(what) {
  return new Failure(INCOMPATIBLE, `this Telo kernel cannot carry ${what}`);
}
