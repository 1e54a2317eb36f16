"""A resource's own limits on its calls: how many run, how many wait, and for how long."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable

from telo_abi.runtime.concurrency.locations import is_any_thread_being_debugged
from telo_abi.runtime.concurrency.scopes import Owner, Scope
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.errors import LIMIT, TIMEOUT, Error
from telo_abi.runtime.loading.decorators import Limits

# Starts a call that has waited, on a worker or in a task.
Start = Callable[[], object]

# After this long, streams that keep every place are named.
STREAMS_SECONDS = 10.0


class Limiter:
    """A call keeps its place until its handler, and any stream that it returned, have ended."""

    def __init__(self, label: str, limits: Limits) -> None:
        self.concurrency: int | None = limits.concurrency
        self.queue: int | None = limits.queue
        self.timeout: float | None = limits.timeout
        self._label = label
        # Invariant: a call waits only while `concurrency` others hold a place.
        self._lock = threading.Lock()
        self._holders: set[Call] = set()
        self._waiting: OrderedDict[Call, Start] = OrderedDict()
        self._may_watch_streams = self.timeout is None

    def start_clock(self, call: Call) -> None:
        """Have the call time out, counting from now."""
        if self.timeout is not None:
            expire = functools.partial(self._expire, call)
            call.on_end(call.owner.scheduler.later(self.timeout, expire))

    def _expire(self, call: Call) -> None:
        if call.verdict is None and not call.dead and not is_any_thread_being_debugged():
            account = f"a call of {self._label} passed its timeout of {self.timeout:g} s"
            call.verdict = Error(TIMEOUT, account)
            call.cancel("it passed its timeout")
            call.abandon()

    def take_place(self, call: Call, start: Start) -> bool:
        """True if it may start now. Otherwise it waits, or this raises."""
        if self.concurrency is None:
            return True
        with self._lock:
            has_room = len(self._holders) < self.concurrency
            if has_room:
                self._holders.add(call)
            else:
                self.refuse_descendant(call)
                self._watch_streams(call.owner)
                if self.queue is not None and len(self._waiting) >= self.queue:
                    raise self.overflow()
                self._waiting[call] = start
        call.on_end(functools.partial(self._give_place_up, call))
        if not has_room:
            call.wait_in(functools.partial(self._withdraw, call))
        return has_room

    def _watch_streams(self, owner: Owner) -> None:
        """A kernel need not close a stream that nobody reads, and its place is then never free."""

        def look(holders: set[Call]) -> None:
            with self._lock:
                unanswered = any(it.table.get(it.id) is it for it in holders)
                is_missed = bool(self._waiting) or self.queue == 0
                if holders != self._holders or unanswered or not is_missed:
                    self._may_watch_streams = True
                    return self._watch_streams(owner) if self._waiting else None
            owner.report(
                f"{self._label} has had no place for a call for {STREAMS_SECONDS:g} s, since"
                " streams that it returned are still open; read or close each, or set `timeout`"
            )

        if self._may_watch_streams:
            self._may_watch_streams = False
            owner.scheduler.later(STREAMS_SECONDS, functools.partial(look, self._holders.copy()))

    def _withdraw(self, call: Call) -> bool:
        with self._lock:
            return self._waiting.pop(call, None) is not None

    def _give_place_up(self, call: Call) -> None:
        with self._lock:
            if call not in self._holders:
                return
            self._holders.remove(call)
            if not self._waiting:
                return
            following, start = self._waiting.popitem(last=False)
            self._holders.add(following)
        start()

    def overflow(self) -> Error:
        """The refusal of a call that finds the queue full."""
        message = f"{self._label} is busy, and its queue of {self.queue} is full; try again later"
        return Error(LIMIT, message)

    def holders(self) -> list[Scope]:
        """The scopes that hold its places, if there is none to spare."""
        holders: list[Scope] = list(self._holders.copy())
        return holders if self.concurrency is not None and len(holders) >= self.concurrency else []

    def refuse_dispatch_from(self, scope: Scope) -> None:
        """Law 6, for code in this scope that is about to invoke this resource."""
        if not set(self.holders()).isdisjoint(scope.lineage()):
            raise self._deadlock()

    def refuse_descendant(self, call: Call) -> None:
        """Law 6, for a call that one of the holders has caused through other resources."""
        parent = (call.context or {}).get("parentInvocationId")
        if parent is None:
            return
        held = {each.context and each.context.get("invocationId") for each in self.holders()}
        seen = set()
        while parent is not None and parent not in seen:
            if parent in held:
                raise self._deadlock()
            seen.add(parent)
            parent = call.session.shared.dispatching.get(parent)

    def _deadlock(self) -> RuntimeError:
        return RuntimeError(
            f"{self._label} dispatches to itself at its limit of {self.concurrency}, and could wait"
            " for ever; write a plain call of the method, or raise `concurrency`"
        )
