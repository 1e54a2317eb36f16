"""Conversion by type hints. A mismatch is `ERR_INPUT_INVALID`, with its pointer.

A hint is read into a form (`hint_parser`, `forms`), from which a loader (`loaders`) or a dumper
(`dumpers`) is made once.
"""

import typing
from collections.abc import Callable
from typing import Any

from telo_abi.values import forms
from telo_abi.values.dumpers import dumper
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import keep
from telo_abi.values.loaders import loader
from telo_abi.values.records import camel

__all__ = ["Convert", "camel", "converter", "converter_of", "result_converter"]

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
