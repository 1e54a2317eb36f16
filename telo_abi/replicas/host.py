"""A replica's own process: the framed host, which also answers its pool's two requests."""

import faulthandler
import functools
import json
import os
import resource
import socket
import sys
from typing import Any, NoReturn

from telo_abi.carriers import framed, transports
from telo_abi.protocol.link import LentThread
from telo_abi.replicas.messages import AWAIT_END, STATUS, Assignment, EntryFacts
from telo_abi.replicas.processes import STACKS_AND_DIE
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.errors import TIMEOUT, Body, Error
from telo_abi.runtime.loading.entries import Entry
from telo_abi.runtime.loading.sources import load_source


def _resident_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # The most that it has been.
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def _facts_of(entry: Entry) -> EntryFacts:
    return EntryFacts(entry.is_async, *((0, 0) if entry.batch is None else entry.batch.settings))


class _ReplicaEnd:
    """An `End`. It serves one session, which has one instance."""

    def __init__(self, assignment: Assignment, dispatcher: Dispatcher) -> None:
        self.notify, self.respond = dispatcher.notify, dispatcher.exchange.respond
        self.terminate = dispatcher.terminate
        self._assignment = assignment
        self._dispatcher = dispatcher
        # A call that has answered is here until the streams that it returned have ended.
        self._unended: dict[int, Call] = {}
        dispatcher.state.replica = assignment.number
        dispatcher.on_call = self._note

    def _note(self, call: Call) -> None:
        self._unended[call.id] = call
        call.on_end(functools.partial(self._unended.pop, call.id))

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool | LentThread, /
    ) -> bytes | None:
        if type == AWAIT_END:
            return self._await_end(id, session, json.loads(payload))
        if type == STATUS:
            return json.dumps(self._status(json.loads(payload)["needed"])).encode()
        if type == "Controller.Create":
            self._adopt_the_kernels_names(session or "")
        return self._dispatcher.request(id, type, session, payload, lent)

    def _adopt_the_kernels_names(self, id: str) -> None:
        """So that the pool can pass every payload on as it is."""
        session = self._dispatcher.sessions[id]
        (session.controllers[self._assignment.controller],) = session.controllers.values()
        session.channels.prefix = self._assignment.channel_prefix

    def _await_end(self, id: int, session: str | None, body: Body) -> bytes | None:
        if (call := self._unended.get(body["call"])) is not None:
            if "timeout" in body:
                call.verdict = Error(TIMEOUT, body["timeout"])
            if "reason" in body:
                call.cancel(body["reason"])
        if (work := self._batch_with(body["call"]) or call) is None:
            return b"{}"
        answer = self._dispatcher.exchange.send_answer
        work.on_end(functools.partial(answer, id, AWAIT_END, session, b"{}"))
        return None

    def _batch_with(self, call: int) -> Scope | None:
        instances = self._dispatcher.state.every_instance()
        batchers = [each for instance in instances for each in instance.batchers.copy().values()]
        return next(filter(None, (each.batch_with(call) for each in batchers)), None)

    def _status(self, is_needed: bool) -> Body:
        entries: dict[str, Entry] = {}
        for instance in self._dispatcher.state.every_instance():
            entries = instance.entries.copy()
            if is_needed and (limiter := instance.part(Limiter)) is not None:
                channels = instance.shared.channels
                instance.scheduler.soon(functools.partial(limiter.close_idle_streams, channels))
        facts = {name: _facts_of(entry) for name, entry in entries.items()}
        return {"memory": _resident_bytes(), "entries": facts}


def serve(assignment: Assignment, sock: socket.socket) -> NoReturn:
    """After `framed.prepare`. The process ends when the pool hangs up."""
    catalog = load_source(assignment.source)
    framed.host(catalog, sock, adapt=functools.partial(_ReplicaEnd, assignment))


def main(assignment: list[Any], descriptor: int, report: int) -> NoReturn:
    """In a child process. What it writes to `report` is logged if it dies."""
    os.set_inheritable(report, False)
    framed.prepare(sock := transports.inherited(descriptor), supervised=True)
    faulthandler.enable(report)
    faulthandler.register(STACKS_AND_DIE, report, chain=True)
    serve(Assignment(*assignment), sock)
