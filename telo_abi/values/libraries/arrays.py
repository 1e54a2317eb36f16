"""numpy's arrays and scalars. They cross as numbers and nested lists."""

import typing
from typing import Any

import numpy

from telo_abi.values._codec import pack
from telo_abi.values.hint_errors import Place, fail, mismatch
from telo_abi.values.leaves import SCALARS
from telo_abi.values.placeholders import Numbers, Refused
from telo_abi.values.plain_json import LARGEST_EXACT
from telo_abi.values.registrations import Registration
from telo_abi.values.scalars import UInt
from telo_abi.values.times import Duration

_ELEMENTS: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "U": str}
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_NARROW = {"b": "bool", "i": "int32", "u": "int32", "f": "float32"}
_WIDE = {"i": "int64", "u": "int64", "f": "float64"}
_PACKED = {"f64": "float64", "i64": "int64", "i32": "int32"}
_SECONDS = (60, 3600, 86_400, 604_800)
_ATTOSECONDS = {
    **{unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
    **{unit: seconds * 10**18 for unit, seconds in zip("mhDW", _SECONDS, strict=True)},
}
_ABSTRACT: dict[Any, str] = {
    numpy.floating: "float64",
    numpy.number: "float64",
    numpy.integer: "int64",
    numpy.signedinteger: "int64",
    numpy.unsignedinteger: "uint64",
}


def registrations() -> list[Registration]:
    return [_array(numpy.ndarray), Registration(numpy.generic, None, _dump, for_hint=_scalar)]


def _dtype(hint: Any) -> "numpy.dtype[Any] | None":
    """None if the hint leaves it open."""
    kind = typing.get_origin(hint) or hint
    if not isinstance(kind, type) or not issubclass(kind, numpy.generic) or kind is numpy.generic:
        return None
    return numpy.dtype(_ABSTRACT.get(kind, kind))


def _element_schema(dtype: "numpy.dtype[Any]") -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _JSON_TYPES[_ELEMENTS[dtype.kind]]}
    if dtype.kind in "iu" and dtype.itemsize < 8:
        schema |= {"minimum": int(numpy.iinfo(dtype).min), "maximum": int(numpy.iinfo(dtype).max)}
    return schema


def _scalar(hint: Any) -> Registration:
    dtype = _dtype(hint)
    if dtype is None or dtype.kind not in _ELEMENTS:
        return Registration(numpy.generic, None, _dump)

    def load(value: Any) -> Any:
        return _make(SCALARS[_ELEMENTS[dtype.kind]](value, None), dtype)[()]

    return Registration(numpy.generic, load, _dump, _element_schema(dtype))


def _array(hint: Any) -> Registration:
    shape, element = (*typing.get_args(hint), Any, Any)[:2]
    dtype = _dtype((*typing.get_args(element), Any)[0])
    if dtype is not None and dtype.kind not in _ELEMENTS:
        return Registration(numpy.ndarray, None, _dump)
    sizes = typing.get_args(shape)
    dimensions = len(sizes) if sizes and ... not in sizes else None

    def load(value: Any) -> Any:
        if type(value) is not list:
            mismatch("a list", value)
        array = _from_packed(value, dtype)
        if array is None:
            chosen = dtype if dtype is not None else _infer(value)
            array = _make(_checked(value, _ELEMENTS[chosen.kind], None), chosen)
        if dimensions not in (None, array.ndim):
            if array.size:
                fail(f"expected {dimensions} dimensions, not {array.ndim}")
            return array.reshape((*array.shape, *[0] * len(sizes))[:dimensions])
        return array

    schema = {} if dtype is None else _element_schema(dtype)
    if dimensions is None and schema:
        schema["type"] = [schema["type"], "array"]
    for _ in range(dimensions or 1):
        schema = {"type": "array", "items": schema} if schema else {"type": "array"}
    return Registration(numpy.ndarray, load, _dump, schema, for_hint=_array)


