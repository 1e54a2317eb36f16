kind: Telo.Library
metadata: { name: Embeddings, version: 0.1.0 }
exports:
  kinds: [Embedder, Answer, Index]
files: ["bundle/**"]
imports:
  Embedding: "oci://ghcr.io/telorun/embedding@0.11.3"  # derived
  VectorStore: "oci://ghcr.io/telorun/vector-store@0.10.3"  # derived
---
kind: Telo.Definition
metadata: { name: Embedder }
capability: Telo.Provider
extends: Embedding.Model  # derived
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
---
kind: Telo.Definition
metadata:
  name: Answer
  description: Streams the sentences of the passages that best answer the question.  # derived
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Answer"]
schema:
  type: object  # derived
  required: [model]  # derived
  properties:  # derived
    model:
      x-telo-ref:  # derived
        kind: Embedding.Model  # derived
        use: dependency
    sentences:
      type: integer  # derived
      default: 3  # derived
      x-telo-eval: compile  # derived
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object  # derived
    required: [question, passages]  # derived
    properties:  # derived
      question:
        type: string  # derived
      passages:
        type: array  # derived
        items:  # derived
          type: string  # derived
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object  # derived
    required: [output]  # derived
    properties:  # derived
      output:
        x-telo-type:  # derived
          name: Telo.Stream
          of:
            type: object
            required: [text, score]
            properties:
              text:
                type: string
              score:
                type: number
---
kind: Telo.Definition
metadata:
  name: Index
  description: Ranks by cosine similarity. It lives in memory, and starts empty.  # derived
capability: Telo.Provider
extends: VectorStore.Store  # derived
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#Index"]
schema:
  type: object  # derived
  required: [dimensions]  # derived
  properties:  # derived
    dimensions:
      type: integer  # derived
      x-telo-eval: compile  # derived
