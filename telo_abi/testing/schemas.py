"""JSON Schema for the development kernel, by the `jsonschema` library."""

import base64
import functools
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from telo_abi import codes
from telo_abi.runtime.errors import Body, Error
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values import Duration, Timestamp, Url
from telo_abi.values.errors import INPUT_INVALID, pointer_of

__tracebackhide__ = True

# Stands where a value is not data, as a stream or an expression is not. Every schema accepts it.
UNSEEN = "\0unseen"
UNRESOLVABLE = codes.ERR_CONTRACT_UNRESOLVABLE

_LONGEST_MESSAGE = 400
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "Telo.Bytes": lambda text: base64.b64decode(text + "=" * (-len(text) % 4), b"-_", True),
    "Telo.Timestamp": lambda text: Timestamp.from_datetime(datetime.fromisoformat(text)),
    "Telo.Duration": Duration._from_frame,
    "Telo.Url": Url.parse,
}
_VALUE_TYPES: dict[str, Any] = {
    "Telo.Bytes": bytes,
    "Telo.Timestamp": Timestamp,
    "Telo.Duration": Duration,
    "Telo.Url": Url,
}

# A keyword's check, as `jsonschema` calls it: the validator, the keyword's value, the instance and
# the schema.
Keyword = Callable[[Any, Any, Any, Body], Any]


@functools.lru_cache(256)
def _regex(pattern: str) -> Any:
    """JavaScript's, with the `u` flag, which is how the Node kernel's validator compiles one."""
    import regress

    try:
        return regress.Regex(pattern, "u")
    except regress.RegressError as error:
        message = f"the pattern {pattern!r} is not a JavaScript regular expression: {error}"
        raise Error(UNRESOLVABLE, message) from None


def _matches(pattern: str, text: object) -> bool:
    return isinstance(text, str) and _regex(pattern).find(text) is not None


def _issue(message: str) -> Any:
    from jsonschema import ValidationError

    return ValidationError(message)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Body) -> Iterator[Any]:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield _issue(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, stated: Body, instance: Any, schema: Body) -> Iterator[Any]:
    for pattern, member in stated.items():
        for key in instance if isinstance(instance, dict) else ():
            if _matches(pattern, key):
                yield from validator.descend(instance[key], member, path=key)


def _after_patterns(additional_properties: Keyword) -> Keyword:
    """The library would match the patterns again, as Python does."""

    def check(validator: Any, stated: Any, instance: Any, schema: Body) -> Any:
        if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
            matched = [key for key in instance if any(_matches(each, key) for each in patterns)]
            schema = {"properties": [*matched, *schema.get("properties", ())]}
        return additional_properties(validator, stated, instance, schema)

    return check


def type_name(schema: Body) -> Any:
    """The value type that a schema declares, such as `Telo.Bytes`, or None."""
    stated = schema.get("x-telo-type")
    return stated.get("name") if isinstance(stated, dict) else stated


def _value_type(validator: Any, stated: Any, instance: Any, schema: Body) -> Iterator[Any]:
    if not isinstance(instance, _VALUE_TYPES.get(str(name := type_name(schema)), object)):
        yield _issue(f"{instance!r} is not a {name}")


def _for_data(keyword: Keyword) -> Keyword:
    def check(validator: Any, stated: Any, instance: Any, schema: Body) -> Any:
        if not isinstance(instance, Stream) and not (type(instance) is str and instance == UNSEEN):
            return keyword(validator, stated, instance, schema)

    return check


@functools.cache
def _validator_class(draft: Any, strict: bool) -> Any:
    from jsonschema.validators import extend

    keywords = {
        **draft.VALIDATORS,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _after_patterns(draft.VALIDATORS["additionalProperties"]),
        **({"x-telo-type": _value_type} if strict else {}),
    }
    return extend(draft, {name: _for_data(each) for name, each in keywords.items()})  # type: ignore[no-untyped-call]


