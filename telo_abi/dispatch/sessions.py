"""One kernel instance's share of a carrier: its controllers, instances and channels (§4.2)."""

import itertools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from telo_abi.concurrency.tokens import Mirrors
from telo_abi.dispatch.instances import Gate, Instance
from telo_abi.errors import SCOPE_CLOSED, Body, Error, Violation
from telo_abi.protocol.link import Chunk
from telo_abi.protocol.messages import MESSAGES
from telo_abi.streams.channels import Channels

if TYPE_CHECKING:
    from telo_abi.dispatch.children import Run
    from telo_abi.dispatch.dispatcher import Dispatcher
    from telo_abi.loading.descriptions import Plan

V = TypeVar("V")

_REMEMBERED = 1024
_lock = threading.Lock()  # guards the eviction in `remember`


def remember(memory: dict[str, V], key: str, value: V) -> None:
    """Keep a bounded few, for the races that are not violations."""
    with _lock:
        memory[key] = value
        if len(memory) >= 2 * _REMEMBERED:
            for old in list(memory)[:_REMEMBERED]:
                memory.pop(old, None)


class Session:
    def __init__(self, dispatcher: "Dispatcher", id: str) -> None:
        self.dispatcher = dispatcher
        self.id = id
        self.closing = False
        self.gate = Gate()
        self.mirrors = Mirrors(self._sources_in_flight)
        self.channels = Channels(self)
        self.controllers: dict[str, Plan] = {}
        self.instances: dict[str, Instance] = {}
        # A failed Create may still have its effects reverted, and may still be destroyed.
        self.stillborn: dict[str, Instance] = {}
        # A threshold may overtake its instance's Create.
        self.early_thresholds: dict[str, int] = {}
        # The child runs started from this session, and the one that this session is.
        self.runs: dict[str, Run] = {}
        self.run: Run | None = None
        self._handles: dict[Any, str] = {}
        self._numbers = itertools.count(1)

    def _sources_in_flight(self) -> Iterator[str]:
        for call in self.dispatcher.calls.copy().values():
            if call.session is self and call.context is not None:
                yield call.context["cancellation"]["source"]

    def bind(self, plan: "Plan") -> str:
        handle = self._handles.get(plan.target)
        if handle is None:
            handle = self._handles.setdefault(plan.target, f"ctrl{next(self._numbers)}")
        self.controllers[handle] = plan
        return handle

    def instance(self, id: str) -> Instance:
        instance = self.instances.get(id)
        if instance is None:
            raise Violation(f"session {self.id!r} has no instance {id!r}")
        return instance

    def tell(self, type: str, body: Body, chunk: Chunk | None = None) -> None:
        body["session"] = self.id
        payload = MESSAGES[type].request.encode(body)
        gate = self.gate
        gate.senders.append(None)
        try:
            if gate.closed:
                raise Error(SCOPE_CLOSED, f"session {self.id!r} has closed")
            self.dispatcher.send_notice(type, self.id, payload, chunk)
        finally:
            gate.senders.pop()
