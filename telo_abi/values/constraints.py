"""The constraints of the `annotated-types` package, on a hint that no library converts."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from telo_abi.values.hint_errors import Load, Place, fail


class Constraint(NamedTuple):
    """`name` is that of the note's attribute, which holds `bound`."""

    name: str
    bound: Any


def _is_multiple(value: Any, bound: Any) -> bool:
    """As doubles, 19.99 is not exactly a multiple of 0.01."""
    if isinstance(value, float) and isinstance(bound, float):
        return abs(math.remainder(value, bound)) <= 4 * math.ulp(value)
    return bool(value % bound == 0)


_TESTS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "gt": (operator.gt, "more than {}"),
    "ge": (operator.ge, "at least {}"),
    "lt": (operator.lt, "less than {}"),
    "le": (operator.le, "at most {}"),
    "multiple_of": (_is_multiple, "a multiple of {}"),
    "min_length": (lambda value, bound: len(value) >= bound, "a length of at least {}"),
    "max_length": (lambda value, bound: len(value) <= bound, "a length of at most {}"),
    "func": (lambda value, test: test(value), "a value that passes its predicate"),
}


def constraints_in(notes: Iterable[Any]) -> Iterator[Constraint]:
    for note in notes:
        if getattr(note, "__is_annotated_types_grouped_metadata__", False):
            yield from constraints_in(note)
        elif type(note).__module__ == "annotated_types":
            yield from (
                Constraint(name, getattr(note, name)) for name in _TESTS if hasattr(note, name)
            )


def constrained(first: Load, constraints: list[Constraint]) -> Load:
    def load(value: Any, place: Place = None) -> Any:
        value = first(value, place)
        for name, bound in constraints if value is not None else ():
            holds, expected = _TESTS[name]
            try:
                held = holds(value, bound)
            except (TypeError, ValueError):
                held = False
            if not held:
                fail("expected " + expected.format(bound), place)
        return value

    return load
