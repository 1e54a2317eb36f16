"""The handles that a replica holds at the kernel, which are released for it if it dies."""

from typing import NamedTuple

from telo_abi.protocol.link import EXITED
from telo_abi.runtime.errors import Body


class _Kind(NamedTuple):
    release: str
    # The members of its release that name it, taken from its request or from the answer.
    names: tuple[str, ...]
    outcome: Body


_DIED = {"code": EXITED, "message": "the replica that was running it has ended"}
_KINDS = {
    "Hold.Acquire": _Kind("Hold.Release", ("hold",), {}),
    "Span.Open": _Kind("Span.Settle", ("span",), {"outcome": "failed"}),
    "Zone.Open": _Kind("Zone.Close", ("slot", "entry"), {"outcome": "failed"}),
    "Cancellation.Create": _Kind("Cancellation.Dispose", ("source",), {}),
    "Dispatch.Detach": _Kind(
        "Dispatch.DetachSettle", ("task",), {"outcome": "failed", "error": _DIED}
    ),
}
_RELEASES = {kind.release: kind for kind in _KINDS.values()}

OPENINGS = _KINDS.keys()
RELEASES = _RELEASES.keys()


class Handles:
    """Whoever removes a handle releases it, so none is released twice."""

    def __init__(self) -> None:
        # The type and body of each release, oldest first. Two zones may have the same names.
        self._held: dict[object, tuple[str, Body]] = {}

    def note_opened(self, type: str, request: Body, answer: Body) -> None:
        """One of `OPENINGS` has succeeded."""
        kind, given = _KINDS[type], request | answer
        names = {name: given[name] for name in kind.names}
        key = object() if type == "Zone.Open" else (kind.release, *names.values())
        self._held[key] = (kind.release, names | kind.outcome)

    def note_released(self, type: str, request: Body) -> None:
        """The replica is sending one of `RELEASES`."""
        names = [request[name] for name in _RELEASES[type].names]
        key: object = (type, *names)
        if type == "Zone.Close":
            zones = reversed(self._held.copy().items())
            key = next((it for it, (_, body) in zones if [*body.values()][:2] == names), None)
        self._held.pop(key, None)

    def has_detached_work(self) -> bool:
        """Whether any of it has yet to settle."""
        return any(type == "Dispatch.DetachSettle" for type, _ in self._held.copy().values())

    def take_newest(self) -> tuple[str, Body] | None:
        """The request that releases it."""
        try:
            return self._held.popitem()[1]
        except KeyError:
            return None
