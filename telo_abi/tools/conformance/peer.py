"""A kernel with no mind of its own: it sends what it is given, and queues what arrives."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from telo_abi.protocol.framing import Frame
from telo_abi.protocol.link import Chunk, Severed
from telo_abi.protocol.messages import GENERATION, MESSAGES
from telo_abi.runtime.errors import Body, Error
from telo_abi.testing.bindings import bind
from telo_abi.values._codec import decode

# Each real way to reach a controller: its carrier, and whether the relay lends its threads.
ROUTES = {"framed": ("framed", False), "abi": ("abi", False), "abi-lent": ("abi", True)}

_PATIENCE_SECONDS = 20


class Peer:
    def __init__(self, route: str, source: Path) -> None:
        self.cause: Severed | None = None
        self.inbox: list[Frame] = []
        self._changed = threading.Condition()  # guards the two above
        # Far from the ids of anything that is played as written.
        self._ids = itertools.count(10**9, 2)
        carrier, lend = ROUTES[route]
        self.binding = bind(carrier, source, self, lend=lend)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.binding.close()

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        with self._changed:
            self.inbox.append(Frame(id, type, session, payload, chunk and bytes(chunk)))
            self._changed.notify_all()

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, _: object, /
    ) -> None:
        self.notify(id, type, session, payload, None)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        self.notify(id, type, session, payload, None)

    def sever(self, cause: Severed, /) -> None:
        with self._changed:
            self.cause = self.cause or cause
            self._changed.notify_all()

    def send(self, frame: Frame) -> None:
        """A frame says by its id and type what it is. A failure shows at the next `take`."""
        with suppress(Severed):
            self.binding.link.notify(*frame)

    def take(self, wanted: Callable[[Frame], bool] = lambda frame: True) -> Frame:
        """The oldest such frame. Raises the cause if the carrier ends with none."""
        with self._changed:
            self._changed.wait_for(
                lambda: any(map(wanted, self.inbox)) or self.cause, _PATIENCE_SECONDS
            )
            for index, frame in enumerate(self.inbox):
                if wanted(frame):
                    return self.inbox.pop(index)
        raise self.cause or TimeoutError(f"nothing such came in {_PATIENCE_SECONDS} s")

    def post(self, type: str, session: str | None, /, chunk: Any = None, **body: Any) -> int:
        id = next(self._ids)
        self.send(Frame(id, type, session, MESSAGES[type].request.encode(body), chunk))
        return id

    def answer_to(self, id: int) -> Body:
        """The `ok` body. An `error` is raised."""
        reply = decode(self.take(lambda frame: frame.id == id).payload)
        if "error" in reply:
            raise Error(**reply["error"])
        answer: Body = reply["ok"]
        return answer

    def ask(self, type: str, session: str | None, /, **body: Any) -> Body:
        return self.answer_to(self.post(type, session, **body))

    def greet(self, *sessions: str) -> None:
        kernel = {"telo": "0.0.0", "runtime": {"name": "peer", "version": "0"}}
        self.ask("Session.Hello", None, generation=GENERATION, kernel=kernel)
        for session in sessions:
            self.ask("Session.Open", session, session=session)

    def create(self, session: str, name: str, id: str, manifest: Any = None) -> None:
        kind = f"Peer.{name}"
        bound = self.ask("Controller.Bind", session, controller=f"pkg:telo/peer#{name}", kind=kind)
        self.ask(
            "Controller.Create",
            session,
            controller=bound["controller"],
            instance={"id": id, "ref": {"kind": kind, "name": "resource"}},
            manifest=manifest or {},
            ownerPrefix="",
            module={"name": "Peer"},
        )

    def invoke(self, session: str, instance: str, inputs: Any, source: str = "root") -> int:
        context = {"cancellation": {"source": source}}
        return self.post(
            "Controller.Invoke", session, instance=instance, inputs=inputs, context=context
        )