def _from_packed(value: list[Any], dtype: "numpy.dtype[Any] | None") -> Any:
    """None unless all of the elements are floats, or all ints, as the dtype's are."""
    packed = pack(value)
    if packed is None:
        return None
    name, shape, data = packed
    array = numpy.frombuffer(data, _PACKED[name]).reshape(shape)
    # A whole number in JSON or YAML arrives as a double.
    is_for_integers = name == "f64" and dtype is not None and dtype.kind in "iu"
    if is_for_integers and (abs(array) < LARGEST_EXACT).all() and not (array % 1).any():
        array = array.astype("int64")
    dtype = numpy.dtype(_WIDE[array.dtype.kind]) if dtype is None else dtype
    return _make(array, dtype) if _ELEMENTS[dtype.kind] is _ELEMENTS[array.dtype.kind] else None


def _infer(value: list[Any]) -> "numpy.dtype[Any]":
    kinds = set(map(type, value))
    while kinds == {list}:
        value = [each for row in value for each in row]
        kinds = set(map(type, value))
    if kinds == {bool} or kinds == {str}:
        return numpy.dtype(kinds.pop())
    return numpy.dtype("int64" if kinds == {int} else "uint64" if kinds == {UInt} else "float64")


def _checked(value: list[Any], kind: type, place: Place) -> list[Any]:
    """numpy itself would take a string or a bool for a number, and cut a fraction off."""
    if set(map(type, value)) <= {kind}:
        return value
    load = SCALARS[kind]
    return [
        _checked(each, kind, (place, index)) if type(each) is list else load(each, (place, index))
        for index, each in enumerate(value)
    ]


def _fits(value: Any, limits: Any) -> bool:
    if type(value) is numpy.ndarray:
        return _fits([int(value.min()), int(value.max())], limits)
    if type(value) is not list:
        return bool(limits.min <= value <= limits.max)
    if list in set(map(type, value)):
        return all(_fits(each, limits) for each in value)
    return not value or (limits.min <= min(value) and max(value) <= limits.max)


def _make(value: Any, dtype: "numpy.dtype[Any]") -> Any:
    try:
        # numpy 1 would let it wrap around.
        if dtype.kind in "iu" and not _fits(value, numpy.iinfo(dtype)):
            raise OverflowError
        with numpy.errstate(over="raise"):
            return numpy.array(value, dtype)
    except ArithmeticError:
        fail(f"a number is out of the range of {dtype}")
    except ValueError:
        fail("expected lists of equal lengths, nested equally deep")


def _dump(value: Any) -> Any:
    dtype = value.dtype
    if dtype.kind in "mM":
        return [_dump(each) for each in value] if value.ndim else _time(value)
    if dtype.kind not in "biufUSOT":
        raise ValueError(f"numpy's {dtype} has no Telo value; convert it first")
    is_plain = isinstance(value, numpy.ndarray) and not hasattr(value, "mask")
    if dtype.kind == "u" and dtype.itemsize == 8 and value.size and value.max() >= 2**63:
        return _unsigned(value.tolist())
    if is_plain and value.ndim and dtype.kind in _NARROW:
        widths = _NARROW if dtype.itemsize <= (2 if dtype.kind == "u" else 4) else _WIDE
        return Numbers(numpy.require(value, widths[dtype.kind], ["C", "A", "E"]))
    # A masked element becomes None.
    return (value.astype("float64") if dtype.kind == "f" and dtype.itemsize > 8 else value).tolist()


def _unsigned(value: Any) -> Any:
    if type(value) is list:
        return [_unsigned(each) for each in value]
    return UInt(value) if value is not None and value >= 2**63 else value


def _time(value: Any) -> Any:
    if value.tolist() is None:
        return None
    unit, step = numpy.datetime_data(value.dtype)
    if value.dtype.kind == "M" and unit == "D":
        return str(value)
    if value.dtype.kind == "M":
        return Refused("a naive datetime64 names no instant; send datetimes with a tzinfo")
    if unit not in _ATTOSECONDS:
        return Refused("this timedelta64 has no fixed length; give it a unit such as seconds")
    nanos, rest = divmod(int(value.astype("int64")) * step * _ATTOSECONDS[unit], 10**9)
    try:
        return (
            Refused("a duration is a whole number of nanoseconds") if rest else Duration(0, nanos)
        )
    except ValueError as error:
        return Refused(str(error))
