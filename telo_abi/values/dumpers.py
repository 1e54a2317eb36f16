"""What a hint does to a value on its way out.

It gives text for a standard type and a list for a set. Where it names a class with fields, the
value shows those fields and no others, whatever its own class.
"""

import functools
import keyword
import operator
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_origin

from telo_abi.values import forms
from telo_abi.values.constructing import define
from telo_abi.values.forms import Dump, Form, has_fields, holds_fields
from telo_abi.values.hint_errors import NAMES
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import keep
from telo_abi.values.maps import Map
from telo_abi.values.placeholders import COLLECTIONS, Refused, Renamed, Sealed, in_order
from telo_abi.values.records import camel, fields_of, is_array_like, is_typed_dict, library_of
from telo_abi.values.registry import on_change, opened

if TYPE_CHECKING:
    from telo_abi.values.conforming import Conformer

# These hide no fields.
_SCALARS = NAMES.keys() - {list, dict, Map}
_STAND_INS = (Refused, Renamed, Sealed)
_ABSENT = object()


def dumper(form: Form) -> Dump | None:
    """None if lowering each value by its class gives the same."""
    compiler = _Compiler()
    dump = compiler.compile(form)
    return None if dump is keep else compiler.guarded(dump)


def instance_dumper(form: Form) -> Dump:
    """For an instance of the very class that the form describes. A struct stays a struct."""
    compiler = _Compiler()
    return compiler.guarded(compiler.instance(form))


@functools.lru_cache(maxsize=1024)
def hint_dumper(hint: Any) -> Dump | None:
    """For a hint that is met only with a value, perhaps on every call."""
    return dumper(read(hint))


on_change.append(hint_dumper.cache_clear)


def _conformer(library: forms.Library) -> "Conformer":
    from telo_abi.values.conforming import Conformer

    return Conformer(library, functools.cache(lambda part: dumper(part) or keep))


def _conforming(form: Form) -> Dump:
    """For what a model's computed field or serializer returns."""
    return _conformer("pydantic").compile(form)


def _adds(form: Form) -> bool:
    match form:
        case forms.Registered():
            return form.registration.needs_hint
        case forms.Streamed():
            return True
        case forms.Items():
            return form.kind in (set, frozenset, deque)
        case forms.Model():
            return _has_own_serializer(form)
    return has_fields(form)


def _has_own_serializer(form: forms.Model) -> bool:
    """Only the hint knows how: it has pydantic's annotations, or is a type that is no model."""
    is_union = isinstance(form.inner, forms.Union)
    return form.library == "pydantic" and not is_union and not _is_model(form)


def _is_model(form: forms.Model) -> bool:
    """Whether the hint names a pydantic class, and has no notes."""
    kind = get_origin(form.hint) or form.hint
    return isinstance(kind, type) and library_of(kind) == "pydantic"


