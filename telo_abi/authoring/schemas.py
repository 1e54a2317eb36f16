"""Validation by the kernel's own engine (§7.2)."""

from typing import Any, NamedTuple

from telo_abi.dispatch.instances import Instance


def as_json(schema: Any) -> Any:
    """A schema's numbers are JSON's: `{"minimum": 1}` must not cross as a tagged int."""
    if isinstance(schema, dict):
        return {key: as_json(value) for key, value in schema.items()}
    if isinstance(schema, list | tuple):
        return [as_json(item) for item in schema]
    return float(schema) if type(schema) is int and abs(schema) <= 2**53 else schema


class Issue(NamedTuple):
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

    def __init__(self, instance: Instance, id: str) -> None:
        self._instance = instance
        self._id = id

    def check(self, value: Any) -> Verdict:
        answer = self._instance.ask("Schema.Check", {"validator": self._id, "value": value})
        return Verdict(answer["valid"], [Issue(**each) for each in answer.get("issues", ())])
