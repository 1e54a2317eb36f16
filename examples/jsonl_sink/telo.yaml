kind: Telo.Library
metadata: { name: JsonLines, version: 0.1.0 }
exports:
  kinds: [File]
files: ["bundle/**"]
---
kind: Telo.Definition
metadata: { name: File }
capability: Telo.Sink
controllers:
  - "pkg:telo/local/js?path=./bundle/controller.mjs#File"
extends: Telo.LogSink
schema:
  type: object
  required: [path]
  properties:
    path: { type: string, x-telo-eval: compile }
    level: { enum: [trace, debug, info, warn, error, fatal] }
    buffer:
      type: integer
      minimum: 1
      default: 8192  # derived
      x-telo-eval: compile
