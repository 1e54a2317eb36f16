"""The ABI carrier. `_telo_abi` holds the slots; this joins each instance to a dispatcher."""

import functools
import os
import weakref
from typing import Any, NoReturn

from _telo_abi import ffi, lib  # type: ignore[import-not-found]

from telo_abi.carriers import attached
from telo_abi.carriers.dispatchers import serve
from telo_abi.interpreter.signals import thread_starter
from telo_abi.protocol.link import VIOLATION, CarrierEnded, Link
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.errors import printable, summary
from telo_abi.runtime.loading.sources import SourceError, load_source
from telo_abi.values._codec import decode, encode

_native: dict[str, Any] = {}
lib.telo_export(id(_native))
ffi.def_extern(name="telo_in_python")(_native["deliver"])

# Once closed, a dispatcher lasts only while something of it is still running.
_dispatchers: weakref.WeakValueDictionary[int, Dispatcher] = weakref.WeakValueDictionary()


def runtime_address() -> int:
    return int(lib.telo_runtime())


def _address(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _fill(out: Any, content: bytes) -> None:
    lib.telo_fill(out, content, len(content))


class _Link:
    def __init__(self, carrier: Any) -> None:
        self._carrier = carrier
        senders = _native["senders"](_address(carrier), self._fault)
        self.request, self.notify, self.respond, self.queue_answer, self.send_queued = senders

    def _cause(self) -> CarrierEnded:
        error = decode(ffi.string(lib.telo_cause(self._carrier)))["error"]
        return CarrierEnded(error["code"], error["message"])

    def refuse(self, explanation: str, /) -> CarrierEnded:
        text = explanation.encode()
        lib.telo_refuse(self._carrier, text, len(text))
        return self._cause()

    def _fault(self, type: str, status: int | None, out: bytes) -> NoReturn:
        """A host slot did not succeed or, with no status, was not called."""
        if status == lib.TELO_ERR:
            lib.telo_record_cause(self._carrier, encode({"error": _kernels_cause(out)}))
        elif status is not None:
            self.refuse(f"the kernel's slot returned the status {status} for {type}")
        raise self._cause()


def _kernels_cause(out: bytes) -> dict[str, str]:
    try:
        error = decode(out)["error"]
        return {"code": printable(error["code"]), "message": printable(error["message"])}
    except (ValueError, LookupError, TypeError):
        return {"code": VIOLATION, "message": "the kernel refused a message, and gave no cause"}


def _source_of(bundle: Any) -> str:
    return attached.SOURCES[os.fsdecode(ffi.string(bundle))]


def _serve(source: str, link: Link) -> Dispatcher:
    return serve(load_source(source), link, attached.is_guest, thread_starter())


def telo_open_dispatcher(carrier: Any, bundle: Any, out: Any) -> bool:
    try:
        link: Any = _Link(carrier)
        dispatcher = _serve(_source_of(bundle), link)
    except BaseException as error:
        why = error if isinstance(error, SourceError) else summary(error)
        _fill(out, printable(f"{why}. Make the bundle again with `telo-py bundle`.").encode())
        return False
    _dispatchers[_address(carrier)] = dispatcher
    receivers = (
        dispatcher.request,
        dispatcher.notify,
        dispatcher.exchange.respond,
        dispatcher.refuse,
    )
    _native["set_receivers"](_address(carrier), receivers)
    return True


def telo_close_dispatcher(carrier: Any, seconds: float, out: Any) -> bool:
    dispatcher = _dispatchers.get(_address(carrier))
    _native["set_receivers"](_address(carrier), None)
    stragglers = [] if dispatcher is None else dispatcher.close(seconds, _Link(carrier)._cause())
    _fill(out, printable("; ".join(stragglers)).encode())
    return not stragglers


def telo_serve3(
    bundle: Any, slot: Any, handle: Any, input: Any, length: int, host: Any, out: Any
) -> bool:
    from telo_abi.carriers.telo3 import adapter as telo3

    def is_cancelled() -> bool:
        return bool(host and host.is_cancelled and host.is_cancelled(host.ctx))

    text = memoryview(ffi.buffer(input, length) if input else b"")
    source = _source_of(bundle)
    answer = telo3.call(
        source,
        functools.partial(_serve, source),
        ffi.string(slot).decode(),
        handle[0],
        text,
        is_cancelled,
    )
    handle[0] = answer.handle
    if answer.text is not None:
        _fill(out, answer.text)
    return answer.ok


for _entry in (telo_open_dispatcher, telo_close_dispatcher, telo_serve3):
    ffi.def_extern()(_entry)
