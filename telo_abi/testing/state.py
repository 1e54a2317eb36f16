"""What the development kernel knows: its targets, and every handle that it has minted (§1.4)."""

import itertools
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from telo_abi.kernel.channels import Channels
from telo_abi.kernel.endpoint import Endpoint, Serve
from telo_abi.kernel.futures import Threads, settle
from telo_abi.kernel.sessions import Session
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.attachments import Referenced, attach_resource
from telo_abi.runtime.errors import CANCELLED, Body, Error, Violation
from telo_abi.runtime.streams.stream import Stream, lower_plain
from telo_abi.testing.controls import Controls
from telo_abi.testing.sinks import Sinks
from telo_abi.testing.targets import Target
from telo_abi.values._codec import decode, encode
from telo_abi.values.placeholders import Attached


def context_in(body: Body, member: str = "context") -> Body:
    """The context that a request hands back, or else the root's."""
    context: Body = body.get(member) or {"cancellation": {"source": "root"}}
    return context


class CancellationSource:
    """`tripped` fails, with the signal, when it is cancelled."""

    def __init__(self, state: "State") -> None:
        self.id: str = state.mint("c")
        self.reason: str | None = None
        self.timer: threading.Timer | None = None
        self.tripped: Future[None] = Future()
        self._state = state
        state.sources[self.id] = self

    def context(self) -> Body:
        """The context of a call that it can cancel."""
        tripped = {"cancelled": True, "reason": self.reason} if self.tripped.done() else {}
        return {"cancellation": {"source": self.id, **tripped}}

    def cancel(self, reason: str | None = None) -> None:
        """Signal the controller, once."""
        if not self.tripped.done():
            self.reason = reason
            stated = {} if reason is None else {"reason": reason}
            session = self._state.session
            session.tell("Cancellation.Signal", session=session.id, source=self.id, **stated)
            settle(self.tripped, error=Error(CANCELLED, reason or "the call was cancelled"))


class State:
    """What the kernel's resources, stand-ins and services share."""

    def __init__(self, controls: Controls, serve: Serve) -> None:
        self.controls = controls
        self.endpoint: Endpoint = Endpoint(serve)
        self.pool: Threads = Threads()
        self.waits: Waits = Waits(lambda: controls.timeout)
        self.session: Session = Session(self.endpoint, "s1", self.waits, self.lower)
        self.channels: Channels = Channels(self.endpoint, lambda: controls.credit, self.waits)
        self.sinks: Sinks = Sinks(self.session)
        self.targets: dict[str, Target] = {}  # by name
        self.sources: weakref.WeakValueDictionary[str, CancellationSource] = (
            weakref.WeakValueDictionary()
        )
        # Open handles, each with its owner and what it stands for.
        self.handles: defaultdict[str, dict[str, tuple[Target, Any]]] = defaultdict(dict)
        self.released: set[tuple[str, str]] = set()
        self.manifests: dict[str, tuple[Callable[..., Any] | None, list[Body]]] = {}
        self._numbers: defaultdict[str, itertools.count[int]] = defaultdict(
            lambda: itertools.count(1)
        )
        self.endpoint.on_terminated = self.channels.end_all

    def number(self, of: str) -> int:
        """The next of that series, from 1."""
        return next(self._numbers[of])

    def mint(self, prefix: str) -> str:
        """A handle that has never been used."""
        return f"{prefix}{self.number(prefix)}"

    def new_trace(self) -> str:
        """The id of a trace that has never been used."""
        return f"{self.number('trace'):032x}"

    def free_name(self, kind: str, wanted: str | None) -> str:
        """The wanted name, or else one made from the kind, that no target has."""
        if wanted in self.targets:
            raise ValueError(f"there is already a resource named {wanted!r}")
        if wanted is not None:
            return wanted
        stem = kind.rpartition(".")[2]
        name = stem = stem[:1].lower() + stem[1:]
        while name in self.targets:
            name = f"{stem}{self.number(f'name of {stem}') + 1}"
        return name

    def open_handle(self, kind: str, owner: Target, meaning: Any, id: str = "") -> str:
        """Mint a handle of that kind, unless `id` is given, and hold it open."""
        id = id or self.mint(kind)
        self.handles[kind][id] = (owner, meaning)
        return id

    def handle(self, kind: str, id: str) -> Any:
        """What an open handle stands for."""
        if (held := self.handles[kind].get(id)) is None:
            raise Violation(f"there is no {kind} {id!r}")
        return held[1]

    def release(self, kind: str, id: str, *, idempotent: bool = False) -> Any:
        """What the handle stood for, or None if an idempotent release came before."""
        if (held := self.handles[kind].pop(id, None)) is not None:
            self.released.add((kind, id))
            self.waits.wake()
            return held[1]
        return None if idempotent and (kind, id) in self.released else self.handle(kind, id)

    def lower(self, value: Any) -> Any:
        """As the codec can write it. A stream is opened, and is on its way."""
        if isinstance(value, Stream):
            return self.channels.send(self.session.id, value, self.pool.run)
        if isinstance(value, Referenced):
            return attach_resource(value)
        return lower_plain(value)

    def outbound(self, value: Any) -> Any:
        """Plain data and attachments, with its streams opened and on their way."""

        def attach_again(entry: Body, data: bytes | None) -> Attached:
            return Attached({key: entry[key] for key in entry.keys() - {"at", "length"}}, data)

        return decode(encode(value, self.lower, self.endpoint.extended), attach_again)
