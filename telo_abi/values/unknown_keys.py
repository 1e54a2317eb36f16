"""The keys of a configuration that no field takes, and that would otherwise be ignored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from telo_abi.values import forms
from telo_abi.values.errors import INPUT_INVALID, FrameError
from telo_abi.values.hint_errors import Place, pointer_to
from telo_abi.values.input_scoring import Scorer, inside, may_take
from telo_abi.values.leaves import copied
from telo_abi.values.loaders import loader
from telo_abi.values.maps import Map
from telo_abi.values.records import library_of
from telo_abi.values.scalars import Secret


class _Unknown(NamedTuple):
    place: Place
    key: object
    record: forms.Record | None
    # The other key under which the same field was given.
    repeats: str | None = None
    # Whether it is lost whatever a pydantic model around it says.
    is_certain: bool = False
    # The member of a union that has this field, and that was not the one to be built.
    passed_over: tuple[forms.Form, Any, Place] | None = None


def refuse_unknown_keys(readers: Sequence[forms.Form], value: Any, *, builds: bool = True) -> None:
    """Raises FrameError for the first key that none of these forms takes.

    Only building the value shows which member of a union takes it, or what a validator does with
    it. That runs the author's validators again, so it is not for every call.
    """
    if not readers and isinstance(value, dict) and value:
        key = next(iter(value))
        reason = f"nothing would read {key!r}, since the controller has no `config` parameter"
        raise FrameError(INPUT_INVALID, reason, pointer_to((None, key)))
    found = []
    for form in readers:
        unknown = _Search().unknown(form, value, _built(form, value) if builds else None, None)
        found.append({pointer_to((each.place, each.key)): each for each in unknown})
    for pointer in dict.fromkeys(pointer for each in found for pointer in each):
        # A form that does not take a key's parent does not take the key.
        if all(any(f"{pointer}/".startswith(f"{other}/") for other in each) for each in found):
            reason = _reason([each[pointer] for each in found if pointer in each])
            raise FrameError(INPUT_INVALID, reason, pointer)


def _reason(found: list[_Unknown]) -> str:
    from difflib import get_close_matches

    key = str(found[0].key)
    if found[0].repeats is not None:
        return f"{key!r} and {found[0].repeats!r} are the same field; give one"
    records = [each.record for each in found if each.record is not None]
    if found[0].passed_over is not None and records:
        member, value, place = found[0].passed_over
        loader(member)(copied(value), place)  # Why it was passed over is the better message.
        return f"this is read as a {records[0].kind.__name__}, which has no field {key!r}"
    fields = [field for each in records for field, _ in each.fields if field.parameter]
    keys = {field.key.lower(): field.key for field in fields}
    nearest = [keys[each] for each in get_close_matches(key.lower(), keys, 1, 0)]
    return f"there is no field {key!r}" + "".join(f"; the nearest is {it!r}" for it in nearest)


def _built(form: forms.Form, value: Any) -> Any:
    if any(map(_has_choices, forms.reachable(form))):
        with suppress(FrameError):  # Unless a key is the cause, that is reported later.
            return loader(form)(copied(value), None)
    return None


def _has_choices(form: forms.Form) -> bool:
    if isinstance(form, forms.Union):
        return sum(may_take(each, dict) or may_take(each, list) for each in form.members) > 1
    return isinstance(form, forms.Model) and form.library == "pydantic"


class _Search(Scorer):
    def __init__(self) -> None:
        super().__init__()
        self._models_entered = 0

    def unknown(self, form: forms.Form, value: Any, built: Any, place: Place) -> Iterator[_Unknown]:
        """`built` is what the value became, or None if that is not known."""
        if type(value) not in (dict, list, Map) or not may_take(form, type(value)):
            return
        # pydantic cannot be asked about one field's hint apart from its model.
        is_whole = not self._models_entered or isinstance(
            getattr(form, "inner", None), forms.Record
        )
        if isinstance(form, forms.Model) and form.library == "pydantic" and is_whole:
            self._models_entered += 1
            found = list(self.unknown(form.inner, value, built, place))
            self._models_entered -= 1
            if found or (built is not None and not self._models_entered):
                yield from _confirmed(found, form, value, place)
        elif isinstance(form, forms.Sensitive):
            built = built.reveal() if isinstance(built, Secret) else None
            for each in self.unknown(form.inner, value, built, place):
                yield each._replace(is_certain=True)
        elif isinstance(form, forms.Wrapper):
            yield from self.unknown(form.inner, value, built, place)
        elif isinstance(form, forms.Union):
            best, *_ = ranked = sorted(form.members, key=lambda member: self.cost(member, value))
            maker = next((each for each in ranked if _is_maker(each, built)), best)
            for each in self.unknown(maker, value, built, place):
                passed_over = each._replace(is_certain=True, passed_over=(best, value, place))
                yield each if maker is best else passed_over
        # An expression in a record's place has an error of its own.
        elif type(value) is list or "$teloCompiled" not in value:
            if isinstance(form, forms.Record):
                yield from _own(form, value, place)
            for step, part, each in inside(form, value):
                if part is not None:
                    yield from self.unknown(part, each, _part_of(built, form, step), (place, step))


def _is_maker(form: forms.Form, built: Any) -> bool:
    """Whether this form could have built that."""
    form = forms.bare(form)
    if isinstance(form, forms.Union):
        return any(_is_maker(each, built) for each in form.members)
    if isinstance(form, forms.Record):
        return type(built) is (dict if issubclass(form.kind, dict) else form.kind)
    if isinstance(form, forms.Items) and isinstance(built, list | tuple):
        return all(_is_maker(form.item, each) for each in built)
    if isinstance(form, forms.Entries) and isinstance(built, Mapping):
        return all(_is_maker(form.value, each) for each in built.values())
    return built is not None and not isinstance(form, forms.Items | forms.Entries)


def _part_of(built: Any, form: forms.Form, step: Any) -> Any:
    with suppress(LookupError, TypeError, AttributeError):
        if not isinstance(form, forms.Record):
            return built[step]
        name = {key: field.name for field, _ in form.fields for key in field.keys}[step]
        return built[name] if isinstance(built, dict) else getattr(built, name)
    return None


def _own(record: forms.Record, value: Any, place: Place) -> Iterator[_Unknown]:
    taken = set(record.tag[:1] if record.tag else ())
    repeats: dict[object, str] = {}
    for field, _ in record.fields:
        given = [key for key in field.keys if key in value and field.parameter]
        taken.update(given[:1])
        repeats.update((key, given[0]) for key in given[1:])
    # pydantic leaves these classes to us.
    is_foreign = hasattr(record.kind, "__attrs_attrs__") or library_of(record.kind) == "msgspec"
    for key in value:
        if key not in taken and (key in repeats or not record.wants_other_keys):
            yield _Unknown(place, key, record, repeats.get(key), is_foreign or key in repeats)


def _confirmed(
    found: list[_Unknown], model: forms.Model, value: Any, place: Place
) -> list[_Unknown]:
    """An author's validator may take keys that are no fields, or move keys to where none takes
    them, which only pydantic can tell."""
    from telo_abi.values.pydantic_models.loading import ignored_keys

    ignored = ignored_keys(model.hint, loader, value)
    if found:
        kept = [each for each in found if each.key in ignored or each.is_certain]
        return kept or (found if ignored else [])
    # One that a validator made up is not the user's mistake.
    return [_Unknown(place, key, None) for key in sorted(map(str, ignored)) if key in str(value)]
