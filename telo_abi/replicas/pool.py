"""One resource's replicas: starting them, replacing those that die or wear out, and stopping."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

from telo_abi.protocol.link import EXITED
from telo_abi.replicas.messages import DRAINING, READY, STARTING, STATES, STOPPING, Assignment
from telo_abi.replicas.processes import ChildProcesses, Placement
from telo_abi.replicas.replica import Replica, in_background
from telo_abi.replicas.routing import Router
from telo_abi.runtime.dispatch.calls import Call
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.pools import Plan
from telo_abi.runtime.errors import CANCELLED, Body, Error, failure

T = TypeVar("T")

# The wait after a failed start, which doubles with each further one.
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
MOST_FAILED_STARTS = 5
# How often each replica is asked about its memory.
STATUS_SECONDS = 1.0

# A replica that is still busy when its resource has stopped waiting gets this long to unwind.
_BUSY_STOP_SECONDS = 10.0
# One that has been replaced gets this long, since its number is not renewed again until it ends.
_RETIRE_SECONDS = 60.0
_MIB = 1024 * 1024


class _Slot:
    """One replica's number, which its replacements keep."""

    def __init__(self, number: int) -> None:
        self.number = number
        # The newest that became ready, unless it has ended or is stuck.
        self.replica: Replica | None = None
        self.is_being_filled = False
        self.restarts = self.failed_starts = 0
        self.ready_since = 0.0
        self.status: Future[None] | None = None


