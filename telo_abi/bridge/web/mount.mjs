// A Python `invoke` as a Mount on Http.Server. docs/guides/web-applications.md gives the shape of a request's call.

import { setImmediate } from "node:timers/promises";
import { ERROR_SEVERITY, WARNING_SEVERITY } from "../sdk/errors.mjs";
import { chunksOf, contentOf, endedStream } from "../sdk/iterables.mjs";
import { identityOf, openRequest, sdk } from "../sdk/sdk.mjs";
import { stopSeconds } from "../supervision/supervisor.mjs";
import { EXITED, Failure, LIMIT, SCOPE_CLOSED, TRUNCATED } from "../wire/failure.mjs";

// How long a client may send nothing of a body that the application is waiting for.
const STALL_MS = 60_000;
const CANCELLED = "ERR_INVOKE_CANCELLED";
const UNAVAILABLE = new Set([LIMIT, SCOPE_CLOSED, EXITED, CANCELLED]);

/**
 * @typedef {import("node:http").ServerResponse} Response
 * @typedef {import("node:stream").Readable} Readable
 *
 * @typedef {object} Mounted
 * @property {object} instance
 * @property {import("../sdk/sdk.mjs").KernelContext} ctx
 * @property {any} requestScope What a later Http.Server gives a mount.
 * @property {string} rootPath
 * @property {number} bodyLimit
 */

/**
 * @param {object} instance
 * @param {import("../kernel/resource.mjs").Origin} origin
 * @param {any} app The server's Fastify instance.
 * @param {string} prefix
 * @param {any} requestScope
 */
export function mount(instance, { ctx, manifest }, app, prefix, requestScope) {
  const rootPath = prefix.replace(/\/+$/, "");
  const bodyLimit = Number(manifest.maxBodyBytes ?? app.initialConfig.bodyLimit);
  const mounted = { instance, ctx, requestScope, rootPath, bodyLimit };
  /** @type {Set<Response>} */
  const open = new Set();
  let isStopping = false;

  /** After the server's guards, and before Fastify would parse the body or judge its type. */
  const preParsing = (
    /** @type {any} */ request,
    /** @type {any} */ reply,
    /** @type {Readable} */ payload,
  ) => {
    reply.hijack();
    const response = reply.raw;
    open.add(response);
    response.on("close", () => open.delete(response));
    serve(mounted, request, reply, payload).catch((error) => {
      if (isStopping && error?.code === CANCELLED) cutShort(response, ctx);
      else fail(response, error, ctx);
    });
  };
  /** @type {string[]} */
  const methods = app.supportedMethods;
  for (const url of [...(rootPath ? [rootPath] : []), `${rootPath}/*`]) {
    const route = { url, preParsing, schema: { hide: true }, handler() {} };
    app.route({ ...route, method: methods.filter((method) => method !== "OPTIONS") });
    try {
      app.route({ ...route, method: "OPTIONS" });
    } catch (/** @type {any} */ error) {
      // With `cors`, the server has that route at its root, and answers it itself.
      if (error.code !== "FST_ERR_DUPLICATED_ROUTE") throw error;
    }
  }
  app.addHook("preClose", async () => {
    isStopping = true;
    setTimeout(() => {
      for (const response of open) cutShort(response, ctx);
    }, stopSeconds() * 1000).unref();
    // Fastify closes only the connections that are idle now.
    for (const response of open) response.once("finish", () => response.req.socket.destroySoon());
  });
}

/**
 * @param {Mounted} mounted
 * @param {any} request Fastify's.
 * @param {any} reply
 * @param {Readable} payload
 */
async function serve(
  { instance, ctx, requestScope, rootPath, bodyLimit },
  request,
  reply,
  payload,
) {
  /** @type {Response} */
  const response = reply.raw;
  const serversHeaders = reply.getHeaders();
  for (const name in serversHeaders) response.setHeader(name, serversHeaders[name]);
  const inputs = inputsOf(request, rootPath);
  const { headers } = request.raw;
  const length = Number(headers["content-length"] ?? 0);
  if (length > bodyLimit) return refuse(response, 413);
  if (length || "transfer-encoding" in headers) {
    // A short body mostly comes with its head, and is parsed just after it.
    if (length) await setImmediate();
    const isWhole = length > 0 && payload.readableLength === length;
    inputs.body = isWhole ? endedStream(payload.read()) : bodyOf(payload, bodyLimit, response);
  }
  if (response.destroyed) return;

  const ref = /** @type {any} */ (identityOf(instance));
  const label = `${inputs.method} ${rootPath}/*`;
  const scope = await openRequest(ctx, requestScope, request, response, { ref, label });
  try {
    const result = await ctx.invokeResolved(ref.kind, ref.name, instance, inputs, scope.context);
    const content = contentOf(result.body);
    if (content === undefined) await stream(result, response);
    else if (!isOver(response)) writeHead(result, response).end(bytesOf(content));
  } catch (error) {
    await scope.close(error);
    throw error;
  }
  await scope.close();
}

/**
 * @param {{ raw: import("node:http").IncomingMessage, protocol?: string, ip?: string }} request
 *   Fastify's, which knows proxies.
 * @param {string} rootPath
 */
