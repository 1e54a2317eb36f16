kind: Telo.Application
metadata: { name: Streams, version: 0.1.0 }
imports:
  Py: ./
  Http: oci://ghcr.io/telorun/http-server@0.26.0
  Octets: oci://ghcr.io/telorun/octet-codec@0.10.4
  Ndjson: oci://ghcr.io/telorun/ndjson-codec@0.9.4
ports:
  http: { env: PORT, protocol: tcp }
targets: [!ref server]
---
{ kind: Py.Decoder, metadata: { name: decoder } }
---
{ kind: Py.Encoder, metadata: { name: encoder } }
---
{ kind: Py.Endless, metadata: { name: endless } }
---
{ kind: Py.Length, metadata: { name: length } }
---
{ kind: Py.Busy, metadata: { name: busy } }
---
{ kind: Py.Control, metadata: { name: control } }
---
{ kind: Octets.Encoder, metadata: { name: octets } }
---
{ kind: Ndjson.Encoder, metadata: { name: ndjson } }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
contentTypeParsers:
  - { contentType: application/octet-stream, stream: true }
mounts: [{ path: /, mount: !ref api, logging: { level: warn } }]
---
kind: Http.Api
metadata: { name: api }
routes:
  - request: { method: POST, path: /convert, schema: { body: { x-telo-type: Telo.Stream } } }
    handler: !ref decoder
    inputs: { input: !cel "request.body" }
    returns:
      - status: 200
        mode: stream
        content:
          text/plain: { encoder: !ref encoder }
          application/x-ndjson: { encoder: !ref ndjson }
  - request: { method: POST, path: /unread }
    handler: !ref endless
    returns:
      - { status: 200, content: { application/json: { body: { name: !cel "result.name" } } } }
  - request: { method: POST, path: /download }
    handler: !ref endless
    returns:
      - status: 200
        mode: stream
        content:
          application/octet-stream: { encoder: !ref octets }
  - request: { method: POST, path: /length, schema: { body: { x-telo-type: Telo.Stream } } }
    handler: !ref length
    inputs: { input: !cel "request.body" }
    returns: &json
      - { status: 200, content: { application/json: { body: !cel "result" } } }
  - request: { method: POST, path: /busy, schema: { body: { type: object } } }
    handler: !ref busy
    inputs: { sent: !cel "request.body" }
    returns: *json
  - request: { method: POST, path: /control, schema: { body: { type: object } } }
    handler: !ref control
    inputs: { sent: !cel "request.body" }
    returns: *json
