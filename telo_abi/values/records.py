"""Classes with declared fields, seen alike.

No library is imported here: if a class comes from one, it has been imported already.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Optional

from telo_abi.values.annotations import annotated, own_annotations, return_annotation
from telo_abi.values.forms import Field, Form, Library, Record, reachable


def camel(name: str) -> str:
    """`max_rows` is `maxRows`, and `from_` is `from`."""
    stem = name.lstrip("_")
    first, *rest = stem.split("_")
    return name[: len(name) - len(stem)] + first + "".join(w[:1].upper() + w[1:] for w in rest)


def clashing_names(names: Iterable[str]) -> set[str]:
    """Those that keep their spelling, since `line_1` and `line1` would become one key."""
    keys = {name: camel(name) for name in names}
    counts = Counter(keys.values())
    return {name for name, key in keys.items() if counts[key] > 1}


def is_typed_dict(kind: type) -> bool:
    return issubclass(kind, dict) and hasattr(kind, "__required_keys__")


def holds_typed_dict(form: Form) -> bool:
    """Other than inside another class."""
    found = reachable(form, lambda each: not isinstance(each, Record))
    return any(isinstance(each, Record) and is_typed_dict(each.kind) for each in found)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_array_like(kind: type) -> bool:
    """Whether pydantic or msgspec writes it as a list."""
    config = getattr(kind, "__struct_config__", None)
    return is_named_tuple(kind) or (config is not None and config.array_like)


def library_of(kind: type) -> Library | None:
    """The library that converts this class."""
    if hasattr(kind, "__struct_fields__"):
        return "msgspec"
    # A plain dataclass may inherit these from one of pydantic's.
    return "pydantic" if "__pydantic_validator__" in vars(kind) else None


def fields_of(kind: Any) -> list[Field] | None:
    """None if the class declares no fields."""
    fields = _declared_fields(kind)
    clashing = clashing_names(it.name for it in fields or () if it.key == camel(it.name))
    return fields and [it._replace(key=it.name) if it.name in clashing else it for it in fields]


def _declared_fields(kind: Any) -> list[Field] | None:
    if library_of(kind) == "pydantic":
        return _pydantic_fields(kind)
    if library_of(kind) == "msgspec":
        return _struct_fields(kind)
    if hasattr(kind, "__dataclass_fields__"):
        return _dataclass_fields(kind)
    if hasattr(kind, "__attrs_attrs__"):
        return _attrs_fields(kind)
    if is_typed_dict(kind):
        return [
            Field(name, camel(name), hint, kind, name in kind.__required_keys__, None, name)
            for name, hint in own_annotations(kind).items()
        ]
    if is_named_tuple(kind):
        defaults = getattr(kind, "_field_defaults", {})
        return [
            _field(kind, name, Constant(defaults[name]) if name in defaults else None)
            for name in kind._fields
        ]
    return None


def protocol_fields(kind: Any) -> list[Field]:
    """The public attributes and properties, if the class is a `Protocol`."""
    found = {}
    for base in reversed(kind.__mro__) if getattr(kind, "_is_protocol", False) else ():
        getters = {name: it.fget for name, it in vars(base).items() if isinstance(it, property)}
        hints = {name: return_annotation(getter) for name, getter in getters.items()}
        for name, hint in (own_annotations(base) | hints).items():
            if not name.startswith("_") and "ClassVar" not in str(hint):
                found[name] = Field(name, camel(name), hint, base, True)
    return list(found.values())


class Constant:
    """A default that is a value, and not a factory."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _field(kind: type, name: str, default: Callable[[], Any] | None) -> Field:
    owner = next((base for base in kind.__mro__ if name in own_annotations(base)), kind)
    hint = own_annotations(owner).get(name, Any)
    return Field(name, camel(name), hint, owner, default is None, default, name)


def _dataclass_fields(kind: Any) -> list[Field]:
    import inspect
    from dataclasses import MISSING, fields

    stored = {each.name for each in fields(kind)}
    mapped = getattr(getattr(kind, "__mapper__", None), "attrs", {})
    # Of what SQLAlchemy maps, only a column has `deferred`.
    unsent = {name for name in stored if name in mapped and getattr(mapped[name], "deferred", True)}
    # The rest are each an InitVar, which the constructor takes, or a ClassVar, which it does not.
    taken = inspect.signature(kind.__init__).parameters
    found = []
    for name, each in kind.__dataclass_fields__.items():
        if name in stored or name in taken:
            default = None if each.default is MISSING else Constant(each.default)
            default = default if each.default_factory is MISSING else each.default_factory
            field = _field(kind, name, default)
            sent = name in stored and name not in unsent
            found.append(field._replace(parameter=name if each.init else None, sent=sent))
    return found


