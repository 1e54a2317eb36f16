"""Times as a JSON body or a YAML file carries them: as text."""

import re
from typing import TYPE_CHECKING, Any

from telo_abi.values.hint_errors import fail, mismatch
from telo_abi.values.times import Duration, Timestamp

if TYPE_CHECKING:
    import datetime

_INSTANT = (
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.([0-9]+))?)?)"
    r"([Zz]|[+-][0-9]{2}:?[0-9]{2})"
)
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_ISO = (
    rf"P(?=[0-9T])(?:[0-9]{{1,20}}Y)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?=[0-9])(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
DURATION = rf"[+-]?(?:{_ISO}|(?:{_NUMBER}(?:h|ms|m|s|us|ns))+)"
_NANOS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
# A year of 365 days is what pydantic writes and reads.
_NANOS |= {unit: days * 24 * _NANOS["h"] for unit, days in (("d", 1), ("w", 7), ("y", 365))}


def read_instant(value: Any) -> tuple["datetime.datetime", int]:
    """RFC 3339 text as a datetime in its own offset, and the nanoseconds that this leaves out."""
    import datetime

    if type(value) is not str:
        mismatch("a timestamp", value)
    if (parts := re.fullmatch(_INSTANT, value)) is not None:
        try:
            moment = datetime.datetime.fromisoformat(value.upper())
            return moment, int((parts[2] or "").ljust(9, "0")[6:9])
        except ValueError:
            pass
    fail("expected a timestamp, or its text with an offset, such as 2026-01-15T07:30:00Z")


def to_timestamp(value: Any) -> Timestamp:
    if type(value) is Timestamp:
        return value
    moment, nanos = read_instant(value)
    return Timestamp.from_datetime(moment) + Duration(0, nanos)


def to_duration(value: Any) -> Duration:
    if type(value) is Duration:
        return value
    if type(value) is not str:
        mismatch("a duration", value)
    if re.fullmatch(DURATION, value) is None:
        fail("expected a duration, or its text, such as 90s, 1h30m or PT1H30M")
    total = 0
    for whole, fraction, unit in re.findall(
        r"([0-9]+)\.?([0-9]*)([mun]s|[a-z])", value.lower().replace("t", "")
    ):
        total += int(whole + fraction) * _NANOS[unit] // 10 ** len(fraction)
    return Duration(0, -total if value.startswith("-") else total)
