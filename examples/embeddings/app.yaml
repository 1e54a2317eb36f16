kind: Telo.Application
metadata: { name: Retrieval, version: 0.1.0 }
imports:
  Python: ./
  Embedding: oci://ghcr.io/telorun/embedding@0.11.3
  VectorStore: oci://ghcr.io/telorun/vector-store@0.10.3
  Http: oci://ghcr.io/telorun/http-server@0.28.0
  Run: oci://ghcr.io/telorun/run@0.25.0
  Sse: oci://ghcr.io/telorun/sse-codec@0.10.5
ports:
  http: { env: PORT, protocol: tcp, default: 8080 }
targets:
  - !ref server
---
kind: Python.Embedder
metadata: { name: model }
---
kind: Python.Index
metadata: { name: index }
dimensions: 384
---
kind: Python.Answer
metadata: { name: answer }
model: !ref model
sentences: 2
---
kind: Run.Sequence
metadata: { name: remember }
steps:
  - name: embed
    invoke: { kind: Embedding.Passage, model: !ref model }
    inputs: { input: !cel "inputs.text" }
  - name: record
    invoke: { kind: VectorStore.Record, store: !ref index }
    inputs:
      items:
        - id: !cel "inputs.id"
          vector: !cel "steps.embed.result.embeddings[0]"
          metadata: { text: !cel "inputs.text" }
outputs:
  ids: !cel "steps.record.result.ids"
---
kind: Run.Sequence
metadata: { name: ask }
steps:
  - name: embed
    invoke: { kind: Embedding.Query, model: !ref model }
    inputs: { input: !cel "inputs.question" }
  - name: search
    invoke: { kind: VectorStore.Match, store: !ref index, topK: 2 }
    inputs: { vector: !cel "steps.embed.result.embeddings[0]" }
  - name: compose
    invoke: !ref answer
    inputs:
      question: !cel "inputs.question"
      passages: !cel "steps.search.result.matches.map(found, found.metadata.text)"
outputs:
  output: !cel "steps.compose.result.output"
---
kind: Sse.Encoder
metadata: { name: events }
---
kind: Http.Server
metadata: { name: server }
host: 127.0.0.1
port: !cel "ports.http"
mounts:
  - { path: /v1, mount: !ref api }
---
kind: Http.Api
metadata: { name: api }
routes:
  - request:
      method: POST
      path: /passages
      schema:
        body:
          type: object
          required: [id, text]
          properties: { id: { type: string }, text: { type: string } }
    handler: !ref remember
    inputs:
      id: !cel "request.body.id"
      text: !cel "request.body.text"
    returns:
      - status: 200
        content:
          application/json: { body: !cel "result" }
  - request:
      method: POST
      path: /questions
      schema:
        body:
          type: object
          required: [question]
          properties: { question: { type: string } }
    handler: !ref ask
    inputs:
      question: !cel "request.body.question"
    returns:
      - status: 200
        mode: stream
        content:
          text/event-stream: { encoder: !ref events }
