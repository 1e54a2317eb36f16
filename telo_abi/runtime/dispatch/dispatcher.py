"""The controller's end of one carrier instance: every inbound message is checked here (§3.5)."""

import logging
import time
from collections.abc import Callable
from typing import NoReturn

from telo_abi.interpreter.signals import StartThread
from telo_abi.protocol.attachments import Referenced, refuse_live_value
from telo_abi.protocol.link import EXITED, MAX_ID, CarrierEnded, Chunk, Link
from telo_abi.protocol.messages import CONTROLLER, EXTEND, EXTENDED, GENERATION, MESSAGES, Message
from telo_abi.runtime.concurrency.exits import python_threads
from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.watchdog import Watchdog
from telo_abi.runtime.concurrency.workers import start_daemon
from telo_abi.runtime.dispatch import creation, invocations, lifecycle, replication
from telo_abi.runtime.dispatch.calls import Call, Calls, Route
from telo_abi.runtime.dispatch.handshake import HANDSHAKES
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.invocations import Lent, invoke, method
from telo_abi.runtime.dispatch.notifications import NOTIFICATIONS, receive_chunk
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.dispatch.shutdown import Shutdown
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import Body, Violation
from telo_abi.runtime.exchange.exchange import SURELY_FITS, Exchange
from telo_abi.runtime.loading.sources import Selector
from telo_abi.runtime.streams.incoming import Incoming
from telo_abi.values.errors import FrameError

# The requests that may run on the caller's thread, and the others.
_ON_A_LOAN: dict[str, Callable[[Call, Body, Lent], bytes | None]] = {
    "Controller.Invoke": invocations.invoke,
    "Controller.Methods": invocations.list_methods,
    "Controller.Method": invocations.method,
    "Controller.Provide": invocations.provide,
    "Controller.Snapshot": invocations.snapshot,
    "Callable.Call": invocations.call_function,
    "Controller.SinkFlushSync": lifecycle.flush_sink_at_once,
}
_HANDED_ON: dict[str, Callable[[CarrierState, Call, Body], bytes | None]] = {
    "Controller.Bind": creation.bind,
    "Controller.Init": lifecycle.init,
    "Controller.Run": lifecycle.run,
    "Effect.Perform": lifecycle.perform,
    "Effect.Revert": lifecycle.revert,
    "Controller.Destroy": lifecycle.destroy,
    "Session.Close": lifecycle.close_session,
    "Controller.SinkFlush": lifecycle.flush_sink,
    "Controller.SinkClose": lifecycle.close_sink,
}
_RESULT_MEMBERS = {
    "Controller.Invoke": "result",
    "Controller.Method": "result",
    "Controller.Provide": "value",
    "Controller.Snapshot": "state",
    "Callable.Call": "result",
}
_EXTENDED_ROUTES = {
    it: Route(EXTENDED[it], _RESULT_MEMBERS.get(it))
    for it in (*_ON_A_LOAN, *_HANDED_ON, "Controller.Create")
}
_ROUTES = {it: route for it, route in _EXTENDED_ROUTES.items() if it in MESSAGES}
_INVOKE = _ROUTES["Controller.Invoke"]
_METHOD = _EXTENDED_ROUTES["Controller.Method"]


def _claim(entry: Body, data: bytes | None) -> object:
    """A notification has no call for a stream to belong to."""
    return Referenced(entry["resource"]) if "resource" in entry else refuse_live_value(entry, data)


