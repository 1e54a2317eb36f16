kind: Telo.Application
metadata: { name: Benchmark, version: 0.1.0 }
imports:
  Measured: ./
  Http: MODULES/http-server
  Client: MODULES/http-client
logging: { level: warn }
ports:
  http: { env: PORT, protocol: tcp }
variables:
  sidecar: { env: SIDECAR, type: string }
targets: [!ref server]
---
{ kind: Measured.Greeting, metadata: { name: greeting } }
---
{ kind: Measured.Embeddings, metadata: { name: embeddings } }
---
{ kind: Measured.JsGreeting, metadata: { name: jsGreeting } }
---
{ kind: Measured.JsEmbeddings, metadata: { name: jsEmbeddings } }
---
{ kind: Measured.Web, metadata: { name: web } }
---
{ kind: Client.Client, metadata: { name: client }, baseUrl: !cel "variables.sidecar" }
---
{ kind: Client.Request, metadata: { name: sidecar }, client: !ref client }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
mounts:
  - { path: /api, mount: !ref api }
  - { path: /web, mount: !ref web }
---
kind: Http.Api
metadata: { name: api }
routes:
  - request:
      method: GET
      path: /python/greeting
      schema: &name
        query: { type: object, properties: { name: { type: string } } }
    handler: !ref greeting
    inputs: { name: !cel "request.query.name" }
    returns: &result
      - { status: 200, content: { application/json: { body: !cel "result" } } }
  - request: { method: GET, path: /javascript/greeting, schema: *name }
    handler: !ref jsGreeting
    inputs: { name: !cel "request.query.name" }
    returns: *result
  - request: { method: GET, path: /sidecar/greeting, schema: *name }
    handler: !ref sidecar
    inputs: { method: GET, url: !cel "'/greeting?name=' + request.query.name" }
    returns: &body
      - { status: 200, content: { application/json: { body: !cel "result.body" } } }
  - request:
      method: GET
      path: /python/embeddings
      schema: &count
        query: { type: object, properties: { count: { type: string } } }
    handler: !ref embeddings
    inputs: { count: !cel "int(request.query.count)" }
    returns: *result
  - request: { method: GET, path: /javascript/embeddings, schema: *count }
    handler: !ref jsEmbeddings
    inputs: { count: !cel "int(request.query.count)" }
    returns: *result
  - request: { method: GET, path: /sidecar/embeddings, schema: *count }
    handler: !ref sidecar
    inputs: { method: GET, url: !cel "'/embeddings?count=' + request.query.count" }
    returns: *body
