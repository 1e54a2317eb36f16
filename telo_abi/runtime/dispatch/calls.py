"""One request of the kernel's, from its arrival to its one answer (law 5)."""

import functools
import time
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.messages import Message
from telo_abi.runtime.concurrency.activity import SHARDS
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import Owner
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import cancellation
from telo_abi.runtime.concurrency.work import Function, Work
from telo_abi.runtime.concurrency.workers import Lane
from telo_abi.runtime.dispatch.replies import failure_payload
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.errors import LIMIT, Cancelled, Error, failure, public_failure, refusal_of
from telo_abi.runtime.exchange.exchange import SURELY_FITS, Exchange, fits, too_large
from telo_abi.runtime.streams.incoming import Incoming
from telo_abi.runtime.streams.outgoing import Outgoing, is_live
from telo_abi.runtime.streams.stream import lowering_of
from telo_abi.runtime.streams.uploads import Uploads
from telo_abi.values._codec import encode
from telo_abi.values.errors import FrameError, pointer_of

_MAY_ANSWER_WITH_STREAMS = {"Controller.Invoke", "Controller.Provide", "Controller.Method"}


class Route:
    """What answering one type of request takes, looked up once."""

    def __init__(self, message: Message, member: str | None = None) -> None:
        assert message.reply is not None
        self.message = message
        self.decode: Callable[..., Any] = message.request.decode
        self.encode: Callable[..., bytes] = message.reply.encode
        # The member of the `ok` body that holds the work's result. None: the result is the body.
        self.member = member
        self.within: tuple[str, ...] = ("ok",) if member is None else ("ok", member)
        self.may_have_streams: bool = message.name in _MAY_ANSWER_WITH_STREAMS


