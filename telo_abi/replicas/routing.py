"""A pool's one queue: which replica each call goes to, and when it has a place for another."""

import functools
import itertools
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable

from telo_abi.protocol.link import EXITED
from telo_abi.replicas.messages import AWAIT_END, EntryFacts
from telo_abi.replicas.replica import Replica, in_background
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.errors import Body, Cancelled, Error
from telo_abi.runtime.loading.options import Limits
from telo_abi.values._codec import decode

# How long a handler may go on after its timeout.
OVERRUN_SECONDS = 2.0

# With no `concurrency`, a replica starts this many `def` handlers, or full batches, at once.
_THREADS = 32


class _ConcurrencySlot:
    """One call's share of a replica's `concurrency`, or one batch's."""

    def __init__(self, group: str | None, room: int, fills_until: float) -> None:
        self.group = group
        self.calls = 0
        self.room = room
        self.fills_until = fills_until


class _RoutedCall:
    """One call, from its arrival until its replica has finished with it."""

    def __init__(self, call: Call, entry: str | None, payload: bytes) -> None:
        self.call = call
        self.entry = entry
        self.payload = payload
        self.load: _Load | None = None
        self.place: _ConcurrencySlot | None = None
        # Its id at the replica, and how many answers about it are still to come from there.
        self.id = -1
        self.awaited = 1
        self.is_answered = self.is_overdue = self.has_left_batch = False


class _Load:
    """What one replica has been given."""

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.tickets: set[_RoutedCall] = set()
        # The places that are in use, in each group.
        self.places: Counter[str | None] = Counter()
        # For each batched entry, the place of the batch that was begun last.
        self.filling: dict[str | None, _ConcurrencySlot] = {}
        self.calls = 0
        self.last_turn = 0
        self.is_stuck = False
        self.on_idle: Callable[[], object] | None = None


