kind: Telo.Application
metadata: { name: Server, version: 0.1.0 }
imports:
  Py: ./library
  Http: oci://ghcr.io/telorun/http-server@0.26.0
  Octets: oci://ghcr.io/telorun/octet-codec@0.10.4
  Ndjson: oci://ghcr.io/telorun/ndjson-codec@0.9.4
ports:
  http: { env: PORT, protocol: tcp }
secrets:
  password: { env: SECRET, type: string }
targets:
  - !ref server
---
kind: Py.Probe
metadata: { name: probe }
count: 3
target: !ref neighbour
price: !cel "inputs.count * 2 + size(inputs.name)"
unused: !cel "secrets.password"
typed:
  int: !cel "inputs.int - 1"
  uint: !cel "string(inputs.uint - 1u)"
  bytes: !cel "size(inputs.bytes)"
  later: !cel "string((inputs.at - inputs['for']).getMilliseconds())"
  seconds: !cel "inputs['for'] == duration('-1.5s')"
  map: !cel "inputs.map[1]"
---
kind: Py.Neighbour
metadata: { name: neighbour }
---
kind: Py.Echo
metadata: { name: echo }
---
kind: Py.Produce
metadata: { name: produce }
---
kind: Py.Consume
metadata: { name: consume }
---
kind: Py.Read
metadata: { name: read }
---
kind: Py.Read
metadata: { name: uploads }
---
kind: Py.Count
metadata: { name: count }
---
kind: Ndjson.Encoder
metadata: { name: ndjson }
---
kind: Py.Web
metadata: { name: web }
maxBodyBytes: 16777216
---
kind: Octets.Encoder
metadata: { name: octets }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
contentTypeParsers:
  - { contentType: application/octet-stream, stream: true }
cors: { origin: "*" }
mounts:
  - { path: /, mount: !ref web }
  - { path: /api, mount: !ref api, logging: { level: warn } }
  - { path: /web, mount: !ref web }
---
kind: Http.Api
metadata: { name: api }
routes:
  - request: { method: POST, path: /echo, schema: { body: { type: object } } }
    handler: !ref echo
    inputs: { sent: !cel "request.body" }
    returns: &json
      - status: 200
        content:
          application/json:
            body: !cel "has(result.sent) ? result.sent : result"
  - request: { method: POST, path: /probe, schema: { body: { type: object } } }
    handler: !ref probe
    inputs: { sent: !cel "request.body" }
    returns: *json
    catches:
      - when: !cel "error.code == 'ERR_INPUT_INVALID'"
        status: 400
        content:
          application/json:
            body: { path: !cel "error.data.path" }
      - when: !cel "error.code == 'ERR_NOBODY'"
        status: 404
        content:
          application/json:
            body: { caught: !cel "error.message" }
  - request: { method: POST, path: /consume, schema: { body: { x-telo-type: Telo.Stream } } }
    handler: !ref consume
    inputs: { body: !cel "request.body" }
    returns: *json
  - request: { method: POST, path: /upload, schema: { body: { x-telo-type: Telo.Stream } } }
    handler: !ref uploads
    inputs: { body: !cel "request.body" }
    returns: &read
      - { status: 200, content: { application/json: { body: !cel "result" } } }
  - request: { method: POST, path: /read, schema: { body: { type: object } } }
    handler: !ref read
    inputs: { body: !cel "request.body.text" }
    returns: *read
  - request: { method: POST, path: /words, schema: { body: { type: object } } }
    handler: !ref count
    inputs: { first: !cel "request.body.words", count: 0, text: true }
    returns:
      - status: 200
        mode: stream
        content:
          application/x-ndjson: { encoder: !ref ndjson }
  - request: { method: POST, path: /produce, schema: { body: { type: object } } }
    handler: !ref produce
    inputs: { mebibytes: !cel "request.body.mebibytes" }
    returns:
      - status: 200
        mode: stream
        content:
          application/octet-stream:
            encoder: !ref octets
