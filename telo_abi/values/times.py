"""Instants and durations, to the nanosecond.

`datetime` is imported where it is used, since it costs a process a third of a megabyte.
"""

import functools
import operator
import re
import time
from typing import TYPE_CHECKING, Any, ClassVar, Self

from telo_abi.values.scalars import Hintable

if TYPE_CHECKING:
    import datetime

_SECOND = 10**9
_FRACTION = r"(?:\.([0-9]{0,8}[1-9]))?"


@functools.cache
def _epoch() -> "datetime.datetime":
    import datetime

    return datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def _fraction_text(nanos: int) -> str:
    return f".{nanos:09d}".rstrip("0") if nanos else ""


def _fraction_nanos(digits: str | None) -> int:
    return int((digits or "").ljust(9, "0"))


@functools.total_ordering
class _Nanoseconds(Hintable):
    __slots__ = ("_total",)
    _RANGE: ClassVar[tuple[int, int, str]]

    def __init__(self, seconds: int = 0, nanos: int = 0) -> None:
        self._total = operator.index(seconds) * _SECOND + operator.index(nanos)
        least, most, explanation = self._RANGE
        if not least <= self._total <= most:
            raise ValueError(explanation)

    @property
    def total_nanos(self) -> int:
        """The whole of it, in nanoseconds."""
        return self._total

    def _to_frame(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._total == other._total

    def __lt__(self, other: Self) -> bool:
        return self._total < other._total if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._total)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"


class Duration(_Nanoseconds):
    """`Duration(seconds, nanos)`. Both parts have the sign of the whole."""

    __slots__ = ()
    _LONGEST = 315_576_000_001 * _SECOND - 1
    _RANGE = (-_LONGEST, _LONGEST, "a duration is at most 315,576,000,000 seconds either way")

    @classmethod
    def from_timedelta(cls, delta: "datetime.timedelta") -> Self:
        """The same length of time, with the nanoseconds of a `pandas.Timedelta`."""
        micros = (delta.days * 86_400 + delta.seconds) * 10**6 + delta.microseconds
        return cls(0, micros * 1000 + getattr(delta, "nanoseconds", 0))

    @classmethod
    def _from_frame(cls, text: str) -> Self:
        parts = re.fullmatch(f"(-?)(0|[1-9][0-9]{{0,11}}){_FRACTION}s", text)
        if parts is None or text == "-0s":
            raise ValueError("expected seconds with no trailing zero, such as 1.5s")
        total = int(parts[2]) * _SECOND + _fraction_nanos(parts[3])
        return cls(0, -total if parts[1] else total)

    @property
    def seconds(self) -> int:
        """Its whole seconds, towards zero."""
        return -(-self._total // _SECOND) if self._total < 0 else self._total // _SECOND

    @property
    def nanos(self) -> int:
        """The nanoseconds beyond `seconds`, with the same sign."""
        return self._total - self.seconds * _SECOND

    def to_timedelta(self) -> "datetime.timedelta":
        """Cut to microseconds, towards zero."""
        import datetime

        return datetime.timedelta(seconds=self.seconds, microseconds=int(self.nanos / 1000))

    def __add__(self, other: "Duration") -> "Duration":
        if not isinstance(other, Duration):
            return NotImplemented
        return Duration(0, self._total + other._total)

    def __neg__(self) -> "Duration":
        return Duration(0, -self._total)

    def __sub__(self, other: "Duration") -> "Duration":
        return self + -other

    def __str__(self) -> str:
        sign = "-" if self._total < 0 else ""
        return f"{sign}{abs(self.seconds)}{_fraction_text(abs(self.nanos))}s"


class Timestamp(_Nanoseconds):
    """`Timestamp(seconds, nanos)` since 1970, in UTC. `nanos` counts forwards from `seconds`."""

    __slots__ = ()
    _RANGE = (
        -62_135_596_800 * _SECOND,
        253_402_300_800 * _SECOND - 1,
        "a timestamp is in the years 0001 to 9999",
    )

    @classmethod
    def now(cls) -> Self:
        """This instant, by the system's clock."""
        return cls(0, time.time_ns())

    @classmethod
    def from_datetime(cls, moment: "datetime.datetime") -> Self:
        """The same instant, with the nanoseconds of a `pandas.Timestamp`."""
        if moment.utcoffset() is None:
            raise ValueError("a naive datetime names no instant; give it a tzinfo, such as UTC")
        epoch = _epoch()
        micros = type(epoch).__sub__(moment, epoch) // epoch.resolution
        return cls(0, micros * 1000 + getattr(moment, "nanosecond", 0))

    @classmethod
    def _from_frame(cls, text: str) -> Self:
        parts = re.fullmatch(rf"(\d{{4}})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d){_FRACTION}Z", text)
        if parts is None or not text.isascii():
            raise ValueError("expected UTC with no trailing zero, such as 2026-01-15T07:30:00.5Z")
        year, month, day, hour, minute, second = map(int, parts.groups()[:6])
        since = _epoch().replace(year, month, day, hour, minute, second) - _epoch()
        return cls(since.days * 86_400 + since.seconds, _fraction_nanos(parts[7]))

    @property
    def seconds(self) -> int:
        """Whole seconds since 1970, rounded down."""
        return self._total // _SECOND

    @property
    def nanos(self) -> int:
        """The nanoseconds after `seconds`."""
        return self._total % _SECOND

    def to_datetime(self) -> "datetime.datetime":
        """Cut to microseconds, in UTC."""
        epoch = _epoch()
        return epoch + epoch.resolution * (self._total // 1000)

    def __add__(self, other: Duration) -> "Timestamp":
        if not isinstance(other, Duration):
            return NotImplemented
        return Timestamp(0, self._total + other._total)

    def __sub__(self, other: "Timestamp | Duration") -> Any:
        if isinstance(other, Timestamp):
            return Duration(0, self._total - other._total)
        return self + -other

    def __str__(self) -> str:
        return f"{self.to_datetime().isoformat()[:19]}{_fraction_text(self.nanos)}Z"
