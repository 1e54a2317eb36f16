"""Conversion by type hints. A mismatch is `ERR_INPUT_INVALID`, with its pointer.

A hint is read into a form (`reading`, `forms`), from which a loader (`loaders`) or a dumper
(`dumpers`) is made once.
"""

import typing
from collections.abc import Callable, Iterable
from typing import Any

from telo_abi.values import forms
from telo_abi.values.dumpers import dumper
from telo_abi.values.fit import Judge
from telo_abi.values.leaves import keep
from telo_abi.values.loaders import loader
from telo_abi.values.reading import read
from telo_abi.values.records import camel
from telo_abi.values.refusals import pointer_to

__all__ = ["Convert", "camel", "converter", "converter_of", "result_converter", "unknown_keys"]

Convert = Callable[[Any], Any]


def converter(hint: Any) -> Convert | None:
    """None if there is nothing to convert. Raises TypeError for a hint that no value can meet."""
    return converter_of(read(hint))


def converter_of(form: forms.Form) -> Convert | None:
    """The same, for a hint that has been read."""
    load = loader(form)
    return None if load is keep else typing.cast(Convert, load)


def result_converter(hint: Any) -> Convert | None:
    """What to apply to a value of this hint before it is encoded, if anything."""
    return dumper(read(hint))


def unknown_keys(readers: Iterable[forms.Form], value: Any) -> list[str]:
    """A sentence for each key in a configuration that none of these forms takes."""
    lost = [
        {
            pointer_to((place, key)): (key, record)
            for place, key, record in Judge().lost_keys(form, value)
        }
        for form in readers
    ]
    sentences = []
    for pointer in dict.fromkeys(pointer for each in lost for pointer in each):
        # A form that loses a key's parent does not take the key, and one sentence covers both.
        if all(any(f"{pointer}/".startswith(f"{other}/") for other in each) for each in lost):
            places = [each[pointer] for each in lost if pointer in each]
            nearest = _nearest(str(places[0][0]), [record for _, record in places])
            advice = "" if nearest is None else f"; the nearest field is {nearest!r}"
            sentences.append(f"no field of the configuration takes {pointer}{advice}")
    return sentences


def _nearest(key: str, records: list[forms.Record]) -> str | None:
    from difflib import get_close_matches

    keys = {
        field.key.lower(): field.key
        for record in records
        for field, _ in record.fields
        if field.parameter
    }
    return next((keys[each] for each in get_close_matches(key.lower(), keys, 1, 0)), None)
