kind: Telo.Application
metadata: { name: Services, version: 0.1.0 }
imports:
  Py: ./library
  Console: oci://ghcr.io/telorun/console@0.17.3
logging:
  sinks:
    - kind: Telo.ConsoleSink
    - kind: Py.Sink
      level: warn
targets:
  - !ref first
  - invoke: !ref probe
    inputs: { op: run, slot: service }
  - invoke: !ref probe
    inputs: { op: log }
  - name: state
    invoke: !ref probe
    inputs: { op: state }
  - invoke: !ref Console.writeLine
    inputs:
      output: !cel "'ready ' + string(resources.first.status.port) + ' ' + string(resources.flaky.attempt)"
---
kind: Py.Flaky
metadata: { name: flaky }
---
kind: Py.Service
metadata: { name: first }
---
kind: Py.Service
metadata: { name: second }
---
kind: Py.Probe
metadata: { name: probe }
service: !ref second
