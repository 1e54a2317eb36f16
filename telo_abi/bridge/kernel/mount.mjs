// A Python `invoke` as a Mount on Http.Server. docs/guides/web-applications.md gives the shape of a request's call.

import { EXITED, LIMIT, SCOPE_CLOSED } from "../wire/failure.mjs";
import { inboundTrace } from "./contexts.mjs";
import { ERROR_SEVERITY } from "./errors.mjs";
import { chunksOf } from "./iterables.mjs";
import { identityOf, sdk } from "./sdk.mjs";

// How long a stopping server waits for responses, which server-sent events would never finish.
const DRAIN_MS = 5_000;
const UNAVAILABLE = new Set([LIMIT, SCOPE_CLOSED, EXITED]);

/**
 * @typedef {import("node:http").IncomingMessage} Request
 * @typedef {import("node:http").ServerResponse} Response
 */

/**
 * @param {any} app The server's Fastify instance.
 * @param {string} prefix
 * @param {object} instance
 * @param {import("./sdk.mjs").KernelContext} ctx
 */
export function mount(app, prefix, instance, ctx) {
  const rootPath = prefix.replace(/\/+$/, "");
  /** @type {Set<Response>} */
  const open = new Set();
  // In the first hook, before Fastify would parse the body or judge its type.
  const onRequest = async (/** @type {any} */ request, /** @type {any} */ reply) => {
    reply.hijack();
    const response = reply.raw;
    open.add(response);
    response.once("close", () => open.delete(response));
    try {
      for (const [name, value] of Object.entries(reply.getHeaders()))
        response.setHeader(name, value);
      await exchange(inputsOf(request, rootPath), response, instance, ctx);
    } catch (error) {
      fail(response, error, ctx);
    }
  };
  /** @type {string[]} */
  const methods = app.supportedMethods;
  for (const url of [...(rootPath ? [rootPath] : []), `${rootPath}/*`]) {
    const route = { url, onRequest, schema: { hide: true }, handler() {} };
    app.route({ ...route, method: methods.filter((method) => method !== "OPTIONS") });
    try {
      app.route({ ...route, method: "OPTIONS" });
    } catch (/** @type {any} */ error) {
      // With `cors`, the server has that route at its root, and answers it itself.
      if (error.code !== "FST_ERR_DUPLICATED_ROUTE") throw error;
    }
  }
  app.addHook("preClose", async () => {
    setTimeout(() => {
      for (const response of open) response.destroy();
    }, DRAIN_MS).unref();
    // Fastify closes only the connections that are idle now.
    for (const response of open) response.once("finish", () => response.req.socket.end());
  });
}

/**
 * @param {{ raw: Request, protocol?: string, ip?: string }} request Fastify's, which knows proxies.
 * @param {string} rootPath
 */
function inputsOf({ raw, protocol, ip }, rootPath) {
  const { method, url, httpVersion, rawHeaders, headers, socket } = raw;
  const hasBody = Number(headers["content-length"]) > 0 || "transfer-encoding" in headers;
  /** @type {(host?: string, port?: number) => unknown} */
  const address = (host, port) => (host && port ? [host, BigInt(port)] : undefined);
  return {
    method,
    url,
    rootPath,
    httpVersion,
    scheme: protocol,
    headers: rawHeaders.flatMap((name, at) => (at % 2 ? [] : [[name, rawHeaders[at + 1]]])),
    client: address(ip ?? socket.remoteAddress, socket.remotePort),
    server: address(socket.localAddress, socket.localPort),
    // What Python leaves unread is discarded, since the response may still be going out.
    body: hasBody ? new sdk.Stream(chunksOf(raw, () => raw.resume())) : undefined,
  };
}

/**
 * @param {{ method?: string, rootPath: string }} inputs
 * @param {Response} response
 * @param {object} instance
 * @param {import("./sdk.mjs").KernelContext} ctx
 */
async function exchange(inputs, response, instance, ctx) {
  const { kind, name } = /** @type {any} */ (identityOf(instance));
  const cancellation = ctx.createCancellationSource();
  /** @type {AsyncIterator<Uint8Array | string> | undefined} */
  let body;
  const leave = () => void body?.return?.().catch(() => {});
  response.once("close", () => {
    if (!body) cancellation.cancel("client-disconnect");
    leave();
  });
  const span = await ctx.openSpan(ctx.rootContext({ cancellation }), {
    ref: { kind, name },
    label: `${inputs.method} ${inputs.rootPath}/*`,
    inbound: inboundTrace(/** @type {any} */ (response.req.headers)),
  });
  let outcome = "failed";
  try {
    const result = await ctx.invokeResolved(kind, name, instance, inputs, span.context);
    const chunks = (body = result.body[Symbol.asyncIterator]());
    if (response.destroyed) return;
    for (const [header, value] of result.headers) response.appendHeader(header, value);
    // Bytes past the stated length would be read as the connection's next response.
    response.strictContentLength = true;
    response.writeHead(Number(result.status));
    // Each character of a header stands for one byte, and flushing alone would write UTF-8.
    response.write("", "latin1");
    response.flushHeaders();
    for (let piece; !(piece = await chunks.next()).done; ) {
      if (!response.write(piece.value)) await drained(response);
    }
    response.end();
    outcome = "ok";
  } finally {
    leave();
    await span.settle(outcome !== "ok" && response.destroyed ? "cancelled" : outcome);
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
 * The client learns nothing of the cause. Once the head has left, it sees the connection cut.
 * @param {Response} response
 * @param {any} error
 * @param {import("./sdk.mjs").KernelContext} ctx
 */
function fail(response, error, ctx) {
  if (response.destroyed) return;
  const unavailable = UNAVAILABLE.has(error?.code);
  if (!unavailable)
    ctx.log.log(ERROR_SEVERITY, "A mounted application failed", undefined, { error });
  if (response.headersSent) return void response.destroy();
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response.writeHead(unavailable ? 503 : 500).end();
}
