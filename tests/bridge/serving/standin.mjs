// app.yaml under the stand-in, with as much of Http.Server and `telo run` as the bridge can see.

import { once } from "node:events";
import { watch } from "node:fs";
import { createServer } from "node:http";
import process from "node:process";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

import { createCancellationSource } from "../standin/common.mjs";
import { isLater, Kernel, withResolvers } from "../standin/kernel.mjs";

const toJson = (value) =>
  JSON.stringify(value, (_, each) => (typeof each === "bigint" ? Number(each) : each));

/** A later Http.Server opens each request's span, and cancels it when the client leaves. */
const requestScope = {
  forRequest({ raw, response }) {
    const source = createCancellationSource();
    response.once("close", () => response.writableEnded || source.cancel("client-disconnect"));
    const traceId = raw.headers.traceparent?.split("-")[1];
    return { context: { ...source.context, traceId }, reject() {} };
  },
};

class HttpServer {
  supportedMethods = ["GET", "HEAD", "POST", "OPTIONS"];
  initialConfig = { bodyLimit: 1024 * 1024 };
  #routes = [];
  #beforeClose = [];
  #server;

  route(route) {
    this.#routes.push(route);
  }

  addHook(_, hook) {
    this.#beforeClose.push(hook);
  }

  async listen(kernel) {
    this.#server = createServer(async (raw, response) => {
      const route = this.#routes.find(({ url }) => raw.url.startsWith(url.replace("*", "")));
      const reply = { raw: response, hijack() {}, getHeaders: () => ({}) };
      if (route) return route.preParsing({ raw, response }, reply, raw);
      const handler = kernel.instances.get(raw.url.replace("/api/", ""));
      await handler.invoke({ sent: await json(raw) }, createCancellationSource().context).then(
        (result) => response.end(toJson(result)),
        ({ code, message, data }) =>
          response.writeHead(500).end(toJson({ error: { code, message, data } })),
      );
    });
    await once(this.#server.listen(process.env.PORT, "127.0.0.1"), "listening");
    console.log("Listening");
  }

  async close() {
    for (const hook of this.#beforeClose) await hook();
    if (this.#server) await new Promise((closed) => this.#server.close(closed));
  }
}

async function run(ended) {
  const [kernel, server] = [new Kernel(), new HttpServer()];
  kernel.source = pathToFileURL(process.argv[2]).href;
  kernel.sinks.push({ level: 9, write: (record) => console.log(toJson(record)) });
  try {
    for (const name of ["Work", "Timed"]) await kernel.start(name);
    const service = await kernel.start("Service");
    const web = await kernel.start("Web", { drainSeconds: 0.1 });
    const narrow = await kernel.start("Narrow", { maxBodyBytes: 4_000_000 });
    web.register(server, "/web", isLater ? requestScope : undefined);
    narrow.register(server, "/narrow");
    await service.run();
    if (process.env.SITE_PORT)
      await (await kernel.start("Site", { port: Number(process.env.SITE_PORT) })).run();
    await server.listen(kernel);
    await kernel.announce("Kernel.Started");
  } catch (error) {
    console.log(error.message);
    await kernel.stop();
    if (!watcher) return 1;
  }
  await ended;
  await kernel.stop(() => server.close());
  return kernel.exitCode;
}

let [cycle, isStopping, debounce] = [withResolvers(), false, undefined];
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    isStopping = true;
    cycle.resolve();
  });
}
const watcher =
  process.argv.includes("--watch") &&
  watch(process.argv[2], () => {
    clearTimeout(debounce);
    debounce = setTimeout(() => cycle.resolve(), 150);
  });
do {
  process.exitCode = await run(cycle.promise);
  cycle = withResolvers();
} while (watcher && !isStopping);
if (watcher) watcher.close();
