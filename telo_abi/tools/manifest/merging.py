"""What the code says, laid over what a document says, as plain data.

Each keyword that we write has a mark on its line, and is removed once the code no longer gives it.
One without the mark is the author's, and stays unless it contradicts the code.
"""

from typing import Any, NamedTuple

from telo_abi.authoring.json_schemas.keywords import (
    GUESS,
    LISTS_OF_SCHEMAS,
    MAPS_OF_SCHEMAS,
    ONE_SCHEMA,
    SLOTS,
    Schema,
    is_slot,
    nodes_of,
)

Path = tuple[Any, ...]

_SHAPE = {"type", "anyOf", "$ref", "$defs"}
_OF_TYPE = {
    "object": {"properties", "required", "additionalProperties", "propertyNames"},
    "array": {"items", "additionalItems"},
}
# Where the author has already written one of these as the code has it, it stays the author's.
_STRUCTURE = {"type", "$ref", "required", *SLOTS}
_NOTES = {"description", "title", "default", "writeOnly", f"{GUESS}x-telo-eval"}


class Tagged(NamedTuple):
    """A scalar with a YAML tag."""

    tag: str
    value: str


def as_text(value: Any) -> Any:
    """The kernel would evaluate `${{ }}` in any string of a manifest that is not `!literal`."""
    if isinstance(value, dict):
        return {key: as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Tagged):
        return [as_text(each) for each in value]
    return Tagged("!literal", value) if isinstance(value, str) and "${{" in value else value


def map_at(document: dict[str, Any], key: str) -> dict[str, Any]:
    """The map there, which is made if there is none."""
    if not isinstance(document.get(key), dict):
        document[key] = {}
    found: dict[str, Any] = document[key]
    return found


def _holds_schemas(key: str, value: Any) -> bool:
    if isinstance(value, list):
        return key in LISTS_OF_SCHEMAS
    return isinstance(value, dict) and key in (*MAPS_OF_SCHEMAS, *ONE_SCHEMA)


class Merge:
    """`marked` has the paths that carry our mark now, and `to_mark` gains those that should."""

    def __init__(self, marked: set[Path]) -> None:
        self._marked = marked
        self.to_mark: set[Path] = set()

    def notes(self, written: dict[str, Any], derived: dict[str, Any], path: Path) -> None:
        """Sets each of these keys, and removes those that we set before and no longer do."""
        for key in [key for key in written if key not in derived and (*path, key) in self._marked]:
            del written[key]
        for key, value in derived.items():
            written[key] = as_text(value)
            self.to_mark.add((*path, key))

    def throws(self, definition: dict[str, Any], derived: dict[str, str]) -> None:
        """A code keeps whatever else the author wrote about it."""
        had = isinstance(definition.get("throws"), dict) and definition["throws"].get("codes")
        if not derived and not had:
            return
        codes = map_at(map_at(definition, "throws"), "codes")
        entries = {
            code: map_at(codes, code) | {"description": text} for code, text in derived.items()
        }
        self.notes(codes, entries, ("throws", "codes"))
        if not codes:
            del definition["throws"]["codes"]
            if not definition["throws"]:
                del definition["throws"]

    def schema(self, written: Any, derived: Schema, path: Path) -> Schema:
        """Where a hint says nothing, as `Any` and `dict` do, what the author wrote stays."""
        before = written if isinstance(written, dict) else {}
        gone = self._outdated(before, derived)
        gone |= {key for key in before if (*path, key) in self._marked} - derived.keys()
        # A slot that we guessed may have been edited since, so it is merged by its members.
        gone -= {key for key in SLOTS if GUESS + key in derived}
        merged = {key: each for key, each in before.items() if key not in gone}
        for name, value in derived.items():
            key = name.removeprefix(GUESS)
            old, inside = merged.get(key), (*path, key)
            if key in SLOTS:
                merged[key] = self._slot(old, derived, inside)
            elif key == "x-telo-type" and isinstance(old, dict) and value == old.get("name"):
                if inside not in self._marked:
                    continue  # The author has stated the items of a bare `Stream`.
                merged[key] = value
            elif key != name:
                merged.setdefault(key, as_text(value))
            else:
                merged[key] = self._keyword(old, value, inside)
            is_new = key not in before or (key in ("type", "required") and merged[key] != old)
            may_be_theirs = key != name or key in _STRUCTURE or _holds_schemas(key, value)
            if is_new or inside in self._marked or not may_be_theirs:
                self.to_mark.add(inside)
        return merged

    def _slot(self, written: Any, derived: Schema, path: Path) -> Schema:
        """What the code states, over what the author wrote, over what we guess."""
        key = path[-1]
        slot = dict(written) if isinstance(written, dict) else {}
        self.notes(slot, derived.get(key, {}), path)
        guessed: Schema = derived.get(GUESS + key, {})
        return guessed | slot

    def _keyword(self, old: Any, value: Any, path: Path) -> Any:
        key = path[-1]
        if key == "required" and isinstance(old, list) and sorted(map(str, old)) == sorted(value):
            return old
        if not _holds_schemas(key, value):
            return as_text(value)
        if key in MAPS_OF_SCHEMAS:
            old = old if isinstance(old, dict) else {}
            names = dict.fromkeys([*(name for name in old if name in value), *value])
            return {name: self.schema(old.get(name), value[name], (*path, name)) for name in names}
        if isinstance(value, dict):
            return self.schema(old, value, path)
        olds = old if isinstance(old, list) and len(old) == len(value) else [{}] * len(value)
        return [
            self.schema(before, each, (*path, index))
            for index, (before, each) in enumerate(zip(olds, value, strict=True))
        ]

    def _outdated(self, written: Schema, derived: Schema) -> set[str]:
        """The author's keywords that belong to a shape which the code no longer has."""
        if not derived.keys() - _NOTES:
            return set()
        stated = {key.removeprefix(GUESS) for key in derived}
        outdated = {*_SHAPE, "x-telo-ref", "x-telo-context"}
        if "properties" not in derived and written.get("type", ()) == derived.get("type"):
            outdated -= {"$defs", "anyOf"}  # They refine a type that has not changed.
        outdated |= {"not"} if "type" in derived and written.get("type") is None else set()
        for name, own in _OF_TYPE.items():
            if name not in derived.get("type", ()):
                outdated |= own
        if "properties" in derived:
            is_schema = isinstance(written.get("additionalProperties"), dict)
            outdated |= {"required"} | (
                {"additionalProperties", "propertyNames"} if is_schema else set()
            )
        elif "additionalProperties" in derived.keys() - written.keys() and "required" in written:
            outdated |= {"properties", "required"}  # A class has become a `dict[str, ...]`.
        if any(map(is_slot, nodes_of(derived))):
            outdated |= {"x-telo-eval"}
        return outdated - stated
