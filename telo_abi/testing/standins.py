"""What a test gives the development kernel in place of resources, expressions and needs."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from telo_abi import codes
from telo_abi.kernel.futures import follow
from telo_abi.runtime.errors import Body, Error
from telo_abi.testing.state import State
from telo_abi.testing.targets import Target
from telo_abi.values._codec import whole_numbers
from telo_abi.values.errors import pointer_of
from telo_abi.values.leaves import copied
from telo_abi.values.plain_json import with_doubles


class Stub(Target):
    """A resource played by a function."""

    def __init__(
        self, state: State, function: Callable[[Any], Any], kind: str, name: str | None
    ) -> None:
        super().__init__(kind, state.free_name(kind, name), state.mint("h"))
        self.calls: list[Any] = []
        """The inputs of each dispatch to it."""
        self._state = state
        self._function = function
        state.targets[self.name] = self

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        self.calls.append(inputs)
        return self._run_function(inputs, context)

    def _run_function(self, inputs: Any, context: Body) -> "Future[Any]":
        outcome = self._state.pool.run(self._function, inputs)
        if (source := self._state.sources.get(context["cancellation"]["source"])) is not None:
            follow(source.tripped, outcome)
        return outcome


@dataclass
class Expression:
    """What `kernel.expr` returns."""

    function: Callable[..., Any]


@dataclass
class Fulfilment:
    """What `kernel.need` returns."""

    fields: Body
    sensitive: list[str]
    constraints: Body
    extras: Body

    def verify(self, observation: Body, need: str) -> None:
        """Raise unless what the controller observed meets the constraints."""
        version = observation.get("version", "0.0.0")
        if observation.keys() != self.constraints.keys() or not re.fullmatch(_SEMVER, version):
            raise Error(
                codes.ERR_NEED_OBSERVATION_INVALID,
                f"{need} observes {sorted(self.constraints) or 'nothing'}, a version being"
                f" semver; the controller reported {observation}",
            )
        missing = set(self.constraints.get("features", ())) - set(observation.get("features", ()))
        if missing or not _satisfies(version, self.constraints.get("version", "*")):
            data = {"need": need, "type": "Test.Need", "source": "declaration"}
            data |= {"required": self.constraints, "actual": observation}  # type: ignore[dict-item]
            raise Error(codes.ERR_NEED_UNMET, f"{need} wants {self.constraints}", data)


_SEMVER = r"[0-9]+\.[0-9]+\.[0-9]+([-+].+)?"


def _satisfies(version: str, required: str) -> bool:
    """Comparators, ^ and ~, joined by spaces and `||`. A pre-release counts as its release."""
    found = [int(part) for part in re.split(r"[.+-]", version)[:3]]

    def holds(operator: str, text: str) -> bool:
        stated = [int(part) for part in text.split(".")]
        if operator in ("^", "~"):
            fixed = 2 if operator == "~" else next((i + 1 for i, n in enumerate(stated) if n), 3)
            return found >= stated and found[: min(fixed, len(stated))] == stated[:fixed]
        part = found[: len(stated)]
        return ("=" in operator or not operator, "<" in operator, ">" in operator)[
            0 if part == stated else 1 if part < stated else 2
        ]

    return any(
        all(holds(*each) for each in re.findall(r"([<>]=?|[=^~]|)\s*([0-9]+(?:\.[0-9]+)*)", option))
        for option in required.split("||")
    )


def as_manifest(value: Any, path: tuple[object, ...] = ()) -> Any:
    """A configuration as it crosses. As from YAML, a literal whole number is a double."""
    if isinstance(value, Expression):
        return {"$teloCompiled": pointer_of(path)}
    if isinstance(value, Fulfilment):
        return {"kind": "Test.Need", "name": "need"}
    if isinstance(value, Target):
        return value._to_telo()
    if isinstance(value, dict):
        return {key: as_manifest(each, (*path, key)) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [as_manifest(each, (*path, index)) for index, each in enumerate(value)]
    return with_doubles(value)


def as_written(value: Any) -> Any:
    """With whole numbers as ints again, as someone wrote them before `as_manifest`."""
    return whole_numbers(copied(value))


def evaluated(value: Any, scope: Body) -> Any:
    """With each expression in it played in that scope."""
    if isinstance(value, Expression):
        return value.function(**scope)
    if isinstance(value, dict):
        return {key: evaluated(each, scope) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [evaluated(each, scope) for each in value]
    return as_manifest(value)


def at_pointer(document: Any, pointer: str) -> Any:
    """Raises LookupError if nothing stands there."""
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(document, list | tuple) and key.isdecimal():
            document = document[int(key)]
        elif isinstance(document, dict):
            document = document[key]
        else:
            raise KeyError(key)
    return document