class Pool:
    """The runtime's `Pool`. `create`, `init` and `stop` block, and nothing else does."""

    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._instance = instance
        self._plan = plan
        self._slots = [_Slot(number) for number in range(plan.settings.replicas)]
        self._router = Router(
            instance, plan.limits, plan.settings.max_calls, self._renew, self._give_up_on
        )
        self._placement: Placement = ChildProcesses()
        if plan.settings.placement is not None:
            from telo_abi.replicas.ray.placement import RayActors

            self._placement = RayActors(plan.settings.placement, plan.source)
        # Invariant: every process that may be alive is in `_states`, and none is added once
        # `_is_stopping` is set. While `_is_supervising`, a slot has a replica or is being filled,
        # by one thread. It guards the slots too, and nothing is sent or called back under it.
        self._changed = threading.Condition()
        self._states: dict[Replica, str] = {}
        self._is_supervising = self._is_stopping = self._is_polling = False
        # Counts the times that it has been stopped, so that a start from before a stop is ignored.
        self._life = 0
        instance.root.token.subscribe(self._hang_up)
        if instance.observer is not None:
            from telo_abi.replicas import metrics

            metrics.watch(self, instance.handle["ref"])

    # The resource's life.

    def create(self) -> Body:
        """Start every replica and construct its controller. Returns one's answer to that."""
        return self._in_each_slot(self._create_in)[0]

    def init(self) -> None:
        """Run each replica's `init`. From then on, those that end are replaced."""
        if self._is_supervising:
            self._stop_replicas()  # The kernel has put the resource off, and is starting it again.
        self._in_each_slot(self._init_in)
        with self._changed:
            self._is_supervising = not self._is_stopping
            is_first, self._is_polling = not self._is_polling, True
        for slot in self._slots:
            self._fill(slot, None)
        self._warn_of_memory()
        if is_first:
            self._poll()

    def _in_each_slot(self, step: Callable[[_Slot], T]) -> list[T]:
        """Side by side. If one fails, all are undone and its error is raised."""
        outcomes = [in_background(self._instance, step, slot) for slot in self._slots]
        wait(outcomes)
        if errors := [error for each in outcomes if (error := each.exception()) is not None]:
            for error in self._stop_replicas():
                self._instance.report(f"a replica of {self._instance.label} failed to stop", error)
            self._router.fail(f"the replicas of {self._instance.label} did not start: {errors[0]}")
            raise errors[0]
        return [each.result() for each in outcomes]

    def _create_in(self, slot: _Slot) -> Body:
        replica, created = self._start(slot, self._life, init=False)
        self._install(slot, replica)
        return created

    def _init_in(self, slot: _Slot) -> None:
        if (replica := slot.replica) is None:
            self._install(slot, self._start(slot, self._life, init=True)[0])
        else:
            replica.init()

    def _start(self, slot: _Slot, life: int, *, init: bool) -> tuple[Replica, Body]:
        instance, plan = self._instance, self._plan
        replica = Replica(instance, slot.number, self._on_end)
        with self._changed:
            if self._is_stopping or life != self._life:
                raise Error(CANCELLED, f"{instance.label} is stopping")
            self._states[replica] = STARTING
        prefix = f"{instance.shared.channels.mint()}:"
        handle = instance.creation["controller"]
        created = None
        try:
            replica.start(self._placement, Assignment(plan.source, slot.number, handle, prefix))
            created = replica.create(plan.binding, plan.creation)
            if init:
                replica.init()
        except BaseException:
            with contextlib.suppress(Error):
                replica.stop(is_created=created is not None)
            raise
        return replica, created

    def _install(self, slot: _Slot, replica: Replica) -> None:
        """Make it the slot's, and only then let the one before it drain."""
        with self._changed:
            if self._states.get(replica) != STARTING:
                raise Error(EXITED, replica.exit_reason or f"{replica.label} has been stopped")
            self._states[replica] = READY
            previous, slot.replica, slot.ready_since = slot.replica, replica, time.monotonic()
            slot.status, slot.failed_starts = None, 0
            slot.restarts += self._is_supervising
        replica.send_threshold()
        self._router.add(replica)
        if previous is not None:
            self._drain(previous)

    def stop(self) -> None:
        """Have each replica run its inverses and exit. Raises the first failure among those."""
        with self._changed:
            self._is_stopping = True
        errors = self._stop_replicas()
        self._router.fail(f"{self._instance.label} has stopped")
        self._placement.close()
        if self._instance.observer is not None:
            from telo_abi.replicas import metrics

            metrics.forget(self)
        for error in errors[1:]:
            self._instance.report(f"a replica of {self._instance.label} failed to stop", error)
        if errors:
            raise errors[0]

    def _stop_replicas(self) -> list[BaseException]:
        with self._changed:
            self._is_supervising = False
            self._life += 1
            self._changed.notify_all()
            states = self._states.copy()
            self._states.update(dict.fromkeys(states, STOPPING))
            for slot in self._slots:
                slot.replica, slot.is_being_filled = None, False
        stops = [
            in_background(self._instance, self._stop_one, replica, state)
            for replica, state in states.items()
            if state != STOPPING
        ]
        errors = [error for each in stops if (error := each.exception()) is not None]
        for replica in states:
            replica.ended.wait()
        return errors

    def _stop_one(self, replica: Replica, state: str) -> None:
        self._router.drain(replica, lambda: None)
        if self._router.counts_of(replica)[0]:
            in_background(self._instance, self._kill_unless_ended, replica)
        replica.stop(is_created=state != STARTING)

    def _kill_unless_ended(self, replica: Replica) -> None:
        """A handler that holds the GIL would keep its inverses from ever starting."""
        if not replica.ended.wait(_BUSY_STOP_SECONDS) and self._router.counts_of(replica)[0]:
            replica.kill("a call was still running long after its resource had stopped")

    def _hang_up(self, reason: str | None) -> None:
        """The kernel has gone, so each replica unwinds by itself (law 8)."""
        with self._changed:
            self._is_stopping, self._is_supervising = True, False
            self._changed.notify_all()
            replicas = list(self._states)
        for replica in replicas:
            replica.hang_up()

    # What the dispatcher passes on.

    def submit(self, call: Call, entry: str | None, payload: bytes) -> None:
        """Have a replica answer a request."""
        self._router.submit(call, entry, payload)

    def signal(self, body: Body) -> None:
        """Any replica may be observing that source."""
        for replica in self._states.copy():
            if replica.has_session:
                replica.session.tell("Cancellation.Signal", **body)

    def update_threshold(self) -> None:
        """The resource's has changed."""
        for replica in self._states.copy():
            replica.send_threshold()

    # Supervision.

    def _on_end(self, replica: Replica) -> None:
        slot = self._slots[replica.number]
        with self._changed:
            state = self._states.pop(replica)
            is_current = slot.replica is replica
            if is_current:
                slot.replica = None
            is_alone = is_current and not self._is_supervising and not self._states
        # A failed start is reported by whoever was starting it.
        if not replica.was_stopped and (state != STARTING or replica.traceback):
            self._log(logging.ERROR, replica.exit_reason, replica.traceback)
        calls = self._router.remove(replica)
        if is_current:
            # One that dies by itself as soon as it is ready must not be restarted flat out.
            is_early = not calls and time.monotonic() < slot.ready_since + FIRST_BACKOFF_SECONDS
            self._fill(slot, None, FIRST_BACKOFF_SECONDS if is_early else 0)
        if is_alone:
            self._router.fail(replica.exit_reason)

    def _renew(self, replica: Replica) -> None:
        self._fill(self._slots[replica.number], replica)

    def _give_up_on(self, replica: Replica) -> None:
        slot = self._slots[replica.number]
        with self._changed:
            if slot.replica is replica:
                slot.replica = None
        self._drain(replica)
        self._fill(slot, None)

    def _fill(self, slot: _Slot, replacing: Replica | None, delay: float = 0) -> None:
        """Start a replica for the slot, if `replacing` is what it holds."""
        with self._changed:
            if not self._is_supervising or slot.is_being_filled or slot.replica is not replacing:
                return
            # A long stream can keep the one before from ending, and they must not pile up.
            if replacing and sum(each.number == slot.number for each in self._states) > 1:
                return
            slot.is_being_filled, life = True, self._life
        in_background(self._instance, self._keep_trying, slot, life, delay)

    def _keep_trying(self, slot: _Slot, life: int, delay: float) -> None:
        def is_over() -> bool:
            return not self._is_supervising or life != self._life

        while True:
            with self._changed:
                if self._changed.wait_for(is_over, delay):
                    return
            try:
                self._install(slot, self._start(slot, life, init=True)[0])
                break
            except Exception as error:
                if is_over() or self._note_failed_start(slot, failure(error)):
                    return
            delay = min(max(2 * delay, FIRST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS)
        with self._changed:
            if life == self._life:
                slot.is_being_filled = False
        # It may have died already, while the slot was still marked.
        self._fill(slot, None, FIRST_BACKOFF_SECONDS)

    def _note_failed_start(self, slot: _Slot, error: Body) -> bool:
        """True if the resource has now failed."""
        label, why = self._instance.label, f"{error['code']}: {error['message']}"
        self._log(logging.ERROR, f"replica {slot.number} of {label} failed to start: {why}")
        with self._changed:
            slot.failed_starts += 1
            if any(it.replica or it.failed_starts < MOST_FAILED_STARTS for it in self._slots):
                return False
            self._is_supervising = False
            self._changed.notify_all()
        failures = slot.failed_starts
        cause = f"{label} has no replica left, after {failures} failed starts; the last: {why}"
        self._log(logging.CRITICAL, cause)
        self._router.fail(cause)
        self._plan.on_failure(cause)
        return True

    def _drain(self, replica: Replica) -> None:
        if self._move(replica, READY, DRAINING):
            retire = functools.partial(in_background, self._instance, self._retire, replica)
            self._router.drain(replica, retire)

    def _retire(self, replica: Replica) -> None:
        if self._move(replica, DRAINING, STOPPING):
            in_background(self._instance, self._kill_unless_retired, replica)
            try:
                replica.stop(is_created=True)
            except Error as error:
                self._instance.report(f"{replica.label} failed to stop", error)

    def _kill_unless_retired(self, replica: Replica) -> None:
        if not replica.ended.wait(_RETIRE_SECONDS):
            replica.kill(f"its clean-up was still running after {_RETIRE_SECONDS:g} s")

    def _move(self, replica: Replica, old: str, new: str) -> bool:
        with self._changed:
            if is_moved := self._states.get(replica) == old:
                self._states[replica] = new
            return is_moved

    def _is_too_large(self, replica: Replica) -> bool:
        limit = self._plan.settings.max_memory
        return limit is not None and replica.memory > limit * _MIB

    def _warn_of_memory(self) -> None:
        for replica in filter(self._is_too_large, self._current()):
            self._instance.report(
                f"{replica.label} takes {replica.memory // _MIB} MiB before its first call, which"
                " is above `max_memory`, so it will be renewed whenever it has been used"
            )

    def _current(self) -> Iterable[Replica]:
        return [replica for slot in self._slots if (replica := slot.replica) is not None]

    def _poll(self) -> None:
        is_needed = self._router.take_demand()
        for replica in self._current():
            slot = self._slots[replica.number]
            if (status := slot.status) is None or status.done():
                slot.status = status = replica.ask_status(is_needed=is_needed)
                status.add_done_callback(functools.partial(self._check_renewal_limits, replica))
        if not self._is_stopping:
            self._instance.scheduler.later(STATUS_SECONDS, self._poll)

    def _check_renewal_limits(self, replica: Replica, _: object) -> None:
        calls, limit = self._router.counts_of(replica)[1], self._plan.settings.max_calls
        if calls and (self._is_too_large(replica) or (limit is not None and calls >= limit)):
            self._renew(replica)

    def _log(self, level: int, message: str, traceback: str = "") -> None:
        text = f"{message}\n{traceback}".rstrip()
        log = self._instance.log
        log.write(logging.LogRecord(log.name, level, __file__, 0, text, None, None))

    def statistics(self) -> list[dict[str, int]]:
        """For each number: its processes in each state, restarts, resident bytes and calls."""
        with self._changed:
            states = self._states.copy()
        rows = [
            dict.fromkeys((*STATES, "memory", "calls"), 0) | {"restarts": slot.restarts}
            for slot in self._slots
        ]
        for replica, state in states.items():
            row = rows[replica.number]
            row[state] += 1
            row["memory"] += replica.memory
            row["calls"] += self._router.counts_of(replica)[0]
        return rows