def issues_of(value: Any, schema: Any, named: Mapping[str, Any] | None = None) -> list[Body]:
    """Each way in which the value fails, with its `path` and `message`.

    A schema of telo.yaml comes with those `named` there, by URI. Its formats and value types count.
    """
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT7

    draft: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft7Validator)
    # With a registry of its own, a `$ref` is never fetched from the network.
    registry: Any = Registry().with_resources(
        (uri, DRAFT7.create_resource(each)) for uri, each in (named or {}).items()
    )
    formats = None
    if named is not None:
        formats = jsonschema.FormatChecker(())
        formats.checkers = {**jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers}
        del formats.checkers["regex"]
    try:
        # The formats of a schema's own schema would judge its patterns as Python does.
        draft.check_schema(schema, format_checker=None)
        if isinstance(schema, dict):
            # A reference back to a root that names its draft would lose our keywords.
            schema = {key: each for key, each in schema.items() if key != "$schema"}
        validator = _validator_class(draft, named is not None)
        errors = list(
            validator(schema, registry=registry, format_checker=formats).iter_errors(value)
        )
    except (jsonschema.SchemaError, Unresolvable) as error:
        raise Error(UNRESOLVABLE, str(error).partition("\n")[0]) from None
    if named is not None:
        # Within a union, the branch that came nearest says more than "none of them".
        errors = [jsonschema.exceptions.best_match([each]) for each in errors]
    return [{"path": pointer_of(each.absolute_path), "message": each.message} for each in errors]


def require_valid(
    value: Any,
    schema: Any,
    code: str = INPUT_INVALID,
    named: Mapping[str, Any] | None = None,
    prefix: str = "",
) -> None:
    """Raise the first issue, if there is a schema and an issue."""
    if schema is not None and (issues := issues_of(value, schema, named)):
        path, message = issues[0]["path"], issues[0]["message"].replace(repr(UNSEEN), "...")
        if len(message) > _LONGEST_MESSAGE:
            message = (
                f"{message[: _LONGEST_MESSAGE // 2]} [...] {message[-_LONGEST_MESSAGE // 2 :]}"
            )
        raise Error(code, prefix + (f"{message} (at {path})" if path else message), {"path": path})


def from_text(value: Any, schema: Body, path: tuple[object, ...]) -> Any:
    """Text at the slot of a value type is that type's plain encoding."""
    declared = type_name(schema)
    if isinstance(value, str) and isinstance(declared, str) and declared in _FROM_TEXT:
        try:
            return _FROM_TEXT[declared](value)
        except ValueError:
            pointer = pointer_of(path)
            message = f"the text at {pointer or 'the top'} is not a {declared}"
            raise Error(INPUT_INVALID, message, {"path": pointer}) from None
    return value


def as_integer(value: Any, schema: Body, path: tuple[object, ...]) -> Any:
    """A whole number at an `integer` slot is an int."""
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and schema.get("type") == "integer" else value


def with_defaults(value: Any, schema: Body, path: tuple[object, ...]) -> Any:
    """A map gains each absent member that has a default."""
    if not isinstance(value, dict):
        return value
    members = schema.get("properties", {}).items()
    absent = {key: each for key, each in members if key not in value and isinstance(each, dict)}
    return value | {key: each["default"] for key, each in absent.items() if "default" in each}


Change = Callable[[Any, Body, tuple[object, ...]], Any]


def changed(value: Any, root: Any, *changes: Change, named: Mapping[str, Any] = {}) -> Any:
    """A copy, with the changes made wherever one schema surely applies to a part of it."""

    def visit(value: Any, schema: Any, root: Any, path: tuple[object, ...], hops: int) -> Any:
        if not isinstance(schema, dict) or hops > 32:
            return value
        if isinstance(reference := schema.get("$ref"), str):
            uri, _, pointer = reference.partition("#")
            target = base = named.get(uri) if uri else root
            for step in pointer.split("/")[1:]:
                name = step.replace("~1", "/").replace("~0", "~")
                target = target.get(name) if isinstance(target, dict) else None
            value = visit(value, target, base, path, hops + 1)
        # Only an optional value has one branch that is sure to be meant.
        branches = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
        for each in (*schema.get("allOf", ()), *(branches if len(branches) == 1 else ())):
            value = visit(value, each, root, path, hops + 1)
        for change in changes:
            value = change(value, schema, path)
        if type(value) is dict:
            members = schema.get("properties", {})
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            return {
                key: visit(each, members.get(key, others), root, (*path, key), 0)
                for key, each in value.items()
            }
        if type(value) is list:
            items = schema.get("items")
            return [visit(each, items, root, (*path, i), 0) for i, each in enumerate(value)]
        return value

    return visit(value, root, root, (), 0)


def decoded(value: Any, schema: Any) -> Any:
    """A value from outside Telo, as its schema declares it (§7.3)."""
    return changed(value, schema, from_text, as_integer)
