"""What an author states for the manifest, where a hint cannot. None of it changes a call."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, get_args

T = TypeVar("T", bound=Callable[..., Any])

Use = Literal["call", "dependency", "detached", "schema", "trigger.inbound", "trigger.consumer"]
Capability = Literal[
    "Telo.Invocable",
    "Telo.Runnable",
    "Telo.Service",
    "Telo.Provider",
    "Telo.Mount",
    "Telo.Sink",
    "Telo.Callable",
]


def _check_choice(name: str, value: str | None, choices: Any) -> None:
    if value is not None and value not in get_args(choices):
        raise ValueError(f"`{name}` is one of {', '.join(get_args(choices))}, not {value!r}")


class Keywords:
    """In `Annotated`: more keywords for the field's JSON Schema, which only the kernel checks."""

    def __init__(self, keywords: Mapping[str, Any], /) -> None:
        self.keywords: dict[str, Any] = dict(keywords)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), **self.keywords}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.keywords!r})"


class Slot(Keywords):
    """In `Annotated`, on a `Ref` or a `Need`: the kind that may fill it, and how it is used."""

    def __init__(self, kind: str | None = None, *, use: Use | None = None) -> None:
        _check_choice("use", use, Use)
        stated = {"kind": kind, "use": use}
        super().__init__({"x-telo-ref": {key: each for key, each in stated.items() if each}})


class Bindings(Keywords):
    """In `Annotated`, on an `Expr` or an `Accessor`: the names that are in its scope."""

    def __init__(self, *names: str) -> None:
        context = {"type": "object", "properties": {name: {} for name in names}}
        super().__init__({"x-telo-context": context})


class Declared(NamedTuple):
    """The arguments of `definition`."""

    name: str | None = None
    capabilities: Sequence[Capability] | None = None
    required: Mapping[Capability, Sequence[str]] | None = None
    throws: Mapping[str, str] | None = None
    status: Any = None


def declared_of(target: object) -> Declared:
    """A subclass inherits all but the name."""
    declared: Declared = getattr(target, "_telo_declared", Declared())
    return declared if "_telo_declared" in vars(target) else declared._replace(name=None)


def definition(
    *,
    name: str | None = None,
    capability: Capability | Sequence[Capability] | None = None,
    required: Mapping[Capability, Sequence[str]] | None = None,
    throws: Mapping[str, str] | None = None,
    status: Any = None,
) -> Callable[[T], T]:
    """State more of a controller's definition, for `telo-py manifest`.

    `name` is its kind's. `capability` may list several that it can serve, the usual one first.
    `required` has, for a capability, the keys of the configuration that it cannot do without.
    `throws` has a description for each code that it raises. `status` is a type hint for what it
    gives `ctx.set_status`.
    """
    capabilities = [capability] if isinstance(capability, str) else capability
    if not isinstance(required or {}, Mapping) or str in map(type, (required or {}).values()):
        raise TypeError('`required` maps a capability to keys, as in {"Telo.Service": ["port"]}')
    for each in [*(capabilities or ()), *(required or ())]:
        _check_choice("capability", each, Capability)
    if name is not None and not re.fullmatch("[A-Z][A-Za-z0-9_]*", name):
        raise ValueError(f"a kind's name is a capital and then letters or digits, not {name!r}")
    if throws is not None and not isinstance(throws, Mapping):
        raise TypeError('`throws` maps each code to its description, as in {"ERR_X": "When."}')
    for code, description in (throws or {}).items():
        if not re.fullmatch("[A-Z][A-Z0-9_]*", code) or not description:
            raise ValueError(f"{code!r} must be spelt like ERR_NOT_FOUND, and have a description")
    stated = Declared(name, capabilities, required, throws, status)._asdict()

    def declare(target: T) -> T:
        given = {key: each for key, each in stated.items() if each is not None}
        target._telo_declared = declared_of(target)._replace(**given)  # type: ignore[attr-defined]
        return target

    return declare
