kind: Telo.Library
metadata: { name: Sqlite, version: 0.1.0 }
exports:
  kinds: [Storage, Database, Query, Transaction]
files: ["bundle/**"]
---
kind: Telo.NeedType
metadata: { name: Storage }
version: semver
fields:
  path: { type: string }
---
kind: Telo.Definition
metadata: { name: Database }
capability: Telo.Provider
controllers:
  - "pkg:telo/local/dylib?path=./bundle/controller.so&os=linux&arch=amd64&libc=gnu&abi=telo-6&siblings=./bundle/**"
schema:
  type: object
  required: [storage]
  properties:
    storage:
      x-telo-ref: { kind: Self.Storage, use: dependency }
---
kind: Telo.Definition
metadata: { name: Query }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/dylib?path=./bundle/controller.so&os=linux&arch=amd64&libc=gnu&abi=telo-6&siblings=./bundle/**"
schema:
  type: object
  required: [database, sql]
  properties:
    database:
      x-telo-ref: { kind: Self.Database, use: dependency }
    sql: { type: string }
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties:
      parameters: { type: array }
---
kind: Telo.Definition
metadata: { name: Transaction }
capability: Telo.Invocable
controllers:
  - "pkg:telo/local/dylib?path=./bundle/controller.so&os=linux&arch=amd64&libc=gnu&abi=telo-6&siblings=./bundle/**"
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
