"""A method call between two resources of one session, for a kernel that cannot carry it.

It is a `Call` like any other, whose answer goes to the caller instead of the kernel.
"""

import contextvars
import functools
import itertools
import secrets
import weakref
from collections.abc import Callable
from typing import Any, Self, cast

from telo_abi.protocol.messages import EXTENDED
from telo_abi.runtime.concurrency.scopes import Scope, live_scope
from telo_abi.runtime.concurrency.waiting import Waiter, cancellation, run_blocking
from telo_abi.runtime.concurrency.work import Work
from telo_abi.runtime.dispatch import invocations
from telo_abi.runtime.dispatch.calls import Call, Route
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import SCOPE_CLOSED, Body, Error, public_failure, refusal_of
from telo_abi.runtime.streams.stream import Stream, lower_plain
from telo_abi.values.errors import FrameError
from telo_abi.values.plain_json import as_received

_METHOD = EXTENDED["Controller.Method"]
_ROUTE = Route(_METHOD, "result")
# The kernel's ids are never negative.
_IDS = itertools.count(-1, -1)


async def call_locally(caller: Instance, target: str, request: Body) -> Any:
    scope, state = live_scope(caller), cast(CarrierState, caller.carrier)
    call = _LocalCall.__new__(_LocalCall)

    def start(answer: Waiter) -> Callable[[], None]:
        if (callee := caller.shared.instances.get(target)) is None:
            raise Error(SCOPE_CLOSED, "the resource has been torn down")
        call.set_up(state.calls, next(_IDS), _ROUTE, state.sessions[caller.shared.session], callee)
        call.parent = call.caller = scope
        call.answer, call.is_invocation = answer, True
        args = _copy(request["args"], scope, call)
        body = {**request, "args": args, "instance": target, "context": scope.context}
        call.table[call.id] = call
        try:
            call.report(invocations.method(call, body, False))
        except Exception as error:
            call.report(call.fail(error))
        return functools.partial(call.cancel, "its caller was cancelled")

    await caller.client.sender.ask_locally("Dispatch.Method", start)
    return call.result


class _LocalCall(Call):
    caller: Scope
    answer: Waiter
    result: Any = None

    def succeed(self, result: Any) -> bytes | None:
        self.raise_latched()
        convert, self.convert_result = self.convert_result, None
        try:
            self.result = _copy(result if convert is None else convert(result), self, self.caller)
        except FrameError as error:
            raise refusal_of(error, "cannot send the result") from None
        return super().succeed(None)

    def report(self, outcome: bytes | None) -> None:
        if outcome is not None and _METHOD.reply is not None:
            self.answer.settle(_METHOD.reply.decode(outcome))


def _copy(value: Any, origin: Scope, reader: Scope) -> Any:
    """What the other end would have got through a kernel. Nothing mutable is shared."""
    streams: dict[str, Stream[Any]] = {}

    def lower(each: Any) -> Any:
        if not isinstance(each, Stream):
            return lower_plain(each)
        streams[name := secrets.token_hex()] = each
        return name

    def restored(each: Any) -> Any:
        if type(each) is dict:
            return {key: restored(member) for key, member in each.items()}
        if type(each) is list:
            return list(map(restored, each))
        if type(each) is str and each in streams:
            (producer := _Producer(origin, streams[each])).start()
            return Stream(_Reader(producer, reader))
        return each

    copy = as_received(value, lower)
    return restored(copy) if streams else copy


class _Producer(Work):
    """Pulls a stream in the scope that sent it, one item ahead of its reader."""

    def __init__(self, origin: Scope, stream: Stream[Any]) -> None:
        super().__init__(origin.owner, origin.context, origin)
        self.variables = contextvars.copy_context()
        # Settled with an item, a waiter to settle once that is taken, and the next of these.
        self.first = self._slot = Waiter()
        self._stream = stream
        self._origin = origin

    def start(self) -> None:
        if not self._origin.is_root:
            self._origin.keep()
            self.on_end(self._origin.end)
        self.started = True
        self.enlist(False)
        if self._stream._pieces is None:
            self.spawn(self._pull, None)
        else:
            self.submit(self.owner.streams, self._pull_in_thread, None)

    def _pull_in_thread(self, _: None) -> None:
        run_blocking(self._pull(None), "a stream", "an async source")

    async def _pull(self, _: None) -> None:
        dump = self._stream._dump
        try:
            async for item in self._stream:
                copy = as_received(item if dump is None else dump(item), lower_plain)
                slot, taken, self._slot = self._slot, Waiter(), Waiter()
                slot.settle((copy, taken, self._slot))
                await taken.wait(self.token)
                if self.token.cancelled:
                    raise cancellation(self.token)
        finally:
            self.stop_interrupting()
            if hasattr(self._stream._source, "aclose"):
                await self._stream._source.aclose()
            else:
                self._stream.close()

    def succeed(self, result: Any) -> None:
        self.retire()
        self._slot.settle(None)

    def fail(self, error: BaseException) -> None:
        body = public_failure(self._origin.verdict or error, self.describe(), self.owner.report)
        self.retire()
        self._slot.settle(None, Error(body["code"], body["message"], body.get("data")))


class _Reader:
    def __init__(self, producer: _Producer, scope: Scope) -> None:
        self._slot, self._owner = producer.first, scope.owner
        self.close = functools.partial(producer.cancel, "the stream's reader has left")
        weakref.finalize(self, self._owner.scheduler.soon, self.close).atexit = False
        if not scope.is_root:
            scope.on_end(self.close)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        arrived = await self._slot.wait(live_scope(self._owner).token)
        if arrived is None:
            raise StopAsyncIteration
        item, taken, self._slot = arrived
        taken.settle()
        return item