function inputsOf({ raw, protocol, ip }, rootPath) {
  const { method, url, httpVersion, rawHeaders, socket } = raw;
  const headers = [];
  for (let at = 0; at < rawHeaders.length; at += 2)
    headers.push([rawHeaders[at], rawHeaders[at + 1]]);
  /** @type {(host?: string, port?: number) => unknown} */
  const address = (host, port) => (host && port ? [host, port] : undefined);
  return {
    method,
    url,
    rootPath,
    httpVersion,
    scheme: protocol,
    headers,
    client: address(ip ?? socket.remoteAddress, socket.remotePort),
    server: address(socket.localAddress, socket.localPort),
    body: undefined,
  };
}

/**
 * A request's body as it comes, which ends in an error once it has been refused.
 * @param {Readable} payload
 * @param {number} limit
 * @param {Response} response
 */
function bodyOf(payload, limit, response) {
  // What Python leaves unread is discarded, since the response may still be going out.
  const chunks = chunksOf(payload, () => payload.resume())[Symbol.asyncIterator]();
  let size = 0;
  /** @param {(error: Failure) => void} reject Node never ends a body that has been answered. */
  const stalled = (reject) => {
    if (response.headersSent) return;
    refuse(response.setHeader("connection", "close"), 408);
    reject(new Failure(TRUNCATED, `nothing of the request's body came for ${STALL_MS / 1000} s`));
  };
  const iterator = {
    async next() {
      /** @type {NodeJS.Timeout | undefined} */
      let timer;
      const piece = await new Promise((resolve, reject) => {
        timer = setTimeout(stalled, STALL_MS, reject).unref();
        chunks.next().then(resolve, reject);
      }).finally(() => clearTimeout(timer));
      if ((size += piece.value?.length ?? 0) <= limit) return piece;
      refuse(response, 413);
      throw new Failure(TRUNCATED, `the request's body is over the limit of ${limit} bytes`);
    },
    return: () => chunks.return?.(),
  };
  return new sdk.Stream({ [Symbol.asyncIterator]: () => iterator });
}

/** @param {Response} response */
const isOver = (response) => response.destroyed || response.writableEnded;

/**
 * Node would write the head in a text's encoding.
 * @param {Uint8Array | string} piece
 */
const bytesOf = (piece) => (typeof piece === "string" ? new TextEncoder().encode(piece) : piece);

/**
 * Each character of a header stands for one byte. Node refuses those that a header cannot hold.
 * @param {{ status: number | bigint, headers: [string, string][] }} result
 * @param {Response} response
 */
function writeHead({ status, headers }, response) {
  /** @type {[string, string][]} */
  const lengths = [];
  for (const header of headers) {
    if (header[0].toLowerCase() === "content-length") lengths.push(header);
    else response.appendHeader(header[0], header[1]);
  }
  // Last, since after it Node decodes a Content-Disposition again, without checking the outcome.
  for (const [name, value] of lengths) response.appendHeader(name, value);
  // Bytes past the stated length would be read as the connection's next response.
  response.strictContentLength = true;
  return response.writeHead(Number(status));
}

/**
 * @param {any} result
 * @param {Response} response
 */
async function stream(result, response) {
  /** @type {AsyncIterator<Uint8Array | string>} */
  const chunks = result.body[Symbol.asyncIterator]();
  const leave = () => void chunks.return?.().catch(() => {});
  response.on("close", leave);
  try {
    if (isOver(response)) return;
    // This sends the head at once. `flushHeaders` would write it in UTF-8.
    writeHead(result, response).write("", "latin1");
    for (let piece; response.req.method !== "HEAD" && !(piece = await chunks.next()).done; ) {
      if (!response.write(bytesOf(piece.value))) await drained(response);
    }
    if (!isOver(response)) response.end();
  } finally {
    leave();
  }
}

/** @param {Response} response */
function drained(response) {
  return new Promise((resolve) => {
    const done = () => resolve(response.off("drain", done).off("close", done));
    if (response.destroyed) done();
    else response.on("drain", done).on("close", done);
  });
}

/**
 * A bare status. Once the head has left, the client sees the connection cut.
 * @param {Response} response
 * @param {number} status
 */
function refuse(response, status) {
  if (isOver(response)) return;
  if (response.headersSent) response.destroy();
  else response.writeHead(status).end();
}

/**
 * The client learns nothing of the cause.
 * @param {Response} response
 * @param {any} error
 * @param {import("../sdk/sdk.mjs").KernelContext} ctx
 */
function fail(response, error, ctx) {
  if (isOver(response)) return;
  const unavailable = UNAVAILABLE.has(error?.code);
  if (!unavailable)
    ctx.log.log(ERROR_SEVERITY, "A mounted application failed", undefined, { error });
  if (!response.headersSent)
    for (const name of response.getHeaderNames()) response.removeHeader(name);
  refuse(response, unavailable ? 503 : 500);
}

/**
 * @param {Response} response
 * @param {import("../sdk/sdk.mjs").KernelContext} ctx
 */
function cutShort(response, ctx) {
  if (response.destroyed) return;
  const { method, url = "" } = response.req;
  ctx.log.log(WARNING_SEVERITY, `The stop has cut short ${method} ${url.split("?")[0]}`);
  // A client that has stopped reading would keep even an ended response open.
  if (response.headersSent) response.destroy();
  else refuse(response, 503);
}
