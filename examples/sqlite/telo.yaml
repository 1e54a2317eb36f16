kind: Telo.Library
metadata: { name: Sqlite, version: 0.1.0 }
exports:
  kinds: [Database, Query, Transaction]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: Database }
capability: Telo.Provider
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Database"
schema:
  type: object
  properties:
    path:
      type: string
      default: ":memory:"  # derived
      x-telo-eval: compile
    storage: {}
---
kind: Telo.Definition
metadata: { name: Query }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Query"
schema:
  type: object
  required: [database, sql]
  properties:
    database:
      x-telo-ref: { kind: Self.Database, use: dependency }
    sql: {type: string, x-telo-eval: compile}
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      parameters:
        type: array
        default: []  # derived
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    additionalProperties:
      type: array
      items:
        type: object
---
kind: Telo.Definition
metadata: { name: Transaction }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#Transaction"
schema:
  type: object
  required: [database, steps]
  properties:
    database:
      x-telo-ref: { kind: Self.Database, use: dependency }
    steps:
      type: array
      items:
        x-telo-ref: { kind: Telo.Invocable, use: call }
      x-telo-provides-zone:
        key: /database
        atomic: a failure rolls back every statement
        noSuspend: the transaction lives on an open connection
outputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    additionalProperties:
      type: array
