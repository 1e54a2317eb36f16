"""From a hint to its form."""

import collections
import collections.abc as abc
import enum
import sys
import types
import typing
from typing import Any

from telo_abi.values import forms
from telo_abi.values.annotations import (
    Missing,
    Namespace,
    annotated,
    is_alias,
    substitute,
    variables_of,
)
from telo_abi.values.forms import Field, Form, Library
from telo_abi.values.maps import Map
from telo_abi.values.records import (
    fields_of,
    is_typed_dict,
    library_of,
    protocol_fields,
    pydantic_config,
)
from telo_abi.values.registry import registration_for
from telo_abi.values.scalars import Secret, UInt
from telo_abi.values.times import Duration, Timestamp
from telo_abi.values.urls import Url

_SCALARS = (types.NoneType, bool, int, float, str, bytes, bytearray, UInt, Timestamp, Duration, Url)
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_COLLECTIONS: dict[Any, type] = {
    **dict.fromkeys(_LISTS, list),
    **{kind: kind for kind in (set, frozenset, tuple, collections.deque)},
    abc.Set: frozenset,
    abc.MutableSet: set,
}
_MAPS: dict[Any, type] = {
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict),
    **{kind: kind for kind in (Map, collections.OrderedDict, collections.Counter)},
}
_HOLDERS = (abc.Iterable, abc.AsyncIterable, abc.Awaitable)


def read(hint: Any, names: Namespace | None = None) -> Form:
    """It never fails: what cannot be understood becomes `forms.Unknown`."""
    return _Reader().read(hint, names or Namespace({}))


