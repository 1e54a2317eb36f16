kind: Telo.Library
metadata: { name: Measured, version: 0.1.0 }
exports:
  kinds: [Reader]
imports:
  Sql: MODULES/sql
---
kind: Telo.Definition
metadata: { name: Reader }
capability: Telo.Invocable
controllers: ["pkg:telo/local/js?path=./bundle/controller.mjs#read"]
schema:
  type: object
  properties:
    database:
      x-telo-ref: { kind: Sql.Connection, use: dependency }