class _Compiler(forms.Compiler[Dump]):
    def guarded(self, dump: Dump) -> Dump:
        def dump_recursive(value: Any) -> Any:
            try:
                return dump(value)
            except RecursionError:
                return Refused("this value contains itself, or nests too deeply to convert")

        return dump_recursive if self.is_recursive else dump

    def instance(self, form: Form) -> Dump:
        if isinstance(form, forms.Record):
            return _attribute_reader(self._fields(form))
        assert isinstance(form, forms.Model)
        conformer = _conformer(form.library)
        conform = conformer.inside(form)
        self.is_recursive |= conformer.is_recursive
        if form.library == "msgspec":
            return conform
        from telo_abi.values.pydantic_models.dumping import model_dumper

        dump = model_dumper(form.hint, _conforming)
        return dump if conform is keep else lambda value: dump(conform(value))

    def _fields(self, record: forms.Record) -> list[tuple[forms.Field, Dump]]:
        return [(field, self.compile(form)) for field, form in record.fields if field.sent]

    def make(self, form: Form) -> Dump:
        if not any(map(_adds, forms.reachable(form, lambda it: type(it) is not forms.Sensitive))):
            return keep
        if form.outline is not None:
            return self.compile(form.outline)
        if has_fields(form) and hasattr(kind := getattr(form, "kind", form.hint), "__mapper__"):
            return _entity(kind)
        match form:
            case forms.Unresolved():
                return _unresolved(form)
            case forms.Registered(registration=how):
                return lambda value: how.dump(value) if isinstance(value, how.kind) else value
            case forms.Model() if _has_own_serializer(form):
                return self.instance(form)
            case forms.Model() if _is_model(form):
                return self._model(form)
            case forms.Model(inner=forms.Record() as record):
                return self._record(form, record)
            case forms.Wrapper():
                return self.compile(form.inner)
            case forms.Record():
                return self._record(form, form)
            case forms.Streamed():
                item = dumper(form.item)
                return lambda value: form.kind._dump_items(item, form.item_hint, value)
            case forms.Union():
                from telo_abi.values.result_scoring import by_member

                return by_member(form, self.compile)
            case forms.Items():
                return _items(self.compile(form.item), holds_fields(form))
            case forms.Positions():
                return _positions(list(map(self.compile, form.items)), holds_fields(form))
            case forms.Entries():
                key, item = self.compile(form.key), self.compile(form.value)
                return _entries(key, item, holds_fields(form))
        return keep

    def _model(self, form: forms.Model) -> Dump:
        from telo_abi.values.pydantic_models.validating import result_validator

        kind = get_origin(form.hint) or form.hint
        generic = getattr(kind, "__pydantic_generic_metadata__", {})
        base = generic.get("origin") or kind
        narrow = functools.cache(lambda: instance_dumper(form))
        validate = functools.cache(lambda: result_validator(form.hint))

        def dump(value: Any) -> Any:
            if type(value) is form.hint or type(value) in _SCALARS or isinstance(value, _STAND_INS):
                return value
            if isinstance(value, base):
                # `Page[Item]` says more than a bare `Page` does.
                own = getattr(value, "__pydantic_generic_metadata__", {}).get("origin")
                return value if generic.get("parameters") and own is base else narrow()(value)
            made = validate()(opened(value))
            return made if isinstance(made, Refused) else narrow()(made)

        return dump

    def _record(self, form: Form, record: forms.Record) -> Dump:
        kind, by_members = record.kind, _member_reader(record, self._fields(record))
        if is_typed_dict(kind):
            return by_members
        is_struct = library_of(kind) == "msgspec"
        # The codec lowers these as it meets them, so it needs no recursion and finds any cycle.
        is_left = form.hint is kind and (is_struct or _contains_itself(record))
        own = keep if is_left else self.instance(form)
        return lambda value: own(value) if type(value) is kind else by_members(value)


def _entity(kind: Any) -> Dump:
    """For a class that SQLAlchemy maps."""
    from telo_abi.values.libraries.sql_rows import dump_entity

    @functools.cache
    def by_members() -> Dump:
        names = [each.key for each in kind.__mapper__.column_attrs if not each.deferred]
        fields = [(forms.Field(name, camel(name), Any, kind, False), keep) for name in names]
        return _member_reader(forms.Record(kind, kind), list(fields))

    return lambda value: (
        dump_entity(value, kind) if isinstance(value, kind) else by_members()(value)
    )


def _unresolved(form: forms.Unresolved) -> Dump:
    """Lets through only what has no fields to hide, or is of the local class that it names."""

    def dump(value: Any) -> Any:
        if type(value) in _SCALARS or isinstance(value, Refused):
            return value
        if (kind := form.stands_for(value)) is not None:
            return (hint_dumper(kind) or keep)(value)
        if (plain := opened(value)) is not value:
            return dump(plain)
        if _has_keys(value):
            return Refused(f"its hint cannot say which fields to send, since {form.why}")
        return as_list(value)

    as_list = _items(dump, False)
    return dump


def _has_keys(value: Any) -> bool:
    kind = type(value)
    return isinstance(value, Mapping) or bool(fields_of(kind)) or hasattr(kind, "__mapper__")


def _contains_itself(record: forms.Record) -> bool:
    return any(record in forms.reachable(part) for part in record.parts())


def _is_stream(value: Any) -> bool:
    return hasattr(type(value), "_dump_items")


def _misshapen(value: Any, expected: str, again: Dump) -> Any:
    """For a value of another shape than its hint, which could not say what it may show."""
    if type(value) in _SCALARS:
        return value
    if (plain := opened(value)) is not value:
        return again(plain)
    if isinstance(value, COLLECTIONS) or _has_keys(value) or _is_stream(value):
        return Refused(f"its hint says {expected}, and it is a {type(value).__name__}")
    return value


