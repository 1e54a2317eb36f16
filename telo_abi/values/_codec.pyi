"""The typed frame, in C. Failures raise `telo_abi.values.errors.FrameError`."""

from collections.abc import Callable
from typing import Any, final

_Bytes = bytes | bytearray | memoryview
# Asked for a stand-in for an object that the codec does not know. It refuses with `Unencodable`,
# to which the codec adds the pointer; any other exception passes through unchanged.
_Lower = Callable[[Any], Any]
# Asked, once the whole payload is known to be good, for the object that takes the place of a
# `stream`, `body` or `resource` attachment. It is given the entry, and a body's bytes.
_Claim = Callable[[dict[str, Any], bytes | None], Any]

def decode(payload: _Bytes, claim: _Claim | None = None, /) -> Any:
    """Attachments are accepted only if there is a `claim`."""

def encode(
    value: Any, lower: _Lower | None = None, extended: bool = False, within: tuple[str, ...] = (), /
) -> bytes:
    """Canonical text or, if `extended`, text in the dicts' own order followed by any attachments.

    The value is put inside one object for each name of `within`."""

def pack(value: Any, /) -> tuple[str, tuple[int, ...], bytes] | None:
    """The type ("f64", "i64" or "i32"), shape and bytes of a rectangle of floats, or of ints."""

def may_be_rounded(value: Any, /) -> bool:
    """False if no double in it is as large as 2**53."""

def whole_numbers(value: Any, /) -> Any:
    """The value, with each whole double that is smaller than 2**53 as an int.

    Its lists and dicts are changed in place, so it is for a value that has just been decoded."""

def rename(plan: dict[str, tuple[str, bool]], records: Any, /) -> Any:
    """A copy of a dict, or of a list's dicts. The plan, which must not change, gives a key's new
    name, and whether a whole double there becomes an int. Anything else is left as it is."""

def plain_loader(
    kind: type, fallback: Callable[..., Any], fields: tuple[tuple[Any, ...], ...], /
) -> Callable[..., Any]:
    """Makes a `kind` by setting its attributes, or calls `fallback` if a value needs converting.

    A field is its key, its attribute, its exact type or None for any, and perhaps its default."""

def decode_tagged(tag: bytes, text: bytes, /) -> Any:
    """Raises LookupError for an unknown tag, and ValueError for a bad payload."""

@final
class Shape:
    """A compiled `telo_abi.protocol.shapes.Description`. A mismatch raises `ShapeError`."""

    def __new__(cls, description: object, /) -> Shape: ...
    def decode(self, payload: _Bytes, claim: _Claim | None = None, /) -> Any: ...
    def encode(
        self, body: Any, lower: _Lower | None = None, extended: bool = False, /
    ) -> bytes: ...
