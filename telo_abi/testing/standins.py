"""What a test gives the development kernel in place of resources, expressions and needs."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from telo_abi.errors import Body, Error
from telo_abi.testing.state import follow
from telo_abi.values.errors import pointer_of

if TYPE_CHECKING:
    from telo_abi.testing.state import State


class Target:
    """Something that a reference can name."""

    def __init__(self, state: "State", kind: str, name: str | None) -> None:
        if name is None:
            stem = kind.rpartition(".")[2]
            name = stem = stem[:1].lower() + stem[1:]
            while name in state.targets:
                name = f"{stem}{state.number(f'name of {stem}') + 1}"
        elif name in state.targets:
            raise ValueError(f"there is already a resource named {name!r}")
        self.kind = kind
        self.name = name
        self._state = state
        self._id = state.mint("h")
        self._entry_points = ["invoke", "run"]
        self._manifest: Body = {"kind": kind, "metadata": {"name": name}}
        state.targets[name] = self

    def _to_telo(self) -> Body:
        return {"kind": self.kind, "name": self.name}

    @property
    def _handle(self) -> Body:
        return {"id": self._id, "ref": self._to_telo()}

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        raise NotImplementedError

    def _run(self, context: Body) -> "Future[Any]":
        return self._invoke({}, context)


class Stub(Target):
    """A resource played by a function. `calls` holds the inputs of each dispatch to it."""

    def __init__(
        self, state: "State", function: Callable[[Any], Any], kind: str, name: str | None
    ) -> None:
        super().__init__(state, kind, name)
        self.calls: list[Any] = []
        self._function = function

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        self.calls.append(inputs)
        outcome = self._state.pool.run(self._function, inputs)
        if (source := self._state.sources.get(context["cancellation"]["source"])) is not None:
            follow(source.tripped, outcome)
        return outcome


@dataclass
class Expression:
    function: Callable[..., Any]


@dataclass
class Fulfilment:
    fields: Body
    sensitive: list[str]
    constraints: Body
    extras: Body

    def judge(self, observation: Body, need: str) -> None:
        version = observation.get("version", "0.0.0")
        if observation.keys() != self.constraints.keys() or not re.fullmatch(_SEMVER, version):
            raise Error(
                "ERR_NEED_OBSERVATION_INVALID",
                f"{need} observes {sorted(self.constraints) or 'nothing'}, a version being"
                f" semver; the controller reported {observation}",
            )
        missing = set(self.constraints.get("features", ())) - set(observation.get("features", ()))
        if missing or not _satisfies(version, self.constraints.get("version", "*")):
            data = {"need": need, "type": "Test.Need", "source": "declaration"}
            data |= {"required": self.constraints, "actual": observation}  # type: ignore[dict-item]
            raise Error("ERR_NEED_UNMET", f"{need} wants {self.constraints}", data)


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
    return float(value) if type(value) is int and abs(value) <= 2**53 else value


def evaluated(value: Any, scope: Body) -> Any:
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
