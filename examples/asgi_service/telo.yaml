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
  required: [handler, port]
  properties:
    port:
      minimum: 0
      maximum: 65535
      x-telo-eval: compile
      anyOf:
        - type: integer
        - type: "null"
    host:
      anyOf:
        - type: string
        - type: "null"
      x-telo-eval: compile
    handler:
      x-telo-ref: { kind: Telo.Invocable, use: trigger.inbound }
    timeoutSeconds:
      type: number
      exclusiveMinimum: 0
      default: 30  # derived
      x-telo-eval: compile
    drainSeconds:
      minimum: 0
      x-telo-eval: compile
      anyOf:  # derived
        - type: number  # derived
        - type: "null"  # derived
    trustedProxies:
      anyOf:  # derived
        - type: array  # derived
          items:  # derived
            type: string  # derived
        - type: "null"  # derived
      x-telo-eval: compile  # derived
    maxBodyBytes:
      anyOf:  # derived
        - type: integer  # derived
        - type: "null"  # derived
      x-telo-eval: compile  # derived
status:
  type: object
  properties:
    host: { type: string }
    port: { type: integer }
