kind: Telo.Library
metadata: { name: Shop, version: 0.1.0 }
exports: { kinds: [Work, Timed, Service, Web, Narrow, Site] }
---
kind: Telo.Definition
metadata: { name: Work }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Work"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Timed }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Timed"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Service }
capability: Telo.Service
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Service"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Web }
capability: Telo.Mount
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Web"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Narrow }
capability: Telo.Mount
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Narrow"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Site }
capability: Telo.Service
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Site"]
schema: { type: object }
status: { type: object, properties: { host: { type: string }, port: { type: integer } } }