class Router(Limiter):
    """`on_worn` is told of a replica that has had `max_calls`, and `on_stuck` of one that is stuck.

    A replica is given a call only if it can start it, so a call that waits is lost with none.
    """

    def __init__(
        self,
        instance: Instance,
        limits: Limits,
        max_calls: int | None,
        on_worn: Callable[[Replica], object],
        on_stuck: Callable[[Replica], object],
    ) -> None:
        super().__init__(instance.label, limits)
        self._instance = instance
        self._max_calls = max_calls
        self._on_worn = on_worn
        self._on_stuck = on_stuck
        # Invariant: a ticket is in `_queue` or in one load, or is over, and whoever takes it out
        # of either ends it. The first in `_queue` fits no replica in `_serving`. It guards every
        # ticket, place and load, and nothing is sent or called back under it.
        self._routing = threading.Lock()
        self._queue: OrderedDict[_RoutedCall, None] = OrderedDict()
        self._loads: dict[Replica, _Load] = {}
        self._serving: list[_Load] = []
        self._entries: dict[str | None, EntryFacts] = {}
        self._failure: str | None = None
        self._turns = itertools.count(1)
        self._has_refused = False

    # Calls.

    def submit(self, call: Call, entry: str | None, payload: bytes) -> None:
        """Raises if it may not wait. With no `entry` it takes no place, and has no timeout."""
        ticket = _RoutedCall(call, entry, payload)
        if entry is not None:
            self.start_clock(call)
        with self._routing:
            if self._failure is not None:
                raise Error(EXITED, self._failure)
            load = self._choose(ticket) or self._choose_for_descendant(ticket)
            if load is not None:
                self._assign(ticket, load)
            elif entry is not None and self.queue is not None and len(self._queue) >= self.queue:
                self._has_refused = True
                raise self.overflow()
            else:
                self._queue[ticket] = None
                # It may have filled a batch, which can start where a partial one could not.
                following = self._assign_waiting() if self._is_batched(ticket) else []
        if load is None:
            call.wait_in(functools.partial(self._withdraw_ticket, ticket))
            # If it has been sent meanwhile, `wait_in` may have taken its streams' arrivals over.
            if (load := ticket.load) is not None and call.incoming is not None:
                load.replica.channels.resume(call.incoming.channels)
            self._send(following)
        else:
            self._send([ticket])

    def _withdraw_ticket(self, ticket: _RoutedCall) -> bool:
        with self._routing:
            was_waiting = ticket in self._queue
            self._queue.pop(ticket, None)
            return was_waiting

    def _is_batched(self, ticket: _RoutedCall) -> bool:
        facts = self._entries.get(ticket.entry)
        return facts is not None and facts.max_size > 0

    def _group_of(self, ticket: _RoutedCall) -> str | None:
        """With no `concurrency`, each batched entry has places of its own."""
        return ticket.entry if self.concurrency is None and self._is_batched(ticket) else None

    def _places_for(self, ticket: _RoutedCall) -> int | None:
        """How many places a replica may have in use and still start it. None: it takes none."""
        facts = self._entries.get(ticket.entry)
        if facts is None or self.concurrency is not None:
            return facts and self.concurrency
        if facts.max_size:
            return _THREADS if len(self._queue) >= facts.max_size else 1
        # An upload may be slow, and a replica has its own bound on those.
        is_upload = ticket.call.incoming is not None and bool(ticket.call.incoming.channels)
        return None if (facts.is_async or is_upload) and self.queue is None else _THREADS

    def _filling(self, ticket: _RoutedCall, load: _Load) -> _ConcurrencySlot | None:
        place = load.filling.get(ticket.entry)
        is_open = place and place.calls and place.room and time.monotonic() < place.fills_until
        return place if is_open else None

    def _choose(self, ticket: _RoutedCall) -> _Load | None:
        """A batch that is filling, or else the least busy replica that has a place."""
        places, group, best = self._places_for(ticket), self._group_of(ticket), None
        for load in self._serving:
            if load.replica.cause is not None:
                continue
            if load.filling and self._filling(ticket, load):
                return load
            if (places is None or load.places[group] < places) and (
                best is None
                or (len(load.tickets), load.last_turn) < (len(best.tickets), best.last_turn)
            ):
                best = load
        return best

    def holders(self) -> list[Scope]:
        """The calls that hold its places. Asked under the lock, when there is none to spare."""
        return [each.call for load in self._serving for each in load.tickets if each.place]

    def _choose_for_descendant(self, ticket: _RoutedCall) -> _Load | None:
        """Law 6. With no `concurrency`, the limit is ours alone and gives way."""
        try:
            self.refuse_descendant(ticket.call)
        except RuntimeError:
            if self.concurrency is not None:
                raise
            return min(self._serving, key=lambda load: len(load.tickets))
        return None

    def _assign(self, ticket: _RoutedCall, load: _Load) -> None:
        ticket.load = load
        load.tickets.add(ticket)
        load.last_turn = next(self._turns)
        load.calls += ticket.entry is not None
        if self._places_for(ticket) is None:
            return
        place = self._filling(ticket, load) if load.filling else None
        if place is None:
            facts = self._entries[ticket.entry]
            place = _ConcurrencySlot(
                self._group_of(ticket), facts.max_size, time.monotonic() + facts.max_wait
            )
            load.places[place.group] += 1
            if facts.max_size:
                # Calls that were waiting together must be one batch, even with no `max_wait`.
                place.fills_until += 0.001
                load.filling[ticket.entry] = place
        ticket.place = place
        place.calls += 1
        place.room -= 1

    def _assign_waiting(self) -> list[_RoutedCall]:
        assigned = []
        while self._queue and (load := self._choose(ticket := next(iter(self._queue)))):
            self._assign(ticket, load)
            del self._queue[ticket]
            assigned.append(ticket)
        return assigned

    def _send(self, tickets: list[_RoutedCall]) -> None:
        for ticket in tickets:  # It grows, as calls that were cancelled give their places up.
            call, load = ticket.call, ticket.load
            assert load is not None
            replica = load.replica
            call.mark_started()
            if call.is_cancelled():
                tickets += self._finish(ticket, Cancelled(call.token.explanation))
                continue
            if call.incoming is not None:
                replica.channels.feed(call.incoming.channels)
            payload, ticket.payload = ticket.payload, b""
            take = functools.partial(self._take_answer, ticket)
            type = call.route.message.name
            ticket.id = next(replica.ids)  # Now, since the answer may overtake this thread.
            replica.send_request(type, replica.session.id, payload, take, ticket.id)
            call.token.subscribe(functools.partial(self._pass_cancellation_on, ticket))
            if self._max_calls is not None and load.calls >= self._max_calls:
                self._on_worn(replica)

    def _take_answer(self, ticket: _RoutedCall, answer: bytes | Error) -> None:
        if isinstance(answer, Error):
            return  # Its replica's end deals with it, once the cause is known.
        assert ticket.load is not None
        call = ticket.call
        # A caller that leaves a batch is answered at once, while the batch goes on.
        ticket.has_left_batch = self._is_batched(ticket) and call.is_cancelled()
        if ticket.has_left_batch or ticket.load.replica.channels.has_streams:
            self._await_end(ticket, {})
        call.keep()
        ticket.is_answered = True
        is_error = answer.startswith(b'{"error"') and call.arrived
        code = decode(answer.partition(b"\0")[0])["error"]["code"] if is_error else None
        outcome = call.pass_on(answer, code)
        # First, so that the replica has work meanwhile, and so that a caller finds the place free.
        self._count_down(ticket)
        call.report(outcome)

    def _await_end(self, ticket: _RoutedCall, body: Body) -> None:
        assert ticket.load is not None
        with self._routing:
            if ticket not in ticket.load.tickets:
                return
            ticket.awaited += 1

        def take(answer: Body | Error) -> None:
            if not isinstance(answer, Error):
                self._count_down(ticket)

        ticket.load.replica.ask_privately(AWAIT_END, {**body, "call": ticket.id}, take)

    def _pass_cancellation_on(self, ticket: _RoutedCall, _: str | None) -> None:
        """The kernel's own signal reaches every replica. This is for a stop or a timeout."""
        call = ticket.call
        if call.cancelled_because is not None:
            timeout = {} if call.verdict is None else {"timeout": call.verdict.message}
            self._await_end(ticket, {"reason": call.cancelled_because, **timeout})

    def _count_down(self, ticket: _RoutedCall) -> None:
        streams_keep_place = self.concurrency is not None and not self._is_batched(ticket)
        keeps_place = streams_keep_place or ticket.has_left_batch
        with self._routing:
            ticket.awaited -= 1
            is_over = not ticket.awaited
            if not is_over and ticket.is_answered and not keeps_place:
                self._vacate(ticket)
            following = [] if is_over else self._assign_waiting()
        self._send(self._finish(ticket, None) if is_over else following)

    def _vacate(self, ticket: _RoutedCall) -> None:
        place, ticket.place = ticket.place, None
        if place is not None and ticket.load is not None:
            place.calls -= 1
            ticket.load.places[place.group] -= not place.calls

    def _finish(self, ticket: _RoutedCall, error: BaseException | None) -> list[_RoutedCall]:
        """End a call that has had a replica. Returns those that are to be sent in its place."""
        load, call = ticket.load, ticket.call
        assert load is not None
        with self._routing:
            if ticket not in load.tickets:
                return []
            load.tickets.remove(ticket)
            self._vacate(ticket)
            following = self._assign_waiting() if self._queue else []
        if ticket.is_answered:
            call.end()
        elif error is not None:
            call.report(call.fail(error))
        if load.on_idle is not None or load.is_stuck:
            self._look_at(load)
        return following

    # Timeouts.

    def _expire(self, call: Call) -> None:
        super()._expire(call)
        if call.verdict is not None and not call.dead:
            overrun = functools.partial(self._overrun, call)
            call.on_end(self._instance.scheduler.later(OVERRUN_SECONDS, overrun))

    def _overrun(self, call: Call) -> None:
        with self._routing:
            tickets = (each for load in self._loads.values() for each in load.tickets)
            if (ticket := next((each for each in tickets if each.call is call), None)) is None:
                return
            load, ticket.is_overdue = ticket.load, True
            assert load is not None
            load.is_stuck = True
            self._serving = [each for each in self._serving if each is not load]
        self._on_stuck(load.replica)
        self._look_at(load)

    def _look_at(self, load: _Load) -> None:
        with self._routing:
            if not all(each.is_overdue for each in load.tickets):
                return
            is_stuck, on_idle, load.on_idle = bool(load.tickets), load.on_idle, None
        if is_stuck:
            why = f"a handler was still running {OVERRUN_SECONDS:g} s after its timeout"
            in_background(self._instance, load.replica.kill, why)
        elif on_idle is not None:
            on_idle()

    # Replicas.

    def add(self, replica: Replica) -> None:
        """It is ready for calls, unless it has ended already."""
        with self._routing:
            if replica.exit_reason or replica in self._loads:
                return
            self._loads[replica] = load = _Load(replica)
            self._serving.append(load)
            self._entries.update(replica.entries)
            self._failure = None
            following = self._assign_waiting()
        self._send(following)

    def drain(self, replica: Replica, on_idle: Callable[[], object]) -> None:
        """Give it no more calls, and call back once it has none, unless it is killed first."""
        with self._routing:
            if (load := self._loads.get(replica)) is not None:
                self._serving = [each for each in self._serving if each is not load]
                load.on_idle = on_idle
        if load is not None:
            self._look_at(load)

    def remove(self, replica: Replica) -> int:
        """It has ended. Fail the calls that it was running, and say how many it was ever given."""
        with self._routing:
            if (load := self._loads.pop(replica, None)) is None:
                return 0
            self._serving = [each for each in self._serving if each is not load]
            tickets, load.on_idle, load.is_stuck = list(load.tickets), None, False
        for ticket in tickets:
            self._send(self._finish(ticket, Error(EXITED, replica.exit_reason)))
        return load.calls

    def fail(self, cause: str) -> None:
        """No replica is coming. Fail the calls that wait, and each later one until `add`."""
        with self._routing:
            self._failure = cause
            waiting, self._queue = self._queue, OrderedDict()
        for ticket in waiting:
            ticket.call.report(ticket.call.fail(Error(EXITED, cause)))

    def take_demand(self) -> bool:
        """Whether any call is waiting for a place, or has been refused one since the last time."""
        with self._routing:
            has_refused, self._has_refused = self._has_refused, False
            return has_refused or bool(self._queue)

    def counts_of(self, replica: Replica) -> tuple[int, int]:
        """How many calls it is running, and how many it has been given in all."""
        load = self._loads.get(replica)
        return (0, 0) if load is None else (len(load.tickets), load.calls)
