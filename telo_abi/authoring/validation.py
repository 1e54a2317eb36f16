"""Validation by the kernel's own engine (§7.2)."""

from typing import Any, NamedTuple

from telo_abi.runtime.exchange.client import Client


class Issue(NamedTuple):
    """One way in which a value fails its schema, and where."""

    path: str
    message: str


class Verdict(NamedTuple):
    """True when the value is valid."""

    valid: bool
    issues: list[Issue]

    def __bool__(self) -> bool:
        return self.valid


class Validator:
    """A compiled schema. It lives as long as the resource."""

    def __init__(self, client: Client, id: str) -> None:
        self._client = client
        self._id = id

    def check(self, value: Any) -> Verdict:
        """Ask the kernel whether the value is valid. An invalid one raises nothing."""
        valid, issues = self._client.check(self._id, value)
        return Verdict(valid, [Issue(*each) for each in issues])
