kind: Telo.Application
metadata: { name: SummaryServer, version: 0.1.0 }
imports:
  Python: ./
  Http: oci://ghcr.io/telorun/http-server@0.26.0
ports:
  http: { env: PORT, protocol: tcp, default: 8080 }
targets:
  - !ref server
---
kind: Python.Summary
metadata: { name: summary }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
mounts:
  - { path: /v1, mount: !ref api }
---
kind: Http.Api
metadata: { name: api }
routes:
  - request:
      method: POST
      path: /summary
      schema:
        body:
          type: object
          required: [numbers]
          properties:
            numbers: { type: array, items: { type: number } }
    handler: !ref summary
    inputs:
      numbers: !cel "request.body.numbers"
    returns:
      - status: 200
        content:
          application/json:
            body: !cel "result"
    catches:
      - when: !cel "error.code == 'ERR_EMPTY'"
        status: 422
        content:
          application/json:
            body: { problem: !cel "error.message" }
