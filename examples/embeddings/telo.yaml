kind: Telo.Library
metadata: { name: Embeddings, version: 0.1.0 }
exports:
  kinds: [Embedder]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Embedder }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Embedder"
schema:
  type: object
  properties:
    model: { type: string, x-telo-eval: compile }
    maxTokens: { type: integer, minimum: 3, maximum: 512 }
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    required: [texts]
    properties:
      texts: { type: array, items: { type: string } }
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      vectors: { type: array, items: { type: array, items: { type: number } } }
