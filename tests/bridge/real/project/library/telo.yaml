kind: Telo.Library
metadata: { name: Tested, version: 0.1.0 }
exports:
  kinds: [Echo, Probe, Produce, Consume, Read, Count, Service, Flaky, Sink, Web, Neighbour]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Echo }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Echo"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Read }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Read"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Count }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Count"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Probe }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Probe"]
schema:
  type: object
  properties:
    count: { type: integer }
    service:
      x-telo-ref: { kind: Telo.Service, use: call }
    target:
      x-telo-ref: { kind: Telo.Executable, use: call }
      x-telo-provides-zone: { atomic: it is a test }
    typed: &evaluated
      x-telo-context:
        type: object
        properties:
          inputs: {}
    price: *evaluated
    unused: *evaluated
throws:
  codes:
    ERR_NOBODY: { description: There is nobody to greet. }
---
kind: Telo.Definition
metadata: { name: Produce }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Produce"]
schema: { type: object }
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      output: { x-telo-type: Telo.Stream }
---
kind: Telo.Definition
metadata: { name: Consume }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Consume"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Service }
capability: Telo.Service
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Service"]
schema: { type: object }
status:
  type: object
  properties:
    port: { type: integer }
---
kind: Telo.Definition
metadata: { name: Flaky }
capability: Telo.Provider
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Flaky"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Sink }
capability: Telo.Sink
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Sink"]
extends: Telo.LogSink
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Web }
capability: Telo.Mount
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Web"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Neighbour }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./neighbour.mjs#Neighbour"]
schema: { type: object }
