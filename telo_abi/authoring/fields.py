"""Fields of a manifest that are more than data: expressions, accessors and texts (§7.4)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from telo_abi.authoring.references import converting_instance
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.values import Hintable


class Expr(Hintable):
    """A field that may hold expressions, at any depth. The kernel evaluates it."""

    def __init__(self, instance: Instance, pointer: str, value: Any) -> None:
        self.pointer = pointer
        self._client = instance.client
        self._value = value
        self._is_literal = value is None or isinstance(value, str | float | int)

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Expr":
        if isinstance(value, dict) and isinstance(value.get("$teloCompiled"), str):
            pointer = value["$teloCompiled"]
        return cls(converting_instance(), pointer, value)

    def _to_telo(self) -> Any:
        return self._value

    def expand(self, /, **scope: Any) -> Any:
        """Its value now, with these names in scope."""
        if self._is_literal:
            return self._value
        return self._client.expand(self.pointer, scope)

    def __repr__(self) -> str:
        return f"Expr({self.pointer!r})"


class Accessor(Hintable):
    """A field that names a value for the controller to look up, or holds a literal."""

    def __init__(self, binding: Mapping[str, Any]) -> None:
        self.root: str | None = binding.get("root")
        self.path: tuple[str, ...] = tuple(binding.get("path", ()))
        self._binding = binding

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Accessor":
        members = value.keys() if isinstance(value, dict) else set()
        is_chain = members == {"root", "path"} and isinstance(value["path"], list)
        if members != {"value"} and not (is_chain and isinstance(value["root"], str)):
            raise ValueError("expected an accessor; annotate the field `x-telo-eval: accessor`")
        return cls(value)

    def _to_telo(self) -> Any:
        return self._binding

    def get(self, /, **bindings: Any) -> Any:
        """The literal, or what the chain names among these bindings."""
        if self.root is None:
            return self._binding["value"]
        found: Any = bindings
        for member in (self.root, *self.path):
            if not isinstance(found, Mapping) or member not in found:
                raise LookupError(f"{self!r} finds no {member!r}")
            found = found[member]
        return found

    def __repr__(self) -> str:
        return (
            f"Accessor({'a literal' if self.root is None else '.'.join((self.root, *self.path))})"
        )


class Text(Hintable):
    """A translatable text. `text` is a pattern, or a map of `plural` and `cases`."""

    def __init__(
        self, text: Any, context: str | None = None, lang: str = "und", computed: bool = False
    ) -> None:
        self.text = text
        self.context = context
        self.lang = lang
        self.computed = computed

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Text":
        if isinstance(value, str):
            return cls(value)
        if not isinstance(value, dict) or value.keys() != {"text", "context", "lang", "computed"}:
            raise ValueError("expected a text")
        return cls(**value)

    def _to_telo(self) -> Any:
        return dict(vars(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"Text({self.text!r}, lang={self.lang!r})"


class Module(NamedTuple):
    """The module that declared a resource."""

    name: str
    source: str | None
    alias: str | None
    controller_module: str | None
