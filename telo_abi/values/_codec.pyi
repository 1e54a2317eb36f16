"""The typed frame, in C. Failures raise `telo_abi.values.errors.FrameError`."""

from collections.abc import Callable
from typing import Any, final

_Bytes = bytes | bytearray | memoryview
# Asked for a stand-in for an object that the codec does not know. It refuses with `Unencodable`,
# to which the codec adds the pointer; any other exception passes through unchanged.
_Lower = Callable[[Any], Any]

def decode(frame: _Bytes, /) -> Any: ...
def encode(value: Any, lower: _Lower | None = None, /) -> bytes: ...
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
    def decode(self, frame: _Bytes, /) -> Any: ...
    def encode(self, body: Any, lower: _Lower | None = None, /) -> bytes: ...
