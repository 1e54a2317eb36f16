"""One request of the kernel's, from its arrival to its one answer (law 5)."""

import functools
import threading
from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import CURRENT, Scope
from telo_abi.concurrency.waiting import cancellation
from telo_abi.concurrency.workers import Lane
from telo_abi.errors import (
    CANCELLED,
    FUNCTION_FAILED,
    SUSPENDED,
    Body,
    Cancelled,
    Error,
    failure,
    refusal_of,
)
from telo_abi.exchange.exchange import SURELY_FITS, fits, too_large
from telo_abi.protocol.messages import Message
from telo_abi.streams.stream import HoldsStream, Outgoing, lower_result
from telo_abi.values.errors import INPUT_INVALID, FrameError

if TYPE_CHECKING:
    from telo_abi.concurrency.loop import Interrupter
    from telo_abi.dispatch.dispatcher import Dispatcher
    from telo_abi.dispatch.sessions import Session

Work = Callable[[Any], Any]

_LEAVE_A_CALLABLE_UNCHANGED = {CANCELLED, SUSPENDED, FUNCTION_FAILED, INPUT_INVALID}
_MAY_ANSWER_WITH_STREAMS = {"Controller.Invoke", "Controller.Provide"}


class Call(Scope):
    """Its `instance` is set by the handlers that run an author's code."""

    # The member of the `ok` body that holds the work's result. None: the result is the body.
    member: str | None = None
    # False for an inverse or a release, which a cancellation must not cut short.
    cancellable = True
    # The ids in flight that are not invocations, if this is one of them.
    errands: set[int] | None = None
    _working = False
    _interrupter: "Interrupter | None" = None

    def __init__(
        self, dispatcher: "Dispatcher", id: int, message: Message, session: "Session"
    ) -> None:
        self.dispatcher = dispatcher
        self.id = id
        self.message = message
        self.session = session

    def describe(self) -> str:
        name = self.message.name
        return f"{name} of {self.instance.label}" if hasattr(self, "instance") else name

    def run(self, work: Work, argument: Any) -> bytes | None:
        """Do the work on this thread. None if it turned out to be a coroutine."""
        self.thread = threading.get_ident()
        outer = CURRENT.set(self)
        try:
            self._raise_if_signalled()
            result = work(argument)
            if type(result) is not CoroutineType:
                return self.succeed(result)
            # A decorator's plain wrapper around an `async def`.
            self.spawn(lambda coroutine: coroutine, result)
            return None
        except BaseException as error:
            return self.fail(error)
        finally:
            CURRENT.reset(outer)

    def _raise_if_signalled(self) -> None:
        """Makes no token unless there is reason to."""
        if self.context is not None:
            state = self.context["cancellation"]
            if len(state) > 1 or state["source"] in self.session.mirrors.signalled:
                self._raise_if_cancelled()

    def _raise_if_cancelled(self) -> None:
        if self.token.cancelled:
            raise cancellation(self.token)

    def submit(self, lane: Lane, work: Work, argument: Any = None) -> None:
        """Do the work on a worker."""
        self.dispatcher.workers.submit(lane, functools.partial(self._on_worker, work, argument))

    def _on_worker(self, work: Work, argument: Any) -> None:
        if self.dispatcher.cause is not None and self.cancellable:
            self.fail(self.dispatcher.severed())
        elif (payload := self.run(work, argument)) is not None:
            self.answer(payload)

    def spawn(self, work: Callable[[Any], Awaitable[Any]], argument: Any = None) -> None:
        """Do the work in a task."""
        self.dispatcher.loop.spawn(self, self._in_task, work, argument)

    async def _in_task(self, work: Callable[[Any], Awaitable[Any]], argument: Any) -> None:
        try:
            if self._token is not None or self.instance.root.token.cancelled:
                self._raise_if_cancelled()
            self._raise_if_signalled()
            # Only a task that outlasts its first step can be interrupted, and many do not.
            self._working = True
            self.dispatcher.loop.post(self._make_interruptible)
            try:
                result = await work(argument)
            finally:
                self._working = False
                if self._interrupter is not None:
                    self._interrupter.withdraw()
            self._raise_if_signalled()
            payload = self.succeed(result)
        except BaseException as error:
            payload = self.fail(error)
        self.answer(payload)
        if self.home is not None:
            await self.home.linger()

    def _make_interruptible(self) -> None:
        if self._working:
            self._interrupter = self.dispatcher.loop.interrupt_on(self.token, self.task)

    def answer(self, payload: bytes) -> None:
        self.dispatcher.send_answer(self.id, self.message.name, self.session.id, payload)

    def raise_latched(self) -> None:
        if self.suspension is not None:
            raise self.suspension
        if self._token is not None and self._token.cancelled and self.cancellable:
            raise Cancelled(self._token.account)

    def succeed(self, result: Any) -> bytes:
        """Retire the call with this result. If it raises, the call is still to be failed."""
        if self._token is not None or self.suspension is not None:
            self.raise_latched()
        reply = {"ok": result if self.member is None else {self.member: result}}
        outgoing = None
        try:
            try:
                payload = self._encode(reply, lower_result)
            except HoldsStream:
                outgoing = Outgoing(self.session, self.message.name in _MAY_ANSWER_WITH_STREAMS)
                payload = self._encode(reply, outgoing.lower)
        except FrameError as error:
            prefix = "/ok" if self.member is None else f"/ok/{self.member}"
            raise refusal_of(error, "cannot send the result", prefix) from None
        if outgoing is not None:
            outgoing.open()
            outgoing.start(self.instance, self)
        self._retire()
        return payload

    def fail(self, error: BaseException) -> bytes:
        """Retire the call with this failure, or with the signal that it swallowed (§10)."""
        try:
            self.raise_latched()
        except BaseException as signal:
            error = signal
        body = failure(error)
        if self.message.name == "Callable.Call":
            body = self._as_function_failure(body)
        try:
            payload = self._encode({"error": body}, lower_result)
        except BaseException as fault:
            # The code and the message must arrive, whatever is wrong with the data.
            if isinstance(fault, FrameError):
                fault = refusal_of(fault, "its data was left out", "/error/data")
            why = "a stream cannot be part of it" if isinstance(fault, HoldsStream) else None
            message = f"{body['message']} ({why or failure(fault)['message']})"
            payload = self._encode({"error": {"code": body["code"], "message": message}}, None)
        self._retire()
        return payload

    def _as_function_failure(self, body: Body) -> Body:
        if body["code"] in _LEAVE_A_CALLABLE_UNCHANGED:
            return body
        detail = body.get("data", {})
        if not isinstance(detail, dict):
            detail = {"data": detail}
        name = self.instance.handle["ref"]["name"]
        data = {**detail, "function": name, "code": body["code"], "message": body["message"]}
        return {"code": FUNCTION_FAILED, "message": body["message"], "data": data}

    def _encode(self, reply: Body, lower: Callable[[Any], Any] | None) -> bytes:
        message = self.message
        payload: bytes = message.reply.encode(reply, lower)  # type: ignore[union-attr]
        if len(payload) > SURELY_FITS and not fits(self.id, message.name, self.session.id, payload):
            raise too_large("the result", payload)
        return payload

    def _retire(self) -> None:
        try:
            self.end()
        finally:
            if self.errands is not None:
                self.errands.discard(self.id)
            del self.dispatcher.calls[self.id]

    def reject(self, code: str, message: str) -> bytes:
        return self.fail(Error(code, message))
