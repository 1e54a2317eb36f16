"""What the development kernel knows: its resources, and every handle that it has minted (§1.4)."""

import itertools
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from telo_abi.errors import CANCELLED, Body, Error, Violation
from telo_abi.streams.stream import Stream, lower_plain
from telo_abi.testing.channels import Channels
from telo_abi.testing.endpoint import Endpoint, Serve, settle
from telo_abi.values._codec import decode, encode

if TYPE_CHECKING:
    from telo_abi.testing.kernel import Kernel
    from telo_abi.testing.resources import Resource
    from telo_abi.testing.standins import Target

SESSION = "s1"


class Pool:
    """Runs stand-ins, which may wait for anything: a job never waits for another's thread."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, work: Callable[..., Any], *args: Any) -> "Future[Any]":
        """If the work returns a Future, its outcome is the outcome."""
        outcome: Future[Any] = Future()

        def job() -> None:
            try:
                result = work(*args)
            except BaseException as error:
                return settle(outcome, error=error)
            follow(result, outcome) if isinstance(result, Future) else settle(outcome, result)

        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="kernel-worker", daemon=True).start()
        return outcome

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=0.5)()
                self._idle.release()
            except Empty:
                if self._idle.acquire(blocking=False):
                    return


def follow(
    source: "Future[Any]", into: "Future[Any]", change: Callable[[Any], Any] = lambda value: value
) -> "Future[Any]":
    def done(_: object) -> None:
        try:
            settle(into, change(source.result()))
        except BaseException as error:
            settle(into, error=error)

    source.add_done_callback(done)
    return into


def context_in(body: Body, member: str = "context") -> Body:
    """The context that a request hands back, or else the root's."""
    context: Body = body.get(member) or {"cancellation": {"source": "root"}}
    return context


class Source:
    """A cancellation source. `tripped` fails, with the signal, when it is cancelled."""

    def __init__(self, state: "State") -> None:
        self.id = state.mint("c")
        self.reason: str | None = None
        self.timer: threading.Timer | None = None
        self.tripped: Future[None] = Future()
        self._state = state
        state.sources[self.id] = self

    def context(self) -> Body:
        tripped = {"cancelled": True, "reason": self.reason} if self.tripped.done() else {}
        return {"cancellation": {"source": self.id, **tripped}}

    def cancel(self, reason: str | None = None) -> None:
        if not self.tripped.done():
            self.reason = reason
            stated = {} if reason is None else {"reason": reason}
            self._state.tell("Cancellation.Signal", session=SESSION, source=self.id, **stated)
            settle(self.tripped, error=Error(CANCELLED, reason or "the call was cancelled"))


class State:
    def __init__(self, kernel: "Kernel", serve: Serve) -> None:
        self.kernel = kernel
        self.endpoint = Endpoint(serve)
        self.pool = Pool()
        self.channels = Channels(self)
        self.resources: dict[str, Resource] = {}
        self.targets: dict[str, Target] = {}  # stubs too, by name
        self.sources: weakref.WeakValueDictionary[str, Source] = weakref.WeakValueDictionary()
        # Open handles, each with its owner and what it stands for.
        self.handles: defaultdict[str, dict[str, tuple[Resource, Any]]] = defaultdict(dict)
        self.released: set[tuple[str, str]] = set()
        self.manifests: dict[str, tuple[Callable[..., Any] | None, list[Body]]] = {}
        self._numbers: defaultdict[str, itertools.count[int]] = defaultdict(
            lambda: itertools.count(1)
        )
        self.endpoint.on_severed = self.channels.end_all

    def number(self, of: str) -> int:
        return next(self._numbers[of])

    def mint(self, prefix: str) -> str:
        return f"{prefix}{self.number(prefix)}"

    def resource(self, body: Body) -> "Resource":
        resource = self.resources.get(body.get("instance", ""))
        if resource is None:
            raise Violation(f"there is no instance {body.get('instance')!r}")
        return resource

    def open_handle(self, kind: str, owner: "Resource", meaning: Any, id: str = "") -> str:
        id = id or self.mint(kind)
        self.handles[kind][id] = (owner, meaning)
        return id

    def handle(self, kind: str, id: str) -> Any:
        if (held := self.handles[kind].get(id)) is None:
            raise Violation(f"there is no {kind} {id!r}")
        return held[1]

    def release(self, kind: str, id: str, *, idempotent: bool = False) -> Any:
        """What the handle stood for, or None if an idempotent release came before."""
        if (held := self.handles[kind].pop(id, None)) is not None:
            self.released.add((kind, id))
            return held[1]
        return None if idempotent and (kind, id) in self.released else self.handle(kind, id)

    def lower(self, value: Any) -> Any:
        if isinstance(value, Stream):
            return self.channels.send_stream(SESSION, value)
        return lower_plain(value)

    def outbound(self, value: Any) -> Any:
        """Plain data, with its streams opened and on their way."""
        return decode(encode(value, self.lower))

    def ask(self, type: str, **body: Any) -> "Future[Body]":
        return self.endpoint.ask(type, SESSION, body, self.lower)

    def tell(self, type: str, **body: Any) -> None:
        self.endpoint.tell(type, SESSION, body)

    def wait(self, answer: "Future[Any]", what: str) -> Any:
        try:
            answer.exception(self.kernel.timeout)
        except TimeoutError:
            raise TimeoutError(f"no answer to {what} within {self.kernel.timeout} s") from None
        return answer.result()
