"""The threads that run `def` code, and how they are shared between resources."""

import threading
from _queue import SimpleQueue
from collections import OrderedDict
from collections.abc import Callable

from telo_abi.interpreter import stderr
from telo_abi.interpreter.signals import StartThread
from telo_abi.protocol.link import LentThread
from telo_abi.runtime.errors import LIMIT, Error, summary

Job = Callable[[], object]

MAX_PARKED = 1024
# The threads that the busy `fair` lanes divide equally between them, though each gets two.
_FAIRLY_SHARED = 512
_MAX_IDLE = 32


def start_daemon(name: str, target: Callable[[], None]) -> None:
    """The way to start a thread, unless the carrier has its own."""
    threading.Thread(target=target, name=name, daemon=True).start()


def run_job(job: Job) -> None:
    """A thread of ours outlives a fault of ours, since others are waiting for it."""
    try:
        job()
    except BaseException as error:
        stderr.write(f"telo-abi: an internal job failed: {summary(error)}\n")


class Lane:
    """One kind of job, mostly of one resource, with a limit that no other can use up (law 2).

    Once it has pinned `max_pinned` threads, a new job takes one of those that is resting.
    """

    __slots__ = (
        "fair",
        "limit",
        "max_pinned",
        "on_loan",
        "parked",
        "pinned",
        "queue",
        "resting",
        "running",
    )

    def __init__(self, limit: int, *, fair: bool = False, max_pinned: int | None = None) -> None:
        self.limit: int = limit
        self.fair: bool = fair
        self.max_pinned: int | None = max_pinned
        self.running: int = 0
        self.parked: int = 0
        self.pinned: int = 0
        # Whether a reader is running one of its jobs. It needs no lock: there is only ever one,
        # and a job queues only behind a worker, which starts the next when it is done.
        self.on_loan: bool = False
        self.queue: OrderedDict[object, Job] = OrderedDict()
        self.resting: OrderedDict[Worker, None] = OrderedDict()


class _Here(threading.local):
    worker: "Worker | None" = None
    loan: LentThread | None = None


here: _Here = _Here()


class Worker:
    """One thread. While pinned it stays, to run the jobs that must come back to it."""

    def __init__(self, pool: "Workers", lane: Lane) -> None:
        self.pool = pool
        # None only wakes the thread.
        self.inbox: SimpleQueue[tuple[Job, Lane | None] | None] = SimpleQueue()
        self.jobs = 0
        self.pins = 0
        self.pinned_for = lane
        self.lane: Lane | None = None
        self.dismissed = False

    def serve(self) -> None:
        """Run jobs until it is dismissed and has none left."""
        here.worker = self
        while not self.dismissed or self.jobs:
            self.run(self.inbox.get())

    def run(self, item: tuple[Job, Lane | None] | None) -> None:
        """Run one item of its inbox, and give that job's place up."""
        if item is not None:
            outer, self.lane = self.lane, item[1]
            run_job(item[0])
            self.lane = outer
            self.pool.finished(self, item[1])

    def wake(self) -> None:
        """Make it look again at what it is waiting for."""
        self.inbox.put(None)