class Calls:
    """The requests in flight on one carrier instance."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self._shards: list[dict[int, Call]] = [{} for _ in range(SHARDS)]
        # The ids of those that do not count towards the limit on invocations.
        self.not_invocations: set[int] = set()

    def table_for(self, id: int) -> "dict[int, Call]":
        """Where the call with that id is, if there is one."""
        shards = self._shards
        return shards[0] if len(shards) == 1 else shards[hash(id) % len(shards)]

    def every_call(self) -> "list[Call]":
        return [call for shard in self._shards for call in shard.copy().values()]

    def invocations(self) -> int:
        return sum(map(len, self._shards)) - len(self.not_invocations)


class Call(Work):
    """It is its carrier's until a handler has found the instance that it is for."""

    def set_up(self, calls: Calls, id: int, route: Route, session: Session, owner: Owner) -> None:
        """Follows `Call.__new__(Call)`, which costs half as much as a constructor."""
        self._set_up_work(owner, None, None)
        self.calls = calls
        self.id = id
        self.table: dict[int, Call] = calls.table_for(id)
        self.route = route
        self.session = session
        self.convert_result: Function | None = None
        # False for an inverse or a release, which nothing may turn away or cut short.
        self.cancellable = True
        # Whether a stopping resource turns it away.
        self.needs_admission: bool = False
        self.is_invocation = False
        self.on_failure: Callable[[], None] | None = None
        # When it arrived, if its resource has an observer.
        self.arrived: float = 0.0
        # The bytes of its request, and of its streams' chunks that came while it waited.
        self.size: int = 0
        self.incoming: Incoming | None = None
        self._outgoing: Outgoing | None = None
        self._counted_as_queued = False
        # The ways to take it out of the queues that it has been in.
        self._withdrawals: list[Callable[[], bool]] | None = None

    def describe(self) -> str:
        return f"{self.route.message.name} of {self.owner.label}"

    def admit(self, owner: Owner) -> bool:
        """Count it as running for that resource. False if the resource is stopping."""
        self.owner: Owner = owner
        self.needs_admission = True
        self.enlist_as_call()
        return not owner.activity.closed

    def attach(self, owner: Owner) -> None:
        """Make it one of the requests that go on while their resource is stopping."""
        self.owner = owner
        self.enlist(True)

    def take_streams(self, incoming: Incoming) -> None:
        """The streams that came with it are closed with it, also those that nothing reads."""
        if incoming.streams:
            self.incoming = incoming
            incoming.hand_to(self)
            self.on_end(self._close_streams)

    def _close_streams(self) -> None:
        incoming = self.incoming
        assert incoming is not None
        incoming.close() if self.owns_streams else incoming.close_unwanted()
        incoming.forget()

    def turn_away(self) -> bytes | None:
        self.cancel(self.owner.activity.reason)
        return self.fail(Cancelled(self.token.explanation))

    # Waiting to start.

    def enqueue(self, lane: Lane, function: Function, argument: Any) -> None:
        """Run it on a worker. While it waits for one, it can be cancelled."""
        channels = () if self.incoming is None else self.incoming.channels
        # With `concurrency`, the author has said how many threads it may have.
        if lane.fair and not all(channel.closed for channel in channels):
            uploads = Uploads.of(self.owner)
            start = functools.partial(self._enqueue, lane, function, argument)
            if uploads.hold(self, channels, start):
                self.wait_in(functools.partial(uploads.withdraw, self))
                return uploads.start_if_ready(self)
        self._enqueue(lane, function, argument)

    def _enqueue(self, lane: Lane, function: Function, argument: Any) -> None:
        if self.submit(lane, function, argument):
            self.wait_in(functools.partial(self.owner.scheduler.workers.withdraw, lane, self))

    def wait_in(self, withdraw: Callable[[], bool]) -> None:
        """It is in a queue. `withdraw` takes it out, and says whether it was still there."""
        with STATE:
            watch = self._withdrawals is None
            if self._withdrawals is None:
                self._withdrawals = []
            self._withdrawals.append(withdraw)
        self._count_as_queued(True)
        if watch and self.incoming is not None:
            for channel in self.incoming.channels:
                is_inline = not channel.opened
                self._on_arrival(0 if is_inline else channel.watch(self._on_arrival))
        self._check_waiting_bytes()
        cancellations = self.owner.cancellations
        if watch and self.context is not None:
            # Not its own token, since a `def` that never looks at that answers with its result.
            signal = Token()
            signal.subscribe(self._leave_queues)
            cancellations.observe(self.context["cancellation"], signal)
            source = self.context["cancellation"]["source"]
            self.on_end(functools.partial(cancellations.forget, source, signal))
        if self.cancelled_because is not None or self._is_signalled():
            self._leave_queues(None)

    def _count_as_queued(self, queued: bool) -> None:
        with STATE:
            queued = queued and not self.started and self.table.get(self.id) is self
            change = queued - self._counted_as_queued
            self._counted_as_queued = queued
            self.owner.waiting_bytes += change * self.size
        if change and self.owner.observer is not None and self.arrived:
            self.owner.observer.queued(change)

    def _on_arrival(self, size: int) -> None:
        with STATE:
            if not self._counted_as_queued:
                return
            self.size += size
            self.owner.waiting_bytes += size
        self._check_waiting_bytes()
        if (uploads := self.owner.part(Uploads)) is not None:
            uploads.start_if_ready(self)

    def _check_waiting_bytes(self) -> None:
        """A call that is the only one waiting may be of any size."""
        owner = self.owner
        if owner.waiting_bytes > max(owner.max_waiting_bytes, self.size) and self._withdraw():
            self.verdict: Error | None = Error(
                LIMIT,
                f"{owner.label} is busy, and the inputs that are waiting for it have reached"
                f" {owner.max_waiting_bytes / 2**20:g} MiB; try again later",
            )
            self._count_as_queued(False)
            owner.scheduler.soon(self._fail_unstarted)

    def mark_started(self) -> None:
        self.started = True
        if self._withdrawals is not None:
            self._count_as_queued(False)

    def _withdraw(self) -> bool:
        return any(withdraw() for withdraw in self._withdrawals or ())

    def _leave_queues(self, reason: str | None) -> None:
        if self._withdraw():
            self.owner.scheduler.soon(self._fail_unstarted)

    def _fail_unstarted(self) -> None:
        self.report(self.fail(Cancelled(self.token.explanation)))

    def cancel(self, reason: str) -> None:
        Work.cancel(self, reason)
        self._leave_queues(reason)

    # Running.

    def _is_signalled(self) -> bool:
        if self.context is None:
            return False
        state = self.context["cancellation"]
        if len(state) > 1 and state.get("cancelled"):
            return True
        signalled = self.owner.signalled
        return len(signalled) > 0 and state["source"] in signalled

    def is_cancelled(self) -> bool:
        """Makes no token unless there is reason to."""
        if self._token is None and self.cancelled_because is None and not self._is_signalled():
            return False
        return self.token.cancelled

    def begin(self) -> None:
        Work.begin(self)
        self.mark_started()
        if self.cancellable:
            owner = self.owner
            if self.calls.exchange.cause is not None:
                raise self.calls.exchange.terminated()
            if self.needs_admission and owner.activity.closed:
                self.cancel(owner.activity.reason)
            if self.is_cancelled():
                raise cancellation(self.token)

    def awaited(self) -> None:
        if self.is_cancelled():
            raise cancellation(self.token)

    def raise_latched(self) -> None:
        if self.suspension is not None:
            raise self.suspension
        if self.verdict is not None:
            raise self.verdict
        if self._token is not None and self._token.cancelled and self.cancellable:
            raise Cancelled(self._token.explanation)

    # Answering.

    def succeed(self, result: Any) -> bytes | None:
        """Retire the call with this result. If it raises, the call is still to be failed."""
        if self._token is not None or self.suspension is not None or self.verdict is not None:
            self.raise_latched()
        route, is_extended = self.route, self.calls.exchange.extended
        try:
            if self.convert_result is not None:
                result = self.convert_result(result)
        except FrameError as error:
            raise refusal_of(error, "cannot send the result") from None
        try:
            if route.member is None:
                payload = route.encode({"ok": result}, self._lower, is_extended)
            else:
                payload = encode(result, self._lower, is_extended, route.within)
        except FrameError as error:
            raise refusal_of(error, "cannot send the result", pointer_of(route.within)) from None
        if len(payload) > SURELY_FITS:
            self._check_size(payload)
        if self._outgoing is not None:
            outgoing, self._outgoing = self._outgoing, None
            outgoing.send_with(None)
        if not self.retire():
            return None
        self._answering(None)
        return payload

    def _lower(self, value: Any) -> Any:
        kind: Any = type(value)
        if not (is_live(kind) and self.route.may_have_streams):
            return lowering_of(kind)(value)
        if self._outgoing is None:
            self._outgoing = Outgoing(self.session.channels, self.owner)
        return self._outgoing.lower(value)

    def _check_size(self, payload: bytes) -> None:
        extended = self.calls.exchange.extended
        if not fits(self.id, self.route.message.name, self.session.id, payload, extended):
            raise too_large("the result", payload, extended)

    def fail(self, error: BaseException) -> bytes | None:
        """Retire the call with this failure, or with the signal that it swallowed (§10)."""
        try:
            self.raise_latched()
        except BaseException as signal:
            error = signal
        body = public_failure(error, self.describe(), self.owner.report)
        if self.on_failure is not None:
            self.on_failure()
        payload = failure_payload(self.route.message, body, self.owner, self._check_size)
        if not self.retire():
            return None
        self._answering(body["code"])
        return payload

    def pass_on(self, payload: bytes, code: str | None) -> bytes | None:
        """Retire the call with a replica's answer, which is a failure if it has a `code`."""
        if self.verdict is not None:
            return self.fail(self.verdict)
        if not self.retire():
            return None
        self._answering(code)
        return payload

    def abandon(self) -> None:
        if self.owner.activity.claim_early(self):
            body = failure(self.verdict or Cancelled(self.token.explanation))
            if self.on_failure is not None:
                self.on_failure()
            self._answering(body["code"])
            self.report(failure_payload(self.route.message, body, self.owner, self._check_size))

    def _answering(self, code: str | None) -> None:
        calls = self.calls
        if not self.is_invocation:
            calls.not_invocations.discard(self.id)
        del self.table[self.id]
        if self._withdrawals is not None:
            self._count_as_queued(False)
        if self.arrived and self.owner.observer is not None:
            self.owner.observer.answered(time.monotonic() - self.arrived, code)

    def report(self, outcome: bytes | None) -> None:
        if outcome is None:
            return
        exchange, type, scheduler = (
            self.calls.exchange,
            self.route.message.name,
            self.owner.scheduler,
        )
        if self.is_invocation and self.task is not None and scheduler.loop.has_more_to_do():
            exchange.queue_answer(self.id, type, self.session.id, outcome, scheduler.start_thread)
        else:
            exchange.send_answer(self.id, type, self.session.id, outcome)
