kind: Telo.Application
metadata: { name: Child, version: 0.1.0 }
imports:
  Py: ./library
variables:
  who: { env: WHO, type: string }
targets:
  - invoke: !ref probe
    inputs: { op: say, text: !cel "'hello from ' + variables.who" }
---
kind: Py.Probe
metadata: { name: probe }
