kind: Telo.Application
metadata: { name: Benchmark, version: 0.1.0 }
imports:
  Measured: ./
  Http: MODULES/http-server
  SQLite: MODULES/sqlite
logging: { level: warn }
ports:
  http: { env: PORT, protocol: tcp }
variables:
  database: { env: DATABASE, type: string }
targets: [!ref server]
---
{ kind: SQLite.Connection, metadata: { name: database }, file: !cel "variables.database" }
---
{ kind: Measured.Reader, metadata: { name: reader }, database: !ref database }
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
  - request:
      method: GET
      path: /read
      schema:
        query: { type: object, properties: { count: { type: string }, way: { type: string } } }
    handler: !ref reader
    inputs:
      path: !cel "variables.database"
      way: !cel "request.query.way"
      count: !cel "int(request.query.count)"
    returns:
      - { status: 200, content: { application/json: { body: !cel "result" } } }
