"""What a reference can name."""

from concurrent.futures import Future
from typing import Any

from telo_abi.runtime.errors import Body


class Target:
    """A resource or a stub, which has a `kind` and a `name`."""

    def __init__(self, kind: str, name: str, id: str) -> None:
        self.kind = kind
        """Its kind, such as `Test.Greeter`."""
        self.name = name
        """The name by which controllers reach it."""
        self._id = id
        self._entry_points = ["invoke", "run"]
        self._manifest: Body = {"kind": kind, "metadata": {"name": name}}

    def _to_telo(self) -> Body:
        return {"kind": self.kind, "name": self.name}

    @property
    def _handle(self) -> Body:
        return {"id": self._id, "ref": self._to_telo()}

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        raise NotImplementedError

    def _method_names(self) -> list[str]:
        return []

    def _call_method(self, request: Body, context: Body) -> "Future[Any]":
        raise NotImplementedError

    def _run(self, context: Body) -> "Future[Any]":
        return self._invoke({}, context)
