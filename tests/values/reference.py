"""The typed frame written the slow and obvious way, to compare the codec with."""

import base64
import json
import math
from decimal import Decimal

from telo_abi import Duration, Map, Timestamp, UInt, Url

_BY_TEXT = {
    Timestamp: "google.protobuf.Timestamp",
    Duration: "google.protobuf.Duration",
    Url: "Telo.Url",
    UInt: "uint",
    int: "int",
}


def _tagged(name, text):
    return f'{{"$telo":"{name}","value":{write(text)}}}'


def _number(value):
    _, digits, exponent = Decimal(repr(abs(value))).normalize().as_tuple()
    digits, sign = "".join(map(str, digits)), "-" * (value < 0)
    point = len(digits) + exponent
    if len(digits) <= point <= 21:
        return sign + digits.ljust(point, "0")
    if 0 < point <= 21:
        return f"{sign}{digits[:point]}.{digits[point:]}"
    if -6 < point <= 0:
        return f"{sign}0.{'0' * -point}{digits}"
    return f"{sign}{digits[0]}{'.' * (len(digits) > 1)}{digits[1:]}e{point - 1:+d}"


def _utf16(text):
    return text.encode("utf-16-be")


def write(value):
    if value is None or isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        if math.isfinite(value) and repr(value) != "-0.0":
            return _number(value)
        return _tagged("double", json.dumps(value).removesuffix(".0"))
    if isinstance(value, bytes):
        return _tagged("bytes", base64.urlsafe_b64encode(value).decode().rstrip("="))
    if isinstance(value, list):
        return f"[{','.join(map(write, value))}]"
    if not isinstance(value, dict | Map):
        text = value.reveal() if isinstance(value, Url) else str(value)
        return _tagged(_BY_TEXT[type(value)], text)
    if all(isinstance(key, str) and key != "$telo" for key in value):
        members = [f"{write(key)}:{write(value[key])}" for key in sorted(value, key=_utf16)]
        return "{" + ",".join(members) + "}"
    keys = sorted(value, key=lambda key: _utf16(write(key)))
    return f'{{"$telo":"map","value":{write([[key, value[key]] for key in keys])}}}'


def _untag(members):
    found = dict(members)
    if len(found) < len(members):
        raise ValueError("a repeated member")
    if "$telo" not in found:
        return found
    name, content = found["$telo"], found["value"]
    if name == "map":
        if not all(type(pair) is list and isinstance(pair[0], str | int) for pair in content):
            raise ValueError("not pairs")
        value = Map(content)
        if len(value) < len(content) or not write(value).startswith('{"$telo":"map"'):
            raise ValueError("not a tagged map")
    else:
        value = {
            "int": int,
            "uint": lambda text: UInt(int(text)),
            "double": float,
            "bytes": lambda text: base64.urlsafe_b64decode(text + "=="),
            **{_BY_TEXT[kind]: kind._from_frame for kind in (Timestamp, Duration, Url)},
        }[name](content)
        # Each scalar has one spelling.
        if write(value) != _tagged(name, content) or (name == "int" and value >> 63 not in (0, -1)):
            raise ValueError("not its spelling")
    if len(found) != 2:
        raise ValueError("another member")
    return value


def _finite(text):
    if not math.isfinite(value := float(text)):
        raise ValueError("not finite")
    return value


def canonical(frame):
    """The frame as a writer would spell it, or None if it is to be refused."""
    try:
        numbers = dict.fromkeys(["parse_int", "parse_float", "parse_constant"], _finite)
        return write(json.loads(frame.decode(), object_pairs_hook=_untag, **numbers)).encode()
    except (ValueError, LookupError, TypeError, OverflowError):
        return None
