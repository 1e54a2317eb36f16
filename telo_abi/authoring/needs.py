"""A need's fulfilment, which crosses as a value (§7.5)."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from telo_abi import codes
from telo_abi.authoring.references import converting_instance
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.errors import Error
from telo_abi.runtime.exchange.records import Fulfilment
from telo_abi.values import Hintable, Secret, Url


class Need(Hintable, Mapping[str, Any]):
    """The fulfilment's fields, by name. A sensitive one is a `Secret`, or a `Url` holding one."""

    def __init__(self, instance: Instance, pointer: str, value: Any = None) -> None:
        self.pointer = pointer
        self._instance = instance
        self._value = value
        self._resolved: Fulfilment | None = None

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Need":
        return cls(converting_instance(), pointer, value)

    def _to_telo(self) -> Any:
        return self._value

    def _resolve(self) -> Fulfilment:
        if self._resolved is None:
            answer = self._instance.client.resolve_need(self.pointer)
            fields = answer["fields"]
            for name in fields.keys() & answer["sensitive"]:
                if not isinstance(fields[name], Url) or fields[name].password is None:
                    fields[name] = Secret(fields[name])
            self._resolved = answer
        return self._resolved

    def __getitem__(self, name: str) -> Any:
        return self._resolve()["fields"][name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._resolve()["fields"])

    def __len__(self) -> int:
        return len(self._resolve()["fields"])

    @property
    def constraints(self) -> Mapping[str, Any]:
        """The `version` range and the `features` that the kernel will hold it to."""
        return dict(self._resolve()["constraints"])

    @property
    def parameters(self) -> Mapping[str, Any]:
        """What the need was declared with."""
        return dict(self._resolve().get("parameters", {}))

    @property
    def port(self) -> int | None:
        """For an address need, the port that it names."""
        port: int | None = self._resolve().get("port")
        return port

    def verify(self, *, version: str | None = None, features: Iterable[str] | None = None) -> None:
        """Report what was found on the real thing. The kernel decides, and a mismatch raises."""
        if any(scope.lazy for scope in live_scope(self._instance).lineage()):
            raise Error(
                codes.ERR_NEED_OBSERVATION_INVALID,
                f"{self._instance.label} verifies {self.pointer} too late: an `init` or `run` that"
                " yields starts after the observation is due; use a plain one, with ctx.enter",
            )
        if features is not None:
            features = [features] if isinstance(features, str) else list(features)
        self._instance.client.verify_need(self.pointer, version, features)

    def __repr__(self) -> str:
        return f"Need({self.pointer!r}, {self._resolved and self._resolved['fields']})"
