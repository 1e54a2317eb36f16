kind: Telo.Application
metadata: { name: Serving, version: 0.1.0 }
imports:
  Py: ./telo.yaml
  Http: oci://ghcr.io/telorun/http-server@0.26.0
ports:
  http: { env: PORT, protocol: tcp }
targets:
  - !ref service
  - !ref server
---
kind: Py.Work
metadata: { name: work }
---
kind: Py.Timed
metadata: { name: timed }
---
kind: Py.Service
metadata: { name: service }
---
kind: Py.Web
metadata: { name: web }
drainSeconds: 0.1
---
kind: Py.Narrow
metadata: { name: narrow }
maxBodyBytes: 4000000
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
mounts:
  - { path: /api, mount: !ref api }
  - { path: /web, mount: !ref web }
  - { path: /narrow, mount: !ref narrow }
---
kind: Http.Api
metadata: { name: api }
routes:
  - request: { method: POST, path: /work, schema: { body: { type: object } } }
    handler: !ref work
    inputs: { sent: !cel "request.body" }
    returns: &json
      - status: 200
        content: { application/json: { body: !cel "result" } }
  - request: { method: POST, path: /timed, schema: { body: { type: object } } }
    handler: !ref timed
    inputs: { sent: !cel "request.body" }
    returns: *json
