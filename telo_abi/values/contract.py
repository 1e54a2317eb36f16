"""What an `inputType` says that hints cannot: which slots are integers, and which are streams."""

from collections.abc import Callable
from typing import Any

from telo_abi.values.hint_errors import Place, mismatch
from telo_abi.values.leaves import to_int

_Convert = Callable[[Any, Place], Any]
_DEEPEST = 64


def contract_converter(
    schema: Any, claim_stream: Callable[[str], Any]
) -> Callable[[Any], Any] | None:
    """None if the schema marks nothing. It converts in place; validation is the kernel's."""
    if isinstance(schema, dict) and "kind" in schema and isinstance(schema.get("schema"), dict):
        schema = schema["schema"]
    convert = _Contract(schema, claim_stream).compile(schema, 0)
    return None if convert is None else lambda value: convert(value, None)


class _Contract:
    def __init__(self, root: Any, claim_stream: Callable[[str], Any]) -> None:
        self._root = root
        self._claim_stream = claim_stream
        self._referenced: dict[str, list[_Convert | None]] = {}

    def compile(self, schema: Any, depth: int) -> _Convert | None:
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return None
        marked = schema.get("x-telo-type")
        if (marked.get("name") if isinstance(marked, dict) else marked) == "Telo.Stream":
            return self._stream
        stated = schema.get("type")
        kinds = stated if isinstance(stated, list) else [stated]
        if "integer" in kinds and "number" not in kinds:
            return _integer
        parts = [self._object(schema, depth), self._array(schema, depth), self._ref(schema, depth)]
        parts += [self.compile(each, depth + 1) for each in _listed(schema, "allOf")]
        for keyword in ("anyOf", "oneOf"):
            # Only an optional value has one branch that we can be sure of.
            branches = [each for each in _listed(schema, keyword) if each != {"type": "null"}]
            parts += [self.compile(branches[0], depth + 1)] if len(branches) == 1 else []
        steps = [part for part in parts if part is not None]

        def in_turn(value: Any, place: Place) -> Any:
            for step in steps:
                value = step(value, place)
            return value

        return in_turn if len(steps) > 1 else steps[0] if steps else None

    def _stream(self, value: Any, place: Place) -> Any:
        try:
            return self._claim_stream(value) if isinstance(value, str) else value
        except ValueError:
            mismatch("a stream that has been opened and not yet read", value, place)

    def _ref(self, schema: dict[str, Any], depth: int) -> _Convert | None:
        ref = schema.get("$ref")
        if not isinstance(ref, str) or not ref.startswith("#"):
            return None
        if ref not in self._referenced:
            made = self._referenced[ref] = []
            target = self._root
            for step in ref.split("/")[1:]:
                name = step.replace("~1", "/").replace("~0", "~")
                target = target.get(name) if isinstance(target, dict) else None
            made.append(self.compile(target, depth + 1))
        made = self._referenced[ref]
        if made:
            return made[0]
        return lambda value, place: made[0](value, place) if made[0] else value

    def _object(self, schema: dict[str, Any], depth: int) -> _Convert | None:
        declared = schema.get("properties")
        members = {
            key: self.compile(each, depth + 1)
            for key, each in (declared.items() if isinstance(declared, dict) else ())
        }
        others = None
        if "patternProperties" not in schema:
            others = self.compile(schema.get("additionalProperties"), depth + 1)
        if others is None and not any(members.values()):
            return None

        def convert(value: Any, place: Place) -> Any:
            for key in value if type(value) is dict else ():
                if (member := members.get(key, others)) is not None:
                    value[key] = member(value[key], (place, key))
            return value

        return convert

    def _array(self, schema: dict[str, Any], depth: int) -> _Convert | None:
        stated = _listed(schema, "prefixItems") or _listed(schema, "items")
        leading = [self.compile(each, depth + 1) for each in stated]
        rest = self.compile(schema.get("items"), depth + 1)
        if rest is None and not any(leading):
            return None

        def convert(value: Any, place: Place) -> Any:
            for index, each in enumerate(value if type(value) is list else ()):
                if (item := leading[index] if index < len(leading) else rest) is not None:
                    value[index] = item(each, (place, index))
            return value

        return convert


def _listed(schema: dict[str, Any], keyword: str) -> list[Any]:
    stated = schema.get(keyword)
    return stated if isinstance(stated, list) else []


def _integer(value: Any, place: Place) -> Any:
    return to_int(value, place) if type(value) is float else value
