kind: Telo.Library
metadata: { name: CsvToParquet, version: 0.1.0 }
exports:
  kinds: [Converter]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Converter }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Converter"
schema:
  type: object
  properties:
    columns:
      type: object
      additionalProperties:
        enum: [string, int64, float64, bool, date32]  # derived
        type: string
      default: {}  # derived
      x-telo-eval: compile
    delimiter:
      enum: [",", ";", "\t", "|"]  # derived
      type: string
      default: ","  # derived
      x-telo-eval: compile
    rowsPerGroup:
      type: integer
      minimum: 1
      default: 50000  # derived
      x-telo-eval: compile
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    required: [csv]
    properties:
      csv:
        x-telo-type: Telo.Stream  # derived
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      parquet: { x-telo-type: Telo.Stream }
    additionalProperties:
      x-telo-type: Telo.Stream  # derived