class Workers:
    """A pool that grows on demand. A thread waiting on the kernel gives its place up."""

    def __init__(self, start_thread: StartThread) -> None:
        self._start_thread = start_thread
        # Invariant: a lane with a queue is at its limit, and an idle or resting worker has no job.
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._pinned: set[Worker] = set()
        self._busy_fair_lanes = 0
        self._stopped = False

    def submit(self, lane: Lane, job: Job, key: object = None) -> bool:
        """True if it has to queue. It can then be withdrawn by its `key`."""
        with self._lock:
            if lane.running and (lane.queue or not self._has_room(lane)):
                lane.queue[object() if key is None else key] = job
                return True
            self._assign(lane, job)
            return False

    def withdraw(self, lane: Lane, key: object) -> bool:
        """Take a job out of its queue. False if it is no longer there."""
        with self._lock:
            return lane.queue.pop(key, None) is not None

    def submit_to(self, worker: Worker, job: Job) -> None:
        """Run a job on one pinned thread."""
        with self._lock:
            worker.pinned_for.resting.pop(worker, None)
            worker.jobs += 1
        worker.inbox.put((job, None))

    def _has_room(self, lane: Lane) -> bool:
        share = _FAIRLY_SHARED // (self._busy_fair_lanes or 1) if lane.fair else lane.limit
        return lane.running + lane.on_loan < min(lane.limit, max(2, share))

    def _count(self, lane: Lane, change: int) -> None:
        if lane.fair:
            self._busy_fair_lanes += bool(lane.running + change) - bool(lane.running)
        lane.running += change

    def _assign(self, lane: Lane, job: Job) -> None:
        if lane.resting and lane.max_pinned is not None and lane.pinned >= lane.max_pinned:
            worker, _ = lane.resting.popitem(last=False)
        elif self._idle:
            worker = self._idle.pop()
            worker.pinned_for = lane
        else:
            worker = Worker(self, lane)
            self._start_thread("telo-worker", worker.serve)
        self._count(lane, 1)
        worker.jobs += 1
        worker.inbox.put((job, lane))

    def _vacate(self, lane: Lane) -> None:
        self._count(lane, -1)
        while lane.queue and self._has_room(lane):
            key = next(iter(lane.queue))
            try:
                self._assign(lane, lane.queue[key])
            except RuntimeError:
                return  # No thread to be had: the job keeps its place until another ends.
            del lane.queue[key]

    def finished(self, worker: Worker, lane: Lane | None) -> None:
        """A job has ended, so its thread and its place are free."""
        with self._lock:
            worker.jobs -= 1
            if not worker.jobs:
                self._rest(worker)
            if lane is not None:
                self._vacate(lane)

    def _rest(self, worker: Worker) -> None:
        if self._stopped or worker.dismissed or (not worker.pins and len(self._idle) >= _MAX_IDLE):
            worker.dismissed = True
            worker.wake()
        elif worker.pins:
            worker.pinned_for.resting[worker] = None
        else:
            self._idle.append(worker)

    def pin(self, worker: Worker) -> None:
        """Called on that worker."""
        with self._lock:
            worker.pins += 1
            if worker.pins == 1:
                worker.pinned_for.pinned += 1
                self._pinned.add(worker)

    def unpin(self, worker: Worker) -> None:
        """Undo one `pin`, from any thread."""
        with self._lock:
            worker.pins -= 1
            if not worker.pins:
                worker.pinned_for.pinned -= 1
                self._pinned.remove(worker)
                if not worker.jobs:
                    worker.pinned_for.resting.pop(worker, None)
                    self._rest(worker)

    def park(self, worker: Worker) -> None:
        """It is about to wait, and another job may have its place."""
        if worker.lane is not None:
            with self._lock:
                worker.lane.parked += 1
                self._vacate(worker.lane)

    def resume(self, worker: Worker) -> None:
        """Its wait is over. It takes its place back, even above the limit."""
        if worker.lane is not None:
            with self._lock:
                worker.lane.parked -= 1
                self._count(worker.lane, 1)

    def stop(self) -> None:
        """Let every thread end once it has no job."""
        with self._lock:
            self._stopped = True
            for worker in [*self._idle, *self._pinned]:
                if not worker.jobs:
                    worker.pinned_for.resting.pop(worker, None)
                    self._rest(worker)
            self._idle.clear()


def check_room_to_wait() -> None:
    """Refuse a wait that would need one thread too many, before its request is sent."""
    worker = here.worker
    if worker is not None and worker.lane is not None and worker.lane.parked >= MAX_PARKED:
        raise Error(
            LIMIT,
            f"{MAX_PARKED} threads of this resource are already waiting on the kernel;"
            " write this handler as `async def`, which waits without a thread",
        )
