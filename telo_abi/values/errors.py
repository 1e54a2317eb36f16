"""Why a value could not be read, written or converted."""

UNDECODABLE = "ERR_TYPED_FRAME_UNDECODABLE"
UNENCODABLE = "ERR_TYPED_FRAME_UNENCODABLE"
INPUT_INVALID = "ERR_INPUT_INVALID"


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
