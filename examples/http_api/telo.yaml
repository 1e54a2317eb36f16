kind: Telo.Library
metadata: { name: Summaries, version: 0.1.0 }
exports:
  kinds: [Summary]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Summary }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Summary"
schema: { type: object }
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    required: [numbers]
    properties:
      numbers: { type: array, items: { type: number } }
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      count: { type: integer }
      mean: { type: number }
      median: { type: number }
    required: [count, mean, median]
throws:
  codes:
    ERR_EMPTY: {description: The list of numbers was empty.}  # derived