def _attrs_fields(kind: Any) -> list[Field]:
    attr = sys.modules["attr"]
    found = []
    for each in kind.__attrs_attrs__:
        default: Callable[[], Any] | None = Constant(each.default)
        if isinstance(each.default, attr.Factory):
            default = None if each.default.takes_self else each.default.factory
        required = each.default is attr.NOTHING
        field = _field(kind, each.name, None if required else default)
        field = field._replace(
            key=camel(each.alias) if each.alias == each.name.lstrip("_") else each.alias,
            hint=field.hint if each.type is None else each.type,
            required=required,
            parameter=each.alias if each.init else None,
        )
        if each.converter is not None and each.init:
            # What arrives is the converter's argument, and what leaves is the attribute.
            found.append(field._replace(parameter=None))
            field = field._replace(hint=_converter_hint(kind, each, field.hint), sent=False)
        found.append(field)
    return found


def _converter_hint(kind: Any, attribute: Any, held: Any) -> Any:
    """attrs gives a constructor's parameter the hint of its converter's."""
    stated = getattr(kind.__init__, "__annotations__", {}).get(attribute.alias)
    if stated is not None:
        return stated
    # These pass on the value's items, or the value itself, so those still need converting.
    if attribute.converter in (list, tuple, set, frozenset, dict):
        return held
    name = getattr(attribute.converter, "__name__", None)
    return Optional[held] if name in ("optional_converter", "default_if_none_converter") else Any  # noqa: UP045


def _struct_default(msgspec: Any, default: Any) -> Callable[[], Any] | None:
    if default is msgspec.NODEFAULT:
        return None
    is_factory = (type(default).__module__, type(default).__name__) == ("msgspec._core", "Factory")
    return default.factory if is_factory else Constant(default)


def _struct_fields(kind: Any) -> list[Field]:
    """`parameter` is the name that msgspec reads it by."""
    msgspec = sys.modules["msgspec"]
    names = kind.__struct_fields__
    defaults = [msgspec.NODEFAULT] * (len(names) - len(kind.__struct_defaults__))
    return [
        _field(kind, name, _struct_default(msgspec, default))._replace(
            key=camel(name) if encoded == name else encoded,
            required=default is msgspec.NODEFAULT,
            parameter=encoded,
        )
        for name, encoded, default in zip(
            names,
            kind.__struct_encode_fields__,
            [*defaults, *kind.__struct_defaults__],
            strict=True,
        )
    ]


def pydantic_config(kind: type) -> Any:
    return getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})


def _pydantic_fields(kind: Any) -> list[Field]:
    config = pydantic_config(kind)
    by_name = config.get("validate_by_name") or config.get("populate_by_name")
    found = []
    for name, info in kind.__pydantic_fields__.items():
        stated = info.validation_alias or info.alias or camel(name)
        paths = [getattr(each, "path", [each]) for each in getattr(stated, "choices", [stated])]
        key, *others = [path[0] for path in paths]
        hint = annotated(info.annotation, [info])
        parameter = name if by_name or not (info.validation_alias or info.alias) else key
        required = info.is_required()
        sent = not info.exclude
        found.append(Field(name, key, hint, kind, required, None, parameter, sent, tuple(others)))
    return found


@functools.lru_cache(maxsize=1024)
def shows_less(subclass: Any, kind: Any) -> frozenset[str]:
    """The fields of a pydantic class that a subclass excludes, or writes in a way of its own."""
    if library_of(kind) != "pydantic" or pydantic_config(kind).get("polymorphic_serialization"):
        return frozenset()
    names = kind.__pydantic_fields__
    return frozenset(name for name in names if _writing(subclass, name) != _writing(kind, name))


def _writing(kind: Any, name: str) -> list[Any]:
    info, decorators = kind.__pydantic_fields__[name], kind.__pydantic_decorators__
    methods = [
        getattr(each.func, "__func__", each.func)
        for each in decorators.field_serializers.values()
        if name in each.info.fields or "*" in each.info.fields
    ]
    notes = [each for each in info.metadata if type(each).__name__.endswith("Serializer")]
    return [info.exclude, info.exclude_if, *methods, *notes]
