"""The controller's end of one carrier instance: every inbound message is checked here (§3.5)."""

import inspect
import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import Scope
from telo_abi.concurrency.waiting import Waiter, forbid_on_loop
from telo_abi.concurrency.watchdog import Watchdog
from telo_abi.concurrency.workers import StartThread, Workers, start_daemon
from telo_abi.dispatch.calls import Call
from telo_abi.dispatch.children import Children
from telo_abi.dispatch.handshake import HANDSHAKES
from telo_abi.dispatch.instances import Instance
from telo_abi.dispatch.notifications import NOTICES, receive_chunk
from telo_abi.dispatch.requests import HANDLERS
from telo_abi.dispatch.sessions import Session
from telo_abi.dispatch.unwinding import Unwinding
from telo_abi.errors import LIMIT, Body, Violation
from telo_abi.exchange.exchange import SURELY_FITS, Exchange, fits
from telo_abi.loading.sources import Selector
from telo_abi.logs.routing import BRIDGE
from telo_abi.protocol.link import EXITED, MAX_ID, Chunk, Link, Severed
from telo_abi.protocol.messages import CONTROLLER, GENERATION, MESSAGES, Message
from telo_abi.values.errors import FrameError

if TYPE_CHECKING:
    from telo_abi.concurrency.loop import EventLoop

MAX_INVOCATIONS = 65_536

_INVOKE = MESSAGES["Controller.Invoke"]
_ROUTES = {name: (MESSAGES[name], handler) for name, handler in HANDLERS.items()}


