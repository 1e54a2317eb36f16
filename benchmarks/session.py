"""Setting up instances, whatever carries the messages."""

import json
from typing import Any

# The size and shape of the dispatch in upstream's equivalence vectors.
CONTEXT = {"cancellation": {"source": "c9"}, "invocationId": 3, "traceId": "5e" * 16}
INPUTS = {"path": "/status"}


def text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def invocation(instance: str, inputs: Any = INPUTS) -> dict[str, Any]:
    return {"context": CONTEXT, "inputs": inputs, "instance": instance}


class Session:
    def exchange(self, type: str, payload: str) -> Any:
        raise NotImplementedError

    def ask(self, type: str, **body: Any) -> Any:
        reply = self.exchange(type, text(body))
        if "error" in reply:
            raise RuntimeError(reply)
        return reply["ok"]

    def greet(self, *, extend: bool = False) -> None:
        kernel = {"telo": "0.0.0", "runtime": {"name": "bench", "version": "0"}}
        self.ask("Session.Hello", generation=6, kernel=kernel)
        if extend:
            self.ask("Session.Extend", version=1)
        self.ask("Session.Open", session="s1")

    def create(self, name: str, id: str, manifest: Any = None) -> str:
        bound = self.ask("Controller.Bind", controller=f"pkg:telo/bench#{name}", kind="Bench.It")
        self.ask(
            "Controller.Create",
            controller=bound["controller"],
            instance={"id": id, "ref": {"kind": "Bench.It", "name": "it"}},
            manifest=manifest or {},
            module={"name": "Bench"},
            ownerPrefix="",
        )
        return id

    def invoke(self, instance: str, inputs: Any) -> Any:
        return self.ask("Controller.Invoke", **invocation(instance, inputs))["result"]
