"""The keys of a configuration that no field takes, and that would otherwise be ignored."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from telo_abi.values import forms
from telo_abi.values.errors import INPUT_INVALID, FrameError
from telo_abi.values.hint_errors import Place, pointer_to
from telo_abi.values.input_scoring import Scorer, inside, may_take
from telo_abi.values.maps import Map
from telo_abi.values.records import library_of


class _Unknown(NamedTuple):
    place: Place
    key: object
    record: forms.Record
    # The other key under which the same field was given.
    repeats: str | None = None


def refuse_unknown_keys(readers: Iterable[forms.Form], value: Any) -> None:
    """Raises FrameError for the first key that none of these forms takes."""
    found = [
        {pointer_to((each.place, each.key)): each for each in _unknown(form, value, None, Scorer())}
        for form in readers
    ]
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
    fields = [field for each in found for field, _ in each.record.fields if field.parameter]
    keys = {field.key.lower(): field.key for field in fields}
    nearest = [keys[each] for each in get_close_matches(key.lower(), keys, 1, 0)]
    return f"there is no field {key!r}" + "".join(f"; the nearest is {it!r}" for it in nearest)


def _unknown(form: forms.Form, value: Any, place: Place, scorer: Scorer) -> Iterator[_Unknown]:
    if type(value) not in (dict, list, Map) or not may_take(form, type(value)):
        return
    if isinstance(form, forms.Model) and form.library == "pydantic":
        yield from _confirmed(list(_unknown(form.inner, value, place, scorer)), form, value)
    elif isinstance(form, forms.Wrapper):
        yield from _unknown(form.inner, value, place, scorer)
    elif isinstance(form, forms.Union):
        best = min(form.members, key=lambda member: scorer.cost(member, value))
        yield from _unknown(best, value, place, scorer)
    # An expression in a record's place has an error of its own.
    elif type(value) is list or "$teloCompiled" not in value:
        if isinstance(form, forms.Record):
            yield from _own(form, value, place)
        for step, part, each in inside(form, value):
            yield from () if part is None else _unknown(part, each, (place, step), scorer)


def _own(record: forms.Record, value: Any, place: Place) -> Iterator[_Unknown]:
    taken = set(record.tag[:1] if record.tag else ())
    repeats: dict[object, str] = {}
    for field, _ in record.fields:
        given = [key for key in field.keys if key in value and field.parameter]
        taken.update(given[:1])
        repeats.update((key, given[0]) for key in given[1:])
    for key in value:
        if key not in taken and (key in repeats or not record.wants_other_keys):
            yield _Unknown(place, key, record, repeats.get(key))


def _confirmed(found: list[_Unknown], model: forms.Model, value: Any) -> list[_Unknown]:
    """An author's validator may take keys that are no fields, which only pydantic can tell."""
    if not found:
        return found
    from telo_abi.values.loaders import loader
    from telo_abi.values.pydantic_models.loading import ignored_keys

    ignored = ignored_keys(model.hint, loader, value)
    kept = [
        each for each in found if each.key in ignored or each.repeats or _is_foreign(each.record)
    ]
    return kept or (found if ignored else [])


def _is_foreign(record: forms.Record) -> bool:
    """pydantic leaves these classes to us."""
    return hasattr(record.kind, "__attrs_attrs__") or library_of(record.kind) == "msgspec"
