"""What a type hint means, for code that receives or sends values in some way of its own."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from telo_abi import codes
from telo_abi.runtime.errors import Error, refusal_of
from telo_abi.runtime.streams.stream import lower_plain
from telo_abi.values.dumpers import dumper
from telo_abi.values.errors import FrameError
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import keep
from telo_abi.values.loaders import loader
from telo_abi.values.plain_json import as_received
from telo_abi.values.unknown_keys import refuse_unknown_keys

T = TypeVar("T")


@overload
def converter(hint: type[T], /) -> Callable[[Any], T]: ...
@overload
def converter(hint: Any, /) -> Callable[[Any], Any]: ...
def converter(hint: Any, /) -> Callable[[Any], Any]:
    """A function that converts plain data by this hint, as a configuration is converted.

    It raises `ERR_INPUT_INVALID` for a mismatch, and for a key that no field takes.
    """
    form = read(hint)
    load = loader(form)

    def convert(value: Any) -> Any:
        try:
            refuse_unknown_keys([form], value, builds=False)
            return load(value, None)
        except FrameError as error:
            refusal = refusal_of(error, "the value")
            raise Error(codes.ERR_INPUT_INVALID, refusal.message, refusal.data) from None

    return convert


def result_converter(hint: Any, /) -> Callable[[Any], Any]:
    """A function that gives the plain data which a result with this return hint shows.

    It raises `ERR_OUTPUT_INVALID` for a value that could not be sent, and for a stream.
    """
    dump = dumper(read(hint)) or keep

    def convert(value: Any) -> Any:
        try:
            return as_received(dump(value), lower_plain)
        except FrameError as error:
            refusal = refusal_of(error, "the result")
            raise Error(codes.ERR_OUTPUT_INVALID, refusal.message, refusal.data) from None

    return convert


def json_schema(hint: Any, /) -> dict[str, Any]:
    """The JSON Schema of the values that convert to this hint."""
    from telo_abi.authoring.json_schemas.schemas import schema_of

    return schema_of(read(hint), "config")
