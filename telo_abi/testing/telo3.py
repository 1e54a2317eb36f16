"""Generation 6's messages as calls of a telo-3 library's slots, made by `csrc/telo3/host.c`."""

import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from telo_abi.carriers.telo3.plain import from_json, to_json
from telo_abi.protocol.link import EXITED, INCOMPATIBLE, VIOLATION, CarrierEnded, Chunk, End
from telo_abi.protocol.messages import MESSAGES
from telo_abi.runtime.errors import Body, Error, failure
from telo_abi.testing.projects import spelling
from telo_abi.testing.standins import as_written
from telo_abi.values._codec import encode

_HEAD = struct.Struct("=4Q")
_REGISTER, _CREATE, _INVOKE, _SNAPSHOT, _DESTROY, _CANCEL = range(6)
_ENTRY_POINTS = ["snapshot", "invoke", "destroy"]


class _Call(NamedTuple):
    type: str
    session: str | None
    body: Body


def _lacking(what: str) -> Error:
    return Error(INCOMPATIBLE, f"generation 3 has no {what}")


def _selecting_kind(purl: str, kind: str) -> str:
    """The kind by which the library's default entry finds the controller that a source names."""
    base, _, name = purl.partition("#")
    if "?" in base or name in ("", "default") or spelling(name) == spelling(kind.partition(".")[2]):
        return kind
    return f"{kind.partition('.')[0]}.{unquote(name)}"


class SlotCalls:
    """A `Link`. Generation 3 picks a controller by its kind alone, so `on_bind` is told both."""

    def __init__(self, sock: socket.socket, on_bind: Callable[[str, str], object]) -> None:
        self._socket = sock
        self._on_bind = on_bind
        self._cause: CarrierEnded | None = None
        self._calls: dict[int, _Call] = {}
        self._handles: dict[str, int] = {}
        self._first_cause = threading.Lock()  # Its holder alone sets `_cause`, and only once.
        self._writing = threading.Lock()  # keeps the bytes of one request together

    def _send(self, id: int, slot: int, handle: int = 0, text: bytes = b"") -> None:
        try:
            with self._writing:
                self._socket.sendall(_HEAD.pack(id, slot, handle, len(text)) + text)
        except OSError:
            raise self._host_left() from None

    def _host_left(self) -> CarrierEnded:
        return self.terminate(CarrierEnded(EXITED, "the controller's host closed the connection"))

    def _slot_for(self, type: str, body: Body) -> tuple[int, int, bytes] | Body:
        """The slot, handle and text of a request, or its answer if it needs no slot."""
        handle = self._handles.get(body["instance"], 0) if type != "Controller.Create" else 0
        match type:
            case "Controller.Create":
                # A whole number in a manifest reaches generation 3 as an integer.
                return (
                    _CREATE,
                    0,
                    to_json(as_written(body["manifest"]) | {"kind": body["controller"]}),
                )
            case "Controller.Invoke":
                return _INVOKE, handle, to_json(body["inputs"])
            case "Controller.Snapshot":
                return _SNAPSHOT, handle, b""
            case "Controller.Destroy" if handle:
                return _DESTROY, self._handles.pop(body["instance"]), b""
            case "Controller.Init" | "Controller.Destroy":
                return {}  # Its `create` does the init, and a failed one leaves nothing.
        raise _lacking(type)

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool, /
    ) -> bytes | None:
        """Call the slot that stands for the message."""
        body = MESSAGES[type].request.decode(payload)
        if type == "Controller.Bind":
            kind = _selecting_kind(body["controller"], body["kind"])
            self._on_bind(body["controller"], kind)
            return encode({"ok": {"controller": kind, "entryPoints": _ENTRY_POINTS}})
        if type in ("Session.Open", "Session.Close"):
            return encode({"ok": {}})
        try:
            slot = (_REGISTER, 0, b"") if type == "Session.Hello" else self._slot_for(type, body)
        except Error as error:
            return encode({"error": failure(error)})
        if isinstance(slot, dict):
            return encode({"ok": slot})
        self._calls[id] = _Call(type, session, body)
        self._send(id, *slot)
        if body.get("context", {}).get("cancellation", {}).get("cancelled"):
            self._send(id, _CANCEL)
        return None

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        """Pass a cancellation on. Generation 3 hears nothing else."""
        body = MESSAGES[type].request.decode(payload)
        if type == "Channel.Open" and body["purpose"] == "stream":
            raise _lacking("streams")
        for id, call in self._calls.copy().items() if type == "Cancellation.Signal" else ():
            if call.body.get("context", {}).get("cancellation", {}).get("source") == body["source"]:
                self._send(id, _CANCEL)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        """Never rightly called, since a telo-3 library asks nothing."""
        raise self.refuse(f"generation 3 made no {type} request")

    def refuse(self, explanation: str, /) -> CarrierEnded:
        """End the carrier instance over a refused answer."""
        return self.terminate(CarrierEnded(VIOLATION, explanation))

    def terminate(self, cause: CarrierEnded) -> CarrierEnded:
        """Hang up, on which the host exits. Returns the first cause."""
        with self._first_cause:
            self._cause = first = self._cause or cause
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        return CarrierEnded(first.code, first.message)

    def _reply(self, call: _Call, failed: bool, handle: int, text: bytes) -> Body:
        value = from_json(text) if text else None
        if failed:
            return {"error": value}
        if call.type == "Session.Hello":
            return {
                "ok": {"generation": call.body["generation"], "controller": call.body["kernel"]}
            }
        if call.type == "Controller.Create":
            self._handles[call.body["instance"]["id"]] = handle
            return {"ok": {"entryPoints": _ENTRY_POINTS}}
        member = {"Controller.Invoke": "result", "Controller.Snapshot": "state"}.get(call.type)
        return {"ok": {} if member is None else {member: value}}

    def read_until_terminated(self, end: End) -> None:
        """Give `end` each answer, and at last the cause."""
        try:
            with self._socket.makefile("rb") as answers:
                while len(head := answers.read(_HEAD.size)) == _HEAD.size:
                    id, failed, handle, length = _HEAD.unpack(head)
                    if len(text := answers.read(length)) < length:
                        break
                    call = self._calls.pop(id)
                    reply = self._reply(call, failed, handle, text)
                    shape = MESSAGES[call.type].reply
                    assert shape is not None
                    end.respond(id, call.type, call.session, shape.encode(reply))
        except (OSError, CarrierEnded):
            pass
        except (Error, ValueError) as error:
            self.refuse(f"the kernel refused a slot's answer: {error}")
        finally:
            end.terminate(self._host_left())
