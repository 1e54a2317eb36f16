kind: Telo.Application
metadata: { name: App, version: 0.1.0 }
imports:
  Py: ./
  Ai: oci://ghcr.io/telorun/ai@0.16.4
  CacheMemory: oci://ghcr.io/telorun/cache-memory@0.8.3
  Http: oci://ghcr.io/telorun/http-server@0.28.0
  Sql: oci://ghcr.io/telorun/sql@0.22.1
  SQLite: oci://ghcr.io/telorun/sqlite@0.2.1
  VectorStoreMemory: oci://ghcr.io/telorun/vector-store-memory@0.7.3
ports:
  http: { env: PORT, protocol: tcp }
targets: [!ref server]
---
{ kind: Py.Statement, metadata: { name: statement }, database: !ref database }
---
{ kind: SQLite.Connection, metadata: { name: database } }
---
kind: Sql.Transaction
metadata: { name: transaction }
connection: !ref database
steps: !ref statement
inputs: { sql: !cel "inputs.sql", how: !cel "inputs.how", thenFail: !cel "inputs.thenFail" }
---
{ kind: Py.Echo, metadata: { name: echo }, emitToolCall: { name: add, arguments: { left: 41 } } }
---
kind: Py.UseOthers
metadata: { name: withPython }
memory: { kind: Py.Cache }
index: { kind: Py.Vectors }
model: !ref echo
---
kind: Py.UseOthers
metadata: { name: withJavaScript }
memory: { kind: CacheMemory.Store }
index: { kind: VectorStoreMemory.Store }
model: !ref echo
---
{ kind: Py.Tools, metadata: { name: tools } }
---
{ kind: Ai.Agent, metadata: { name: agent }, model: !ref echo, toolProviders: [{ provider: !ref tools }] }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
mounts: [{ path: /, mount: !ref api }]
---
kind: Http.Api
metadata: { name: api }
routes:
  - request: { method: POST, path: /sql }
    handler: !ref statement
    inputs: { sql: !cel "request.body.sql", how: !cel "request.body.how", params: !cel "request.body.params" }
    returns: [{ status: 200, content: { application/json: { body: !cel "result" } } }]
  - request: { method: POST, path: /transaction }
    handler: !ref transaction
    inputs: { sql: !cel "request.body.sql", how: !cel "request.body.how", thenFail: !cel "request.body.thenFail" }
    returns: [{ status: 200, content: { application/json: { body: !cel "result" } } }]
    catches: [{ status: 409, content: { application/json: { body: { code: !cel "error.code" } } } }]
  - request: { method: POST, path: /python-stores }
    handler: !ref withPython
    inputs: {}
    returns: [{ status: 200, content: { application/json: { body: !cel "result" } } }]
  - request: { method: POST, path: /javascript-stores }
    handler: !ref withJavaScript
    inputs: {}
    returns: [{ status: 200, content: { application/json: { body: !cel "result" } } }]
  - request: { method: POST, path: /agent }
    handler: !ref agent
    inputs: { prompt: !cel "request.body.prompt" }
    returns: [{ status: 200, content: { application/json: { body: !cel "result" } } }]
