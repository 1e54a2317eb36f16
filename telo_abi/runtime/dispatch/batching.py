"""Gathering calls into batches, and giving each caller its own result."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Mapping, Set, Sized
from typing import Any

from telo_abi.runtime.concurrency.scopes import Owner, Scope
from telo_abi.runtime.concurrency.work import PAUSED, Work, as_it_is
from telo_abi.runtime.concurrency.workers import Job, Lane
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.errors import PANIC, Cancelled, Error
from telo_abi.runtime.loading.entries import Batch, Entry
from telo_abi.runtime.loading.options import Limits
from telo_abi.values.lowering import lower
from telo_abi.values.registry import registration_for

# With no `concurrency`, this many full batches may run at once.
_MOST_BATCHES = 32


class Batcher(Limiter):
    """Here `concurrency` counts batches. Without it, only a full batch starts beside another."""

    def __init__(
        self, owner: Instance, limits: Limits, entry: Entry, batch: Batch, shared: Limiter | None
    ) -> None:
        """`shared` has the places of a resource that has other handlers too."""
        super().__init__(owner.label, limits)
        self._owner = owner
        self._entry = entry
        self._shared = shared
        self._batch = batch
        self._max_size: int = batch.settings.max_size
        self._max_wait: float = batch.settings.max_wait
        self._for_partial = self.concurrency or 1
        self._for_full = self.concurrency or _MOST_BATCHES
        # One thread converts the inputs, so that they keep their order.
        self._converting = Lane(1)
        # Invariant: `_filling` holds no batch that may start, and a timer is set for its first.
        self._filling_lock = threading.Lock()
        self._unbatched: set[Call] = set()
        self._filling: dict[Call, tuple[Any, float]] = {}
        # Each running batch, and whether a partial one has to wait for it.
        self._running: dict[_RunningBatch, bool] = {}
        self._stop_timer: Job | None = None

    def holders(self) -> list[Scope]:
        """The running batches, if no other could start."""
        running: list[Scope] = list(self._running.copy())
        return running if len(running) >= self._for_partial else []

    def batch_with(self, id: int) -> Scope | None:
        """The running batch that has the call with that id, even if it has been answered early."""
        with self._filling_lock:
            running = list(self._running)
        return next((batch for batch in running if batch.has_call(id)), None)

    def refuse_dispatch_from(self, scope: Scope) -> None:
        """With no `concurrency` it has no limit to be at, so the batch stands aside instead."""
        if self.concurrency is not None:
            return super().refuse_dispatch_from(scope)
        lineage = scope.lineage()
        with self._filling_lock:
            self._running |= {each: False for each in self._running if each in lineage}
        self._start_what_is_due()

    def refuse_descendant(self, call: Call) -> None:
        """Never, since a batch has no invocation of its own to descend from."""

    def add(self, call: Call, inputs: Any) -> None:
        """Raises if the queue is full."""
        with self._filling_lock:
            room = self._max_size * max(0, self._for_partial - sum(self._running.values()))
            if self.queue is not None and len(self._unbatched) >= self.queue + room:
                raise self.overflow()
            self._unbatched.add(call)
        call.on_end(functools.partial(self._unbatched.discard, call))
        call.convert_result = self._batch.convert_result
        if self._batch.convert_input is None:
            self._join(call, inputs)
        else:
            call.enqueue(self._converting, functools.partial(self._convert, call), inputs)

    def _convert(self, call: Call, inputs: Any) -> Any:
        assert self._batch.convert_input is not None
        converted = self._batch.convert_input(inputs)
        call.started, call.variables = False, None
        self._join(call, converted)
        return PAUSED

    def _join(self, call: Call, converted: Any) -> None:
        with self._filling_lock:
            self._filling[call] = (converted, time.monotonic() + self._max_wait)
        call.wait_in(functools.partial(self._leave, call))
        self._start_what_is_due()

    def _leave(self, call: Call) -> bool:
        with self._filling_lock:
            return self._filling.pop(call, None) is not None

    def _start_what_is_due(self) -> None:
        while (batch := self._next_batch()) is not None:
            start = functools.partial(batch.start, self._entry)
            if self._shared is None:
                start()
            else:
                self._shared.start_batch(batch, self._owner.shared.channels, start)

    def _next_batch(self) -> "_RunningBatch | None":
        with self._filling_lock:
            is_full = len(self._filling) >= self._max_size
            places = self._for_full if is_full else self._for_partial
            if not self._filling or sum(self._running.values()) >= places:
                return None
            left = next(iter(self._filling.values()))[1] - time.monotonic()
            if left > 0 and not is_full:
                if self._stop_timer is None:
                    self._stop_timer = self._owner.scheduler.timers.call_later(
                        left, self._on_timer
                    ).cancel
                return None
            if self._stop_timer is not None:
                self._stop_timer()
                self._stop_timer = None
            calls = list(itertools.islice(self._filling, self._max_size))
            members = {call: self._filling.pop(call)[0] for call in calls}
            self._unbatched.difference_update(calls)
            self._running[batch := _RunningBatch(self._owner, members)] = True
        batch.on_end(functools.partial(self._on_batch_end, batch))
        return batch

    def _on_timer(self) -> None:
        with self._filling_lock:
            self._stop_timer = None
        self._start_what_is_due()

    def _on_batch_end(self, batch: "_RunningBatch") -> None:
        with self._filling_lock:
            del self._running[batch]
        self._start_what_is_due()


class _RunningBatch(Work):
    """It has the root context, and is cancelled once all its callers are."""

    def __init__(self, owner: Owner, members: dict[Call, Any]) -> None:
        super().__init__(owner, None, None)
        self._members = members
        self._interested = set(members)

    def describe(self) -> str:
        return f"a batch of {self.owner.label}"

    def has_call(self, id: int) -> bool:
        return any(call.id == id for call in self._members.copy())

    def start(self, entry: Entry) -> None:
        self.enlist(False)
        if entry.is_async:
            self.spawn(self._call_handler, entry)
        else:
            self.submit(self.owner.calls, self._call_handler, entry)

    def _call_handler(self, entry: Entry) -> Any:
        for call in list(self._members):
            call.mark_started()
            if self.owner.activity.closed or self.owner.scheduler.halted:
                call.cancel(self.owner.activity.reason)
            if call.is_cancelled():
                del self._members[call]
                self._interested.discard(call)
                call.report(call.fail(Cancelled()))
        if not self._members:
            return []
        if self.owner.observer is not None:
            # Its spans have to land in some caller's trace.
            self.owner.observer.enter(next(iter(self._members)).context)
            self.owner.observer.batched(len(self._members))
        for call in self._members:
            call.token.subscribe(functools.partial(self._on_caller_cancelled, call))
        return entry.run(list(self._members.values()))

    def _on_caller_cancelled(self, call: Call, reason: str | None) -> None:
        self.owner.scheduler.soon(functools.partial(_abandon, call))
        self._interested.discard(call)
        if not self._interested:
            self.cancel(reason or "every caller in the batch was cancelled")

    def succeed(self, result: Any) -> None:
        if self.suspension is not None:
            raise self.suspension
        is_list = isinstance(result, Sized) and not isinstance(result, str | bytes | Mapping | Set)
        is_list = is_list and not hasattr(result, "columns")  # A frame iterates over its columns.
        is_list = is_list and getattr(result, "ndim", 1) != 0
        results = _items_of(result) if is_list else []
        if not is_list or len(results) != len(self._members):
            kind = "None" if result is None else f"a value of type {type(result).__name__}"
            raise Error(
                PANIC,
                f"the batched handler of {self.owner.label} returned"
                f" {f'a list of length {len(results)}' if is_list else kind} for a batch of"
                f" {len(self._members)}; it must return a list with one result for each input",
            )
        self._answer(results)

    def fail(self, error: BaseException) -> None:
        self._answer([self.suspension or error] * len(self._members))

    def _answer(self, results: list[Any]) -> None:
        # First, so that the next batch runs while this one's results are encoded.
        self.end()
        for call, result in zip(self._members, results, strict=True):
            if isinstance(result, BaseException):
                call.report(call.fail(result))
            else:
                call.run_and_report(as_it_is, result)
        # Their tokens point back here, and the inputs must not wait for a collection.
        self._members = {}
        self.retire()


def _abandon(call: Call) -> None:
    """Answer it now. Its streams end too, or the batch would wait for what will never come."""
    call.abandon()
    call.end()


def _items_of(results: Any) -> list[Any]:
    """Iterating a library's column loses its nulls and nanoseconds, which sending it keeps."""
    if type(results) is not list and registration_for(type(results)) is not None:
        # Results are matched by position, so a Series' labels are left behind.
        with contextlib.suppress(ValueError):
            if type(items := lower(getattr(results, "array", results))) is list:
                return items
    return list(results)
