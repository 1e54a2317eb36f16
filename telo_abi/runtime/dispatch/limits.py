"""A resource's own limits on its calls: how many run, how many wait, and for how long."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable

from telo_abi.runtime.concurrency.locations import is_any_thread_being_debugged
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.errors import LIMIT, TIMEOUT, Error
from telo_abi.runtime.loading.options import Limits
from telo_abi.runtime.streams.channels import Channels, Inbound

# Starts a call that has waited, on a worker or in a task.
Start = Callable[[], object]

# While calls wait, this often we look for streams that keep a place and are not moving.
POLL_SECONDS = 0.5


class Limiter:
    """A call keeps its place until its handler, and any stream that it returned, have ended."""

    def __init__(self, label: str, limits: Limits) -> None:
        self.concurrency: int | None = limits.concurrency
        self.queue: int | None = limits.queue
        self.timeout: float | None = limits.timeout
        self._label = label
        # Invariant: a call waits only while `concurrency` others hold a place.
        self._lock = threading.Lock()
        self._holders: set[Scope] = set()
        self._waiting: OrderedDict[Scope, Start] = OrderedDict()
        self._is_watching = False

    def start_clock(self, call: Call) -> None:
        """Have the call time out, counting from now."""
        if self.timeout is not None:
            expire = functools.partial(self._expire, call)
            call.on_end(call.owner.scheduler.later(self.timeout, expire))

    def _expire(self, call: Call) -> None:
        if call.verdict is None and not call.dead and not is_any_thread_being_debugged():
            explanation = f"a call of {self._label} passed its timeout of {self.timeout:g} s"
            call.verdict = Error(TIMEOUT, explanation)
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
                self.watch_streams(call, call.session.channels)
                if self.queue is not None and len(self._waiting) >= self.queue:
                    raise self.overflow()
                self._waiting[call] = start
        call.on_end(functools.partial(self._give_place_up, call))
        if not has_room:
            call.wait_in(functools.partial(self._withdraw, call))
        return has_room

    def start_batch(self, batch: Scope, channels: Channels, start: Start) -> None:
        """A batch takes one place, as a call does. Its own callers were counted as they queued."""
        batch.on_end(functools.partial(self._give_place_up, batch))
        with self._lock:
            if self.concurrency is not None and len(self._holders) >= self.concurrency:
                self._waiting[batch] = start
                return self.watch_streams(batch, channels)
            self._holders.add(batch)
        start()

    def watch_streams(self, call: Scope, channels: Channels) -> None:
        """This call has found no place. A stream that is not moving would keep one for ever."""
        if not self._is_watching:
            self._is_watching = True
            look = functools.partial(self.close_idle_streams, channels)
            call.owner.scheduler.later(POLL_SECONDS, look)

    def close_idle_streams(self, channels: Channels) -> None:
        with self._lock:
            holders, following = self._holders.copy(), next(iter(self._waiting), None)
            self._is_watching = False
            if following is not None:
                self.watch_streams(following, channels)
        answered = {it for it in holders if isinstance(it, Call) and it.table.get(it.id) is not it}
        for channel in channels.open.copy().values():
            # A stream in a dispatch's inputs may be unread only because that call is waiting.
            keepers = holders if isinstance(channel, Inbound) else answered
            if channel.origin is not None and not keepers.isdisjoint(channel.origin.lineage()):
                channel.close_if_overdue()

    def _withdraw(self, call: Call) -> bool:
        with self._lock:
            return self._waiting.pop(call, None) is not None

    def _give_place_up(self, call: Scope) -> None:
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