def _items(item: Dump, is_limited: bool) -> Dump:
    def dump(value: Any) -> Any:
        if isinstance(value, COLLECTIONS):
            return list(map(item, in_order(value) if isinstance(value, set | frozenset) else value))
        if _is_stream(value):
            return value._dump_items(None if item is keep else item, Any, value)
        return _misshapen(value, "a list", dump) if is_limited else value

    return dump


def _positions(items: list[Dump], is_limited: bool) -> Dump:
    def dump(value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) <= len(items):
            return list(map(operator.call, items, value))
        return _misshapen(value, f"{len(items)} items", dump) if is_limited else value

    return dump


def _entries(key: Dump, item: Dump, is_limited: bool) -> Dump:
    def dump(value: Any) -> Any:
        if isinstance(value, Map):
            return Map((name, item(each)) for name, each in value.items())
        if isinstance(value, Mapping):
            return {key(name): item(each) for name, each in value.items()}
        return _misshapen(value, "a map", dump) if is_limited else value

    return dump


def _member_reader(record: forms.Record, fields: list[tuple[forms.Field, Dump]]) -> Dump:
    """Takes a record's fields from a map's keys, or from the attributes of any object."""
    by_key = {name: (field.key, dump) for field, dump in fields for name in (field.key, field.name)}
    required = [field.key for field, _ in fields if field.required]
    tag = {record.tag[0]: record.tag[1].options[0][0]} if record.tag else {}
    is_struct, name = library_of(record.kind) == "msgspec", record.kind.__name__
    as_list = _positions([*(keep for _ in tag), *(dump for _, dump in fields)], True)

    def dump(value: Any) -> Any:
        if type(value) is dict:
            given = value
        elif type(value) in _SCALARS or isinstance(value, _STAND_INS):
            return value
        elif type(value) in (list, tuple) and is_array_like(record.kind):
            return as_list(value)
        elif not _is_subclass(value, record) and (plain := opened(value)) is not value:
            return dump(plain)
        elif isinstance(value, Mapping) and not _is_subclass(value, record):
            given = dict(value)
        else:
            held = ((field.name, getattr(value, field.name, _ABSENT)) for field, _ in fields)
            given = {key: each for key, each in held if each is not _ABSENT}
            if not given or (isinstance(value, COLLECTIONS) and not hasattr(value, "_fields")):
                return _misshapen(value, f"a {name}", dump)
        shown, is_cut = dict(tag), given is not value
        for key, each in given.items():
            if key in by_key:
                key, member = by_key[key]
                shown[key] = member(each)
            elif record.wants_other_keys:
                shown[key] = each
            else:
                is_cut |= key not in tag
        # It is then something else, such as an error, and would be lost without a word.
        if is_cut and (missing := [key for key in required if key not in shown]):
            return Refused(f"it does not fit its hint, {name}: {missing[0]!r} is missing")
        if is_cut and not shown:
            return Refused(f"it has none of the fields of its hint, {name}")
        return _as_struct(shown, record) if is_struct else shown

    return dump


def _is_subclass(value: Any, record: forms.Record) -> bool:
    return record.kind in type(value).__mro__


def _as_struct(shown: dict[str, Any], record: forms.Record) -> Any:
    from msgspec import UNSET

    if is_array_like(record.kind):
        keys = [*(record.tag[:1] if record.tag else ()), *(field.key for field, _ in record.fields)]
        defaults = {field.key: field.default for field, _ in record.fields}
        return [shown[key] if key in shown else (defaults[key] or type(None))() for key in keys]
    return {key: each for key, each in shown.items() if each is not UNSET}


def _attribute_reader(fields: list[tuple[forms.Field, Dump]]) -> Dump:
    """Written out as source, since a result may hold thousands of records."""
    names: dict[str, Any] = {f"dump{index}": dump for index, (_, dump) in enumerate(fields)}
    members = []
    for index, (field, dump) in enumerate(fields):
        name = field.name
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        member = f"record.{name}" if is_plain else f"getattr(record, {name!r})"
        members.append(f"{field.key!r}: {member if dump is keep else f'dump{index}({member})'}")
    made: Dump = define("dump a record", "record", ["return {" + ", ".join(members) + "}"], names)
    return made
