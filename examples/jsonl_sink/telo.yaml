kind: Telo.Library
metadata: { name: JsonLines, version: 0.1.0 }
exports:
  kinds: [File, DailyPath]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: File }
capability: Telo.Sink
controllers:
  - "pkg:telo/local/dylib?path=./bundle/controller.so&os=linux&arch=amd64&libc=gnu&abi=telo-6&siblings=./bundle/**"
extends: Telo.LogSink
schema:
  type: object
  required: [path]
  properties:
    path: { type: string, x-telo-eval: compile }
    level: { enum: [trace, debug, info, warn, error, fatal] }
    buffer: { type: integer, minimum: 1 }
---
kind: Telo.Definition
metadata: { name: DailyPath }
capability: Telo.Callable
controllers:
  - "pkg:telo/local/dylib?path=./bundle/controller.so&os=linux&arch=amd64&libc=gnu&abi=telo-6&siblings=./bundle/**"
deterministic: true
params:
  - { name: stem, schema: { type: string } }
  - { name: at, schema: { x-telo-type: Telo.Timestamp } }
returns:
  schema: { type: string }