class _Reader:
    def __init__(self) -> None:
        # A class or an alias that contains itself finds its own form here.
        self._begun: list[tuple[Any, Form]] = []

    def read(self, hint: Any, names: Namespace) -> Form:
        try:
            if isinstance(hint, str | typing.ForwardRef):
                text = hint if isinstance(hint, str) else hint.__forward_arg__
                return self._text(text, names.home_of(hint))
            if isinstance(hint, typing.TypeVar) or hint is typing.Self:
                return names.variables.get(hint) or self._find(hint) or self._variable(hint, names)
            return self._evaluated(types.NoneType if hint is None else hint, names)
        except RecursionError:
            raise
        except Exception as error:
            return forms.Unresolved(hint, f"{hint!r} cannot be read: {error}")

    def _find(self, identity: Any) -> Form | None:
        return next((form for each, form in self._begun if each == identity), None)

    def _variable(self, hint: Any, names: Namespace) -> Form:
        """One that was given no value takes anything, and shows what its bound does."""
        form = forms.Anything(Any)
        if isinstance(hint, typing.TypeVar) and (hint.__bound__ or hint.__constraints__):
            self._begun.append((hint, form))
            home = names if hint.__module__ == "typing" else Namespace.of(hint)
            self._outline(
                form, self.read(hint.__bound__ or typing.Union[*hint.__constraints__], home)
            )
        return form

    def _outline(self, form: Form, outline: Form) -> None:
        if form not in forms.reachable(outline, _holds_nothing):
            form.outline = outline

    def _text(self, text: str, names: Namespace) -> Form:
        hint = names.evaluate(text)
        origin = typing.get_origin(hint)
        is_name = all(part.isidentifier() for part in text.split("."))
        if not is_name or origin is None or _is_open(hint, names):
            return self.read(hint, names)
        # An alias made by assignment, which can contain itself only through its name.
        if (found := self._find((text, id(hint)))) is not None:
            return found
        return self._alias((text, id(hint)), hint, text.rpartition(".")[2], hint, names)

    def _alias(self, identity: Any, hint: Any, name: str, value: Any, names: Namespace) -> Form:
        alias = forms.Alias(hint, name)
        self._begun.append((identity, alias))
        inner = self.read(value, names)
        circular = alias in forms.reachable(inner, _holds_nothing)
        alias.inner = forms.Unknown(hint, f"{name} is defined as itself") if circular else inner
        return alias

    def _evaluated(self, hint: Any, names: Namespace) -> Form:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        hint = substitute(hint, {each: form.hint for each, form in names.variables.items()})
        if origin is Any or origin is object:
            return forms.Anything(hint)
        if isinstance(origin, Missing):
            return forms.Unresolved(hint, origin.why)
        if origin is typing.Annotated:
            return self._annotated(self.read(arguments[0], names), arguments[1:])
        if getattr(origin, "_name", None) in _QUALIFIERS:
            return self.read(arguments[0] if arguments else Any, names)
        if getattr(origin, "_name", None) == "LiteralString":
            return forms.Scalar(str)
        if type(hint).__name__ == "InitVar" or getattr(hint, "__name__", None) == "InitVar":
            return self.read(
                getattr(hint, "type", Any) if not isinstance(hint, type) else Any, names
            )
        if isinstance(hint, typing.NewType):
            return self.read(hint.__supertype__, Namespace.of(hint))
        if origin is typing.Literal:
            return forms.Choice(hint, [(getattr(each, "value", each), each) for each in arguments])
        if origin in (typing.Union, types.UnionType):
            return _union(hint, [self.read(each, names) for each in arguments])
        if origin in _SCALARS:
            return forms.Scalar(origin)
        if origin is tuple and any(map(_is_unpacked, arguments)):
            return forms.Unknown(hint, f"{hint!r} unpacks a tuple; use a list or a dataclass")
        if origin is tuple and hint not in (tuple, typing.Tuple) and ... not in arguments:  # noqa: UP006
            return forms.Positions(hint, [self.read(each, names) for each in arguments])
        if origin in _COLLECTIONS:
            item = self.read(arguments[0] if arguments else Any, names)
            return forms.Items(hint, _COLLECTIONS[origin], item)
        if origin is collections.Counter:
            arguments = (*(arguments or [Any]), int)
        if origin in _MAPS:
            key, value = (self.read(each, names) for each in arguments or (Any, Any))
            return forms.Entries(hint, _MAPS[origin], key, value)
        if origin is Secret:
            return forms.Sensitive(hint, self.read(arguments[0] if arguments else Any, names))
        return self._find(hint) or self._named(hint, origin, arguments, names)

    def _named(self, hint: Any, origin: Any, arguments: tuple[Any, ...], names: Namespace) -> Form:
        def variables() -> dict[Any, Form]:
            return variables_of(origin, (self.read(each, names) for each in arguments))

        if is_alias(origin):
            inside = Namespace.of(origin, variables())
            inside.near = {**inside.near, origin.__name__: origin}
            return self._alias(hint, hint, origin.__name__, origin.__value__, inside)
        unknown = forms.Unknown(
            hint,
            f"no Telo value converts to {getattr(origin, '__name__', origin)};"
            " use a dataclass, or say how with telo.register_type",
        )
        if not isinstance(origin, type):
            return unknown
        registration = registration_for(origin)
        if registration is not None and registration.for_hint is not None:
            return forms.Registered(hint, registration.for_hint(hint))
        if registration is not None and registration.kind is origin:
            return forms.Registered(hint, registration)
        if arguments and hasattr(origin, "_load_items"):
            return forms.Streamed(hint, origin, self.read(arguments[0], names))
        if hasattr(origin, "_from_telo"):
            return forms.Hooked(hint, origin)
        if issubclass(origin, enum.Enum):
            return forms.Choice(hint, [(member.value, member) for member in origin])
        # `BaseModel` itself limits nothing.
        if library_of(origin) == "pydantic" and not hasattr(origin, "__pydantic_fields__"):
            return unknown
        if (fields := fields_of(origin)) is not None:
            return self._record(hint, origin, fields, variables)
        if hasattr(origin, "__get_pydantic_core_schema__") and "pydantic" in sys.modules:
            return forms.Model(hint, unknown, "pydantic")
        self._begun.append((hint, unknown))
        if fields := protocol_fields(origin):
            unknown.outline = self._record(hint, origin, fields, variables)
        elif issubclass(origin, _HOLDERS) and not (registration or hasattr(origin, "__mapper__")):
            self._outline(unknown, self._holder(origin, arguments, names, variables()))
        return unknown

    def _holder(
        self, kind: type, arguments: tuple[Any, ...], names: Namespace, variables: dict[Any, Form]
    ) -> Form:
        """Any other mapping, iterable or awaitable, as the plain one that holds the same."""
        for base in vars(kind).get("__orig_bases__", () if arguments else kind.__bases__):
            origin = typing.get_origin(base) or base
            if isinstance(origin, type) and issubclass(origin, _HOLDERS):
                return self.read(base, Namespace.of(kind, variables))
        parts = [self.read(each, names) for each in arguments]
        if parts and issubclass(kind, abc.Awaitable):
            return parts[-1]
        if len(parts) == 2 and issubclass(kind, abc.Mapping):
            return forms.Entries(kind, dict, parts[0], parts[1])
        if len(parts) == 1 or (parts and issubclass(kind, abc.Generator | abc.AsyncGenerator)):
            return forms.Items(kind, list, parts[0])
        return forms.Unknown(kind, "it does not say what it holds")

    def _record(
        self,
        hint: Any,
        kind: Any,
        fields: list[Field],
        variables: abc.Callable[[], dict[Any, Form]],
    ) -> Form:
        record = forms.Record(hint, kind)
        library = library_of(kind)
        form = record if library is None else forms.Model(hint, record, library)
        self._begun.append((hint, form))
        by_base = self._inherited(kind, variables())
        for field in fields:
            owner = _declarer(kind, field.name) if is_typed_dict(kind) else field.owner
            names = Namespace.of(owner, {**by_base.get(owner, {}), typing.Self: form})
            if is_typed_dict(kind):
                field = field._replace(required=_is_required(field, names))
            record.fields.append((field, self.read(field.hint, names)))
        record.wants_other_keys = _allows_other_keys(kind)
        if isinstance(form, forms.Model):
            _finish_outline(form, record)
        return form

    def _inherited(self, kind: Any, variables: dict[Any, Form]) -> dict[type, dict[Any, Form]]:
        """The type variables of a class, and of each of its bases."""
        found = {kind: variables}
        names = Namespace.of(kind, variables)
        for base in vars(kind).get("__orig_bases__", kind.__bases__):
            origin = typing.get_origin(base) or base
            if isinstance(origin, type) and origin is not typing.Generic:
                given = (self.read(each, names) for each in typing.get_args(base))
                found = self._inherited(origin, variables_of(origin, given)) | found
        return found

    def _annotated(self, inner: Form, notes: tuple[Any, ...]) -> Form:
        hint = annotated(inner.hint, notes)
        noted = forms.Noted(hint, inner, notes)
        library = next(filter(None, map(_library_of_note, notes)), None)
        return noted if library is None else forms.Model(hint, noted, library)


