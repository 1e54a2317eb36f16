"""What the code says, laid over what a document says, as plain data.

The shape of a schema always follows the code. Any other keyword may be the author's, so one that
the code no longer gives is removed only if its line has the mark that we left on it.
"""

from typing import Any, NamedTuple

from telo_abi.tools.manifest.keywords import (
    GUESS,
    LISTS_OF_SCHEMAS,
    MAPS_OF_SCHEMAS,
    ONE_SCHEMA,
    Schema,
    is_slot,
)

Path = tuple[Any, ...]

_SHAPE = {"type", "anyOf", "$ref", "$defs"}
_OF_TYPE = {
    "object": {"properties", "required", "additionalProperties", "propertyNames"},
    "array": {"items", "additionalItems"},
}
# These need no mark: they go when the shape changes.
_UNMARKED = _SHAPE | {"properties", "items", "required", "x-telo-ref", "x-telo-context", "not"}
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
        """Where a hint says nothing, as `Any` and `dict` do, what was written stays."""
        merged = dict(written) if isinstance(written, dict) else {}
        for key in self._outdated(merged, derived):
            merged.pop(key, None)
        if (*path, "propertyNames", "not", "enum") in self._marked:
            # Names that we refused, which are refused again below if they still should be.
            names = merged.get("propertyNames", {})
            merged["propertyNames"] = {key: names[key] for key in names if key != "not"}
            if not merged["propertyNames"] and "propertyNames" not in derived:
                del merged["propertyNames"]
        noted = {}
        for key, value in derived.items():
            old, inside = merged.get(key), (*path, key)
            if key.startswith(GUESS):
                merged.setdefault(key.removeprefix(GUESS), as_text(value))
            elif key in MAPS_OF_SCHEMAS:
                old = old if isinstance(old, dict) else {}
                names = [*(name for name in old if name in value), *value]
                merged[key] = {
                    name: self.schema(old.get(name), value[name], (*inside, name))
                    for name in dict.fromkeys(names)
                }
            elif key in LISTS_OF_SCHEMAS and isinstance(value, list):
                olds = (
                    old if isinstance(old, list) and len(old) == len(value) else [{}] * len(value)
                )
                merged[key] = [
                    self.schema(before, each, (*inside, index))
                    for index, (before, each) in enumerate(zip(olds, value, strict=True))
                ]
            elif key in ONE_SCHEMA and isinstance(value, dict):
                merged[key] = self.schema(old, value, inside)
            elif (
                key == "required"
                and isinstance(old, list)
                and sorted(map(str, old)) == sorted(value)
            ):
                continue
            elif key == "x-telo-ref":
                guessed = derived.get(GUESS + key, {})
                merged[key] = guessed | (old if isinstance(old, dict) else {}) | value
            elif key in _UNMARKED:
                merged[key] = as_text(value)
            else:
                merged[key] = noted[key] = value
        self.notes(merged, noted, path)
        return merged

    def _outdated(self, written: Schema, derived: Schema) -> set[str]:
        """The keywords that belong to a shape which the code no longer has."""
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
        if is_slot(derived):
            outdated |= {"x-telo-eval"}
        return outdated - stated
