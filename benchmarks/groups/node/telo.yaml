kind: Telo.Library
metadata: { name: Measured, version: 0.1.0 }
exports:
  kinds: [Greeting, Embeddings, Web, JsGreeting, JsEmbeddings]
---
kind: Telo.Definition
metadata: { name: Greeting }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#greeting"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Embeddings }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#embeddings"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: Web }
capability: Telo.Mount
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#web"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: JsGreeting }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./controllers.mjs#greeting"]
schema: { type: object }
---
kind: Telo.Definition
metadata: { name: JsEmbeddings }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./controllers.mjs#embeddings"]
schema: { type: object }