def _is_unpacked(hint: Any) -> bool:
    return bool(getattr(hint, "__unpacked__", False)) or typing.get_origin(hint) is typing.Unpack


def _is_open(hint: Any, names: Namespace) -> bool:
    return any(each in names.variables for each in getattr(hint, "__parameters__", ()))


def _holds_nothing(form: Form) -> bool:
    return isinstance(form, forms.Wrapper | forms.Union) or form.outline is not None


def _library_of_note(note: Any) -> Library | None:
    package = type(note).__module__.partition(".")[0]
    if package == "pydantic" or hasattr(type(note), "__get_pydantic_core_schema__"):
        return "pydantic"
    return "msgspec" if package == "msgspec" else None


def _union(hint: Any, read_members: list[Form]) -> Form:
    members = [
        member
        for each in read_members
        for member in (each.members if isinstance(each, forms.Union) else [each])
    ]
    union = forms.Union(hint, members)
    present = [each for each in members if each.hint is not types.NoneType]
    if len(present) > 1 and all(
        isinstance(each, forms.Model) and each.library == "pydantic" for each in present
    ):
        resolved: Any = typing.Union[*(each.hint for each in members)]
        return forms.Model(resolved, union, "pydantic")
    return union


def _declarer(kind: Any, name: str) -> Any:
    """A TypedDict copies its bases' annotations, and is not their subclass."""
    for base in vars(kind).get("__orig_bases__", ()):
        origin = typing.get_origin(base) or base
        if name in (
            *getattr(origin, "__required_keys__", ()),
            *getattr(origin, "__optional_keys__", ()),
        ):
            return _declarer(origin, name)
    return kind


def _is_required(field: Field, names: Namespace) -> bool:
    """With postponed annotations, `__required_keys__` cannot see the two markers."""
    hint = field.hint
    if isinstance(hint, typing.ForwardRef):
        hint = names.home_of(hint).evaluate(hint.__forward_arg__)
    while True:
        origin = typing.get_origin(hint)
        name = getattr(origin, "_name", None)
        if name in ("Required", "NotRequired"):
            return bool(name == "Required")
        if name != "ReadOnly" and origin is not typing.Annotated:
            return field.required
        hint = typing.get_args(hint)[0]


def _finish_outline(model: forms.Model, record: forms.Record) -> None:
    kind = record.kind
    if model.library == "msgspec":
        config = kind.__struct_config__
        if config.tag_field is not None:
            record.tag = (config.tag_field, forms.Choice(Any, [(config.tag, config.tag)]))
    elif getattr(kind, "__pydantic_root_model__", False):
        model.inner = record.fields[0][1]


def _allows_other_keys(kind: Any) -> bool:
    """As pydantic's configuration or a TypedDict's `extra_items` says."""
    extra_items = getattr(kind, "__extra_items__", typing.Never)
    is_open = extra_items not in (typing.Never, None) and "NoExtraItems" not in repr(extra_items)
    return is_open or pydantic_config(kind).get("extra") == "allow"
