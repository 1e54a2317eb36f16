"""Why a value could not be read, written or converted."""

from collections.abc import Iterable

from telo_abi import codes

UNDECODABLE = codes.ERR_TYPED_FRAME_UNDECODABLE
UNENCODABLE = codes.ERR_TYPED_FRAME_UNENCODABLE
INPUT_INVALID = codes.ERR_INPUT_INVALID


class FrameError(ValueError):
    """A refusal, with its code and the JSON Pointer of the offending node."""

    def __init__(self, code: str, reason: str, path: str) -> None:
        super().__init__(code, reason, path)
        self.code = code
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return f"{self.reason} (at {self.path})" if self.path else self.reason


class ShapeError(FrameError):
    """A well-formed frame, or an outbound body, that its message does not permit."""


class Unencodable(Exception):
    """A `lower` hook's refusal of an object: its text says why, and what to send instead."""


def pointer_of(steps: Iterable[object]) -> str:
    """The JSON Pointer through these keys and indices. A lone surrogate shows as U+FFFD."""
    names = (str(step).lower() if isinstance(step, bool) else str(step) for step in steps)
    pointer = "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
    return pointer.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
