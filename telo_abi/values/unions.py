"""Which member of a union takes a value: the one that its tag names, or that loses the least."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

from telo_abi.values import forms
from telo_abi.values.errors import FrameError
from telo_abi.values.forms import Form, bare
from telo_abi.values.hint_errors import NAMES, Load, Place, fail, pointer_to
from telo_abi.values.input_scoring import WRONG_TAG, Scorer, may_take, tags_of
from telo_abi.values.leaves import is_option


class _Attempts(Scorer):
    """What the unions inside one value have come to, so that none is settled twice."""

    def __init__(self) -> None:
        super().__init__()
        self.outcomes: dict[tuple[int, object], tuple[Any, FrameError | None, Any]] = {}


_ATTEMPTS: ContextVar[_Attempts | None] = ContextVar("attempts", default=None)


def _flattened(form: Form) -> list[Form]:
    inner = form
    while isinstance(inner, forms.Alias):
        inner = inner.inner
    if not isinstance(inner, forms.Union):
        return [inner]
    return [each for member in inner.members for each in _flattened(member)]


def union_loader(form: forms.Union, loader_of: Callable[[Form], Load]) -> Load:
    members = {member: loader_of(member) for member in _flattened(form)}
    plain = {member.hint for member in members if isinstance(member, forms.Scalar)}
    # A value that is already one of the plain types stays as it is, but 2.0 may be meant as 2.
    plain -= {float} if int in plain else set()
    present = {member: load for member, load in members.items() if member.hint is not type(None)}
    by_type = {}
    for kind in NAMES:
        takers = {member: load for member, load in present.items() if may_take(member, kind)}
        by_type[kind] = _choosing(takers or present)
    otherwise = _choosing(present)

    def load(value: Any, place: Place = None) -> Any:
        kind = type(value)
        return value if kind in plain else by_type.get(kind, otherwise)(value, place)

    return load


def _choosing(members: dict[Form, Load]) -> Load:
    if len(members) == 1:
        return next(iter(members.values()))
    tagged: list[tuple[str, dict[Any, Load]] | None] = []
    shapes = [bare(member) for member in members]

    def load(value: Any, place: Place) -> Any:
        if type(value) is dict:
            # A record that contains this union had no fields yet when the loader was made.
            if not tagged:
                tagged.append(_by_tag(members))
            if tagged[0] is not None and (key := tagged[0][0]) in value:
                for option, member in tagged[0][1].items():
                    if is_option(option, value[key]):
                        return member(value, place)
                fail("expected one of " + ", ".join(map(repr, tagged[0][1])), (place, key))
            # Any of them would take it, but msgspec does not guess between structs with tags.
            if tagged[0] is not None and all(getattr(shape, "tag", None) for shape in shapes):
                fail(f"the field {tagged[0][0]!r} is missing", place)
        attempts = _ATTEMPTS.get()
        if type(value) is not dict and type(value) is not list:
            return _first_to_take(members, value, place, Scorer())
        if attempts is None:
            outer = _ATTEMPTS.set(attempts := _Attempts())
            try:
                return _first_to_take(members, value, place, attempts)
            finally:
                _ATTEMPTS.reset(outer)
        if (outcome := attempts.outcomes.get((id(value), load))) is None:
            try:
                outcome = (_first_to_take(members, value, place, attempts), None, value)
            except FrameError as refusal:
                outcome = (None, refusal, value)
            attempts.outcomes[id(value), load] = outcome
        if outcome[1] is not None:
            raise outcome[1].with_traceback(None)
        return outcome[0]

    return load


def _by_tag(members: dict[Form, Load]) -> tuple[str, dict[Any, Load]] | None:
    """A key that every member has, and whose value names just one of them."""
    shapes = [bare(member) for member in members]
    tags = [tags_of(shape) if isinstance(shape, forms.Record) else {} for shape in shapes]
    for key in tags[0]:
        if all(key in each for each in tags):
            pairs = [
                (option, load)
                for each, load in zip(tags, members.values(), strict=True)
                for option, _ in each[key].options
            ]
            if len(dict(pairs)) == len(pairs):
                return key, dict(pairs)
    return None


def _first_to_take(members: dict[Form, Load], value: Any, place: Place, scorer: Scorer) -> Any:
    costs = {member: scorer.cost(member, value) for member in members}
    ranked = sorted(members, key=costs.__getitem__)
    refusals = []
    for member in ranked:
        if costs[member] >= WRONG_TAG > costs[ranked[0]]:
            break
        try:
            return members[member](value, place)
        except FrameError as refusal:
            if costs[member] == costs[ranked[0]]:
                refusals.append(refusal)
    _refuse(refusals, place)


def _refuse(refusals: list[FrameError], place: Place) -> NoReturn:
    """Of the members that fit best, the one that got furthest is the one that was meant."""
    deepest = max(refusals, key=lambda refusal: len(refusal.path))
    if len(refusals) == 1 or deepest.path != pointer_to(place):
        raise deepest
    fail("; or ".join(dict.fromkeys(refusal.reason for refusal in refusals)), place)
