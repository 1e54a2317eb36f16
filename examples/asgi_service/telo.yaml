kind: Telo.Library
metadata: { name: Prices, version: 0.1.0 }
exports:
  kinds: [Server]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Server }
capability: Telo.Service
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Server"
schema:
  type: object
  required: [port, handler]
  properties:
    port: { type: integer, minimum: 0, maximum: 65535, x-telo-eval: compile }
    host: { type: string }
    handler:
      x-telo-ref: { kind: Telo.Invocable, use: trigger.inbound }
    timeoutSeconds: { type: number, exclusiveMinimum: 0 }
    drainSeconds: { type: number, minimum: 0 }
status:
  type: object
  properties:
    host: { type: string }
    port: { type: integer }