class Dispatcher(Exchange):
    # A notification has no answer in which generation 3's adapter could refuse a channel.
    carries_channels = True

    def __init__(
        self,
        catalog: Selector,
        link: Link,
        make_context: Callable[[Instance], Any],
        *,
        guest: bool = False,
        start_thread: StartThread | None = None,
    ) -> None:
        super().__init__(link)
        self.catalog = catalog
        self.make_context = make_context
        self.guest = guest
        self.generation: int | None = None  # the kernel's, once it has said hello
        self.sessions: dict[str, Session] = {}
        self.calls: dict[int, Call] = {}
        self.background: set[Scope] = set()  # stream producers and detached work
        self.threads: dict[object, tuple[str, int | None]] = {}
        self.children = Children(self)
        self.workers = Workers(self.start_thread)
        self.watchdog = Watchdog(self)
        self.started_loop: EventLoop | None = None
        self._start_thread = start_thread or start_daemon
        self._errands: set[int] = set()
        self._unwinding = Unwinding(self)
        # Guards the starting of the loop, and `_loggers`, against `stop_threads`.
        self._lock = threading.Lock()
        self._stopped = False
        self._loggers: set[logging.Logger] = set()
        if not guest:
            self.capture_logs(logging.root)

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool, /
    ) -> bytes | None:
        if self.cause is not None:
            raise self.severed()
        route = _ROUTES.get(type)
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
            message, handler = route
            body = message.request.decode(payload)
            call = Call(self, id, message, within)
            if self.calls.setdefault(id, call) is not call:
                raise Violation("a request with that id is outstanding")
        except (Violation, FrameError) as fault:
            self.refuse(f"refused the request {id}, {type}: {fault}")
        # Read after recording, so that either the unwinding waits for this call or it never starts.
        if self.cause is not None:
            del self.calls[id]
            raise self.severed()
        try:
            if message is not _INVOKE:
                self._count_errand(call)
            elif len(self.calls) > MAX_INVOCATIONS + len(self._errands):
                within.instance(body["instance"])
                return call.reject(LIMIT, f"{MAX_INVOCATIONS:,} invocations are in flight already")
            answer = handler(call, body, lent)
        except Violation as fault:
            self.calls.pop(id, None)
            self.refuse(f"refused the request {id}, {type}: {fault}")
        except Exception as error:
            answer = call.fail(error)
        if self.cause is not None:
            raise self.severed()
        return answer

    def _count_errand(self, call: Call) -> None:
        """A request that is not an invocation does not count towards their limit."""
        self._errands.add(call.id)
        call.errands = self._errands

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        if self.cause is not None:
            raise self.severed()
        try:
            message = self._check_envelope(id, type, session, payload, is_request=False)
            within = self._session(session)
            body = message.request.decode(payload)
            if body.get("session", session) != session:
                raise Violation(f"its body names another session, {body['session']!r}")
            if type == "Channel.Data":
                receive_chunk(within, body, b"" if chunk is None else chunk)
            elif chunk is not None:
                raise Violation("only Channel.Data carries a chunk")
            else:
                NOTICES[type](within, body)
        except (Violation, FrameError) as fault:
            self.refuse(f"refused the notification {id}, {type}: {fault}")

    def _check_envelope(
        self, id: int, type: str, session: str | None, payload: bytes, *, is_request: bool
    ) -> Message:
        message = MESSAGES.get(type)
        if message is None:
            raise Violation(f"generation {GENERATION} has no message of that type")
        if message.direction == CONTROLLER:
            raise Violation("it travels from controller to kernel, the other direction")
        if (message.reply is not None) != is_request:
            raise Violation(f"that type is a {'notification' if is_request else 'request'}")
        if id & 1 or not 0 <= id <= MAX_ID:
            raise Violation("the kernel's ids are even, and at most 2^53-1")
        if id in self.calls:
            raise Violation("a request with that id is outstanding")
        if len(payload) > SURELY_FITS and not fits(id, type, session, payload):
            raise Violation("it does not fit a 16 MiB frame")
        return message

    def _session(self, id: str | None) -> Session:
        session = None if id is None else self.sessions.get(id) or self.children.admit(id)
        if session is None:
            raise Violation("it names no session" if id is None else f"no session {id!r} is open")
        return session

    def _shake_hands(self, message: Message, session: str | None, payload: bytes) -> bytes:
        reply: Body = HANDSHAKES[message.name](self, session, message.request.decode(payload))
        assert message.reply is not None
        return message.reply.encode(reply)

    def start_thread(self, name: str, target: Callable[[], None]) -> None:
        def run() -> None:
            self.threads[run] = (name, threading.get_ident())
            try:
                target()
            finally:
                del self.threads[run]

        self.threads[run] = (name, None)
        try:
            self._start_thread(name, run)
        except BaseException:
            del self.threads[run]
            raise

    @property
    def loop(self) -> "EventLoop":
        if self.started_loop is None:
            from telo_abi.concurrency.loop import EventLoop

            with self._lock:
                if self._stopped:
                    raise self.lost()
                if self.started_loop is None:
                    self.started_loop = EventLoop(self.start_thread, self.watchdog.wake)
                    self.watchdog.loop = self.started_loop
        return self.started_loop

    def complete(self, scope: Scope, outcome: Any) -> Any:
        """What an author's function returned to a thread, awaited on the loop if it must be."""
        if not inspect.isawaitable(outcome):
            return outcome
        forbid_on_loop("waiting for an `async def` here", "a plain `def`")
        waiter = Waiter()

        async def finish() -> None:
            try:
                waiter.settle(await outcome)
            except BaseException as error:
                waiter.settle(error=error)

        self.loop.spawn(scope, finish)
        self.loop.wait_for(waiter)
        if waiter.error is not None:
            if (
                inspect.iscoroutine(outcome)
                and inspect.getcoroutinestate(outcome) == "CORO_CREATED"
            ):
                outcome.close()  # The loop had closed. Python would warn that we forgot it.
            raise waiter.error
        return waiter.value

    def capture_logs(self, logger: logging.Logger) -> None:
        with self._lock:
            if logger not in self._loggers and not self._stopped:
                self._loggers.add(logger)
                BRIDGE.attach(logger)

    def on_severed(self) -> None:
        try:
            self._start_thread("telo-unwind", self._unwinding.run)
        except RuntimeError:
            self.workers.submit(self.workers.control, self._unwinding.run)

    def stop_threads(self) -> None:
        with self._lock:
            self._stopped = True
            while self._loggers:
                BRIDGE.detach(self._loggers.pop())
        self.workers.stop()
        self.watchdog.stop()
        if self.started_loop is not None:
            self.started_loop.stop()

    def close(self, timeout: float, cause: Severed | None = None) -> list[str]:
        """Sever, unwind within the timeout (law 8), and name what did not stop."""
        unwinding = self._unwinding
        if timeout > 0:
            # A little early, so that the last steps are over by the time we stop waiting.
            unwinding.deadline = time.monotonic() + timeout * 0.9
        self.sever(cause or Severed(EXITED, "the carrier instance was closed"))
        if timeout > 0:
            unwinding.finished.wait(timeout)
        return unwinding.stragglers()

    def probe(self) -> dict[str, int]:
        """What is live, as plain data (law 11)."""
        sessions = list(self.sessions.copy().values())
        instances = [each for session in sessions for each in session.instances.copy().values()]
        return {
            "sessions": sum(not each.run or each.run.exit_code is None for each in sessions),
            "instances": len(instances),
            "calls": len(self.calls),
            "requests": len(self.pending),
            "background": len(self.background),
            "channels": sum(len(each.channels.open) for each in sessions),
            "chains": sum(len(each.effects.chains) for each in instances),
            "inverses": sum(len(each.effects.inverses) for each in instances),
            "mirrors": sum(len(each.mirrors.observers) for each in sessions),
            "signals": sum(len(each.mirrors.signalled) for each in sessions),
            "threads": len(self.threads),
        }
