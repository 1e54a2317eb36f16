"""The vocabulary in which the message table describes a body.

These are descriptions only: the codec compiles one into the `Shape` that validates.
"""

import re
from typing import NamedTuple, TypeAlias


class Value(NamedTuple):
    """Any typed-frame value. Inside it a Python `int` is a tagged int."""


class Flag(NamedTuple):
    """A boolean."""


class Whole(NamedTuple):
    """A whole bare number: an `int` in Python, and never tagged on the wire."""

    minimum: int | None = None
    maximum: int | None = None


class Text(NamedTuple):
    """A string, optionally in one of the codec's named forms.

    handle      not empty
    name        a letter or `_`, then letters, digits and `_` (ASCII)
    kind        two names joined by `.`
    operation   two runs of ASCII letters, each starting upper-case, joined by `.`
    pointer     an RFC 6901 pointer
    slot        a pointer that is not empty
    trace       32 lower-case hex digits
    purl        starts with `pkg:`
    uri         starts with a URI scheme and `:`
    version     starts with three runs of ASCII digits joined by `.`
    """

    form: str | None = None
    nullable: bool = False


def as_name(text: str) -> str:
    """In the `name` form, with `_` for whatever that does not allow."""
    return re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_]", "_", text)


class Choice(NamedTuple):
    """One of these strings."""

    options: tuple[str, ...]


class Items(NamedTuple):
    """A list."""

    item: "Description"
    at_least: int = 0


class Entries(NamedTuple):
    """A map whose members the protocol does not name."""

    value: "Description"


class Record(NamedTuple):
    """A closed object. With `exactly_one`, it holds one of its optional members and no more."""

    required: "dict[str, Description]"
    optional: "dict[str, Description]"
    exactly_one: bool = False


Description: TypeAlias = Value | Flag | Whole | Text | Choice | Items | Entries | Record


class Maybe(NamedTuple):
    """Marks a member of `record` as optional."""

    member: Description


def record(**members: Description | Maybe) -> Record:
    return Record(
        {name: each for name, each in members.items() if not isinstance(each, Maybe)},
        {name: each.member for name, each in members.items() if isinstance(each, Maybe)},
    )


def choice(words: str) -> Choice:
    return Choice(tuple(words.split()))
