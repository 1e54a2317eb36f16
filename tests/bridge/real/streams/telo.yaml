kind: Telo.Library
metadata: { name: Py, version: 0.1.0 }
imports:
  Codec: oci://ghcr.io/telorun/codec@0.8.2
exports:
  kinds: [Decoder, Encoder, Endless, Length, Busy, Control]
---
kind: Telo.Definition
metadata: { name: Decoder }
capability: Telo.Invocable
extends: Codec.Decoder
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#decoder"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Encoder }
capability: Telo.Invocable
extends: Codec.Encoder
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#encoder"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Endless }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#endless"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Length }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#length"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Busy }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#busy"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Control }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#control"]
schema: { type: object }
