"""The standard library's types. But for times, they cross as their usual text."""

import functools
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from telo_abi.values.hint_errors import fail, mismatch
from telo_abi.values.registrations import STANDARD, Registration
from telo_abi.values.scalars import UInt
from telo_abi.values.time_text import read_instant, to_duration
from telo_abi.values.times import Duration, Timestamp

_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?"


def registrations(package: str) -> list[Registration]:
    if package == "uuid":
        from uuid import UUID

        return [_as_text(UUID, "a UUID", {"format": "uuid"})]
    if package == "pathlib":
        from pathlib import PurePath

        return [_as_text(PurePath, "a path", {})]
    if package == "ipaddress":
        return _addresses()
    return [_decimal()] if package == "decimal" else _times()


def text_of(value: Any) -> Any:
    """The text of one of these types. Any other value is left as it is."""
    dump = _text_dumper(value.__class__)
    return value if dump is None else dump(value)


@functools.lru_cache(maxsize=1024)
def _text_dumper(kind: type) -> Callable[[Any], Any] | None:
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__} & STANDARD
    found = [each for package in packages for each in registrations(package) if each.needs_hint]
    return next((each.dump for each in found if issubclass(kind, each.kind)), None)


def _as_text(
    kind: type,
    expected: str,
    schema: dict[str, Any],
    parse: Callable[[Any, str], Any] = lambda kind, text: kind(text),
    dump: Callable[[Any], Any] = str,
) -> Registration:
    def for_hint(hint: Any) -> Registration:
        def load(value: Any) -> Any:
            if type(value) is not str:
                mismatch(expected, value)
            try:
                return parse(hint, value)
            except ValueError:
                fail(f"expected {expected}")

        return Registration(kind, load, dump, {"type": "string", **schema}, True, for_hint)

    return for_hint(kind)


def _addresses() -> list[Registration]:
    import ipaddress

    return [
        _as_text(
            getattr(ipaddress, f"IPv{version}{what}"),
            f"an IPv{version} {what.lower()}",
            {"format": f"ipv{version}"} if what == "Address" else {},
        )
        for version in (4, 6)
        for what in ("Address", "Network", "Interface")
    ]


def decimal_text(value: Any) -> str:
    """Without an exponent, unless that would take more digits than any double has."""
    return format(value, "f") if abs(value.adjusted()) < 400 else str(value)


def _decimal() -> Registration:
    from decimal import Decimal

    def load(value: Any) -> Decimal:
        if type(value) not in (str, int, UInt, float):
            mismatch("a decimal number", value)
        # A double's shortest text is the number that was written.
        text = str(value).removesuffix(".0") if type(value) is float else str(value)
        if re.fullmatch(_DECIMAL, text) is None:
            fail("expected a decimal number, such as 10.25")
        return Decimal(text)

    schema = {"type": ["string", "number"], "pattern": f"^{_DECIMAL}$"}
    return Registration(Decimal, load, decimal_text, schema, needs_hint=True)


def _to_datetime(value: Any) -> datetime:
    return value.to_datetime() if type(value) is Timestamp else read_instant(value)[0]


def _from_text(kind: Any, text: str) -> Any:
    return kind.fromisoformat(text)


def _date_text(value: date) -> Any:
    return value if isinstance(value, datetime) else value.isoformat()


def _times() -> list[Registration]:
    return [
        Registration(datetime, _to_datetime, Timestamp.from_datetime),
        Registration(
            timedelta, lambda value: to_duration(value).to_timedelta(), Duration.from_timedelta
        ),
        _as_text(date, "a date, such as 2026-01-15", {"format": "date"}, _from_text, _date_text),
        _as_text(time, "a time of day, such as 07:30:00", {}, _from_text, time.isoformat),
    ]
