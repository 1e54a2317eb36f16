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
    model:
      type: string
      x-telo-eval: compile
      default: Xenova/all-MiniLM-L6-v2  # derived
    maxTokens:
      type: integer
      minimum: 3
      maximum: 512
      default: 256  # derived
      x-telo-eval: compile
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
    additionalProperties:
      type: array
      items:
        type: array
        items:
          type: [number, array]