class Dispatcher:
    def __init__(
        self,
        catalog: Selector,
        link: Link,
        make_context: Callable[[Instance], object],
        *,
        guest: bool = False,
        start_thread: StartThread | None = None,
    ) -> None:
        self._start_thread = start_thread or start_daemon
        self.exchange: Exchange = Exchange(link, self._on_terminated, self._incoming_in)
        self.scheduler: Scheduler = Scheduler(self._start_thread)
        self.scheduler.on_loop_busy = Watchdog(self.scheduler).wake
        self.state: CarrierState = CarrierState(
            self.exchange, self.scheduler, catalog, make_context, guest
        )
        self.sessions: dict[str, Session] = self.state.sessions
        self.calls: Calls = self.state.calls
        self._owner = self.state.owner
        self._shutdown = Shutdown(self.state)
        # In a replica: told of each request before it is served.
        self.on_call: Callable[[Call], object] | None = None
        if not guest:
            self.state.capture_logs(logging.root)

    @property
    def cause(self) -> CarrierEnded | None:
        return self.exchange.cause

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: Lent
    ) -> bytes | None:
        exchange, calls = self.exchange, self.calls
        if exchange.cause is not None:
            raise exchange.terminated()
        route = (_EXTENDED_ROUTES if exchange.extended else _ROUTES).get(type)
        within = self.sessions.get(session)  # type: ignore[arg-type]
        try:
            if (
                route is None
                or within is None
                or id & 1
                or id > MAX_ID
                or len(payload) > SURELY_FITS
            ):
                message = self._check_envelope(id, type, session, payload, is_request=True)
                if route is None:
                    return self._shake_hands(message, session, payload)
                within = self._session(session)
            may_forward = len(within.pools) > 0 and type in _ON_A_LOAN
            if 0 in payload if exchange.extended else within.unclaimed:
                incoming = Incoming(within.channels, self.scheduler)
                part = replication.readable_part(within, route, payload) if may_forward else payload
                body = incoming.decode(route.message.request, part)
            else:
                incoming, body = None, route.decode(payload)
            call = Call.__new__(Call)
            call.set_up(calls, id, route, within, self._owner)
            call.size = len(payload)
            if incoming is not None:
                call.take_streams(incoming)
            if call.table.setdefault(id, call) is not call:
                raise Violation("a request with that id is outstanding")
        except (Violation, FrameError) as fault:
            self.refuse(f"refused the request {id}, {type}: {fault}")
        if self.on_call is not None:
            self.on_call(call)
        try:
            if may_forward and body["instance"] in within.pools:
                answer = replication.forward(call, body, payload)
            elif route is _INVOKE:
                call.is_invocation = True
                answer = invoke(call, body, lent)
            elif route is _METHOD:
                call.is_invocation = True
                answer = method(call, body, lent)
            else:
                calls.not_invocations.add(id)
                handler = _ON_A_LOAN.get(type)
                if type == "Controller.Create":
                    creation.create(self.state, call, body, payload)
                    answer = None
                elif handler is None:
                    answer = _HANDED_ON[type](self.state, call, body)
                else:
                    answer = handler(call, body, lent)
        except Violation as fault:
            call.table.pop(id, None)
            self.refuse(f"refused the request {id}, {type}: {fault}")
        except Exception as error:
            answer = call.fail(error)
        if exchange.cause is not None:
            raise exchange.terminated()
        return answer

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        if self.exchange.cause is not None:
            raise self.exchange.terminated()
        try:
            message = self._check_envelope(id, type, session, payload, is_request=False)
            within = self._session(session)
            body = message.request.decode(payload, _claim if self.exchange.extended else None)
            if body.get("session", session) != session:
                raise Violation(f"its body names another session, {body['session']!r}")
            if type == "Channel.Data":
                receive_chunk(within, body, b"" if chunk is None else chunk)
            elif chunk is not None:
                raise Violation("only Channel.Data carries a chunk")
            else:
                NOTIFICATIONS[type](self.state, within, body)
        except (Violation, FrameError) as fault:
            self.refuse(f"refused the notification {id}, {type}: {fault}")

    def _check_envelope(
        self, id: int, type: str, session: str | None, payload: bytes, *, is_request: bool
    ) -> Message:
        message = (EXTENDED if self.exchange.extended or type == EXTEND else MESSAGES).get(type)
        if message is None:
            raise Violation(f"generation {GENERATION} has no message of that type")
        if message.direction == CONTROLLER:
            raise Violation("it travels from controller to kernel, the other direction")
        if (message.reply is not None) != is_request:
            raise Violation(f"that type is a {'notification' if is_request else 'request'}")
        if id & 1 or not 0 <= id <= MAX_ID:
            raise Violation("the kernel's ids are even, and at most 2^53-1")
        if id in self.calls.table_for(id):
            raise Violation("a request with that id is outstanding")
        if len(payload) > SURELY_FITS:
            self.exchange.check_arrival(id, type, session, payload)
        return message

    def _session(self, id: str | None) -> Session:
        session = None if id is None else self.sessions.get(id) or self.state.children.admit(id)
        if session is None:
            raise Violation("it names no session" if id is None else f"no session {id!r} is open")
        return session

    def _incoming_in(self, id: str) -> Incoming:
        session = self.sessions.get(id) or self.state.new_session(id)
        return Incoming(session.channels, self.scheduler)

    def _shake_hands(self, message: Message, session: str | None, payload: bytes) -> bytes:
        reply: Body = HANDSHAKES[message.name](self.state, session, message.request.decode(payload))
        assert message.reply is not None
        return message.reply.encode(reply)

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        self.exchange.respond(id, type, session, payload)

    def refuse(self, explanation: str) -> NoReturn:
        self.exchange.refuse(explanation)

    def terminate(self, cause: CarrierEnded, /) -> None:
        self.exchange.terminate(cause)

    def _on_terminated(self) -> None:
        # Work enlists and then reads this, so either the unwinding waits for it or it never starts.
        self.scheduler.halted = True
        try:
            self._start_thread("telo-unwind", self._shutdown.run)
        except RuntimeError:
            self.scheduler.soon(self._shutdown.run)

    def close(self, timeout: float, cause: CarrierEnded | None = None) -> list[str]:
        """Terminate, unwind within the timeout (law 8), and name what did not stop."""
        began, threads = time.monotonic(), python_threads()
        if timeout > 0:
            # A little early, so that the last steps are over by the time we stop waiting.
            self._shutdown.set_deadline(began + timeout * 0.95)
        self.terminate(cause or CarrierEnded(EXITED, "the carrier instance was closed"))
        if timeout > 0:
            self._shutdown.finished.wait(timeout)
            # An inverse may have stopped threads of the author's.
            self.scheduler.exiting.wait(began + timeout, threads)
        return self._shutdown.stragglers()

    def probe(self) -> dict[str, int]:
        return self.state.probe()
