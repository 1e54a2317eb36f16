"""A scripted kernel, which sends what it is given, and queues what arrives."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.sessions import Session, shake_hands
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.framing import Frame
from telo_abi.protocol.link import CarrierEnded, Chunk
from telo_abi.protocol.messages import MESSAGES
from telo_abi.runtime.errors import Body, Error
from telo_abi.testing.bindings import Process
from telo_abi.values._codec import decode

# Each real way to reach a controller: its carrier, and whether the relay lends its threads.
ROUTES = {"framed": ("framed", False), "abi": ("abi", False), "abi-lent": ("abi", True)}

_PATIENCE_SECONDS = 20


class Peer:
    """`ask` is a kernel's own. All else is sent and queued unchecked, for the caller to judge."""

    def __init__(self, route: str, source: Path) -> None:
        self.inbox: list[Frame] = []
        self._waits = Waits(lambda: _PATIENCE_SECONDS)
        # Its ids are far from those of anything that is played as written.
        self._endpoint = Endpoint(lambda *message: None, first_id=10**9)
        carrier, lend = ROUTES[route]
        self.binding: Process = Process(carrier, source, self, lend=lend)
        self._endpoint.link = self.binding.link

    @property
    def cause(self) -> CarrierEnded | None:
        return self._endpoint.cause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.binding.close()

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        self.inbox.append(Frame(id, type, session, payload, chunk and bytes(chunk)))
        self._waits.wake()

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, _: object, /
    ) -> None:
        self.notify(id, type, session, payload, None)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        if id in self._endpoint.pending:
            return self._endpoint.respond(id, type, session, payload)
        self.notify(id, type, session, payload, None)

    def terminate(self, cause: CarrierEnded, /) -> None:
        self._endpoint.terminate(cause)
        self._waits.wake()

    def send(self, frame: Frame) -> None:
        """A frame says by its id and type what it is. A failure shows at the next `take`."""
        with suppress(CarrierEnded):
            self.binding.link.notify(*frame)

    def take(self, wanted: Callable[[Frame], bool] = lambda frame: True) -> Frame:
        """The oldest such frame. Raises the cause if the carrier ends with none."""
        self._waits.until(lambda: any(map(wanted, self.inbox)) or self.cause, _PATIENCE_SECONDS)
        for index, frame in enumerate(self.inbox):
            if wanted(frame):
                return self.inbox.pop(index)
        raise self.cause or TimeoutError(f"nothing such came in {_PATIENCE_SECONDS} s")

    def post(self, type: str, session: str | None, /, chunk: Any = None, **body: Any) -> int:
        id = next(self._endpoint.ids)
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
        answer: Body = self._waits.result(self._endpoint.ask(type, session, body), type)
        return answer

    def greet(self, *sessions: str) -> None:
        shake_hands(self._endpoint, self._waits)
        for session in sessions:
            Session(self._endpoint, session, self._waits).open()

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
