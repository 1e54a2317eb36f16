"""The threads that run `def` handlers."""

import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from telo_abi.errors import LIMIT, Error

Job = Callable[[], object]
StartThread = Callable[[str, Callable[[], None]], None]

MAX_PARKED = 1024
_MAX_IDLE = 32
# With this many threads waiting to run inverses, later instances share them.
_MAX_HOMES = 32


def start_daemon(name: str, target: Callable[[], None]) -> None:
    threading.Thread(target=target, name=name, daemon=True).start()


class Lane:
    """One kind of job, with a limit of its own so that no kind can starve another (law 2)."""

    def __init__(self, limit: int, *, brief: bool = False) -> None:
        self.limit = limit
        # Only a job expected to end soon may borrow a thread that owes inverses.
        self.brief = brief
        self.running = 0
        self.queue: deque[Job] = deque()


class _Here(threading.local):
    worker: "Worker | None" = None


here = _Here()


class Worker:
    """One thread. While pinned it takes no ordinary work, and stays to run its inverses."""

    def __init__(self, pool: "Workers") -> None:
        self.pool = pool
        # None only wakes the thread.
        self.inbox: SimpleQueue[tuple[Job, Lane | None] | None] = SimpleQueue()
        self.jobs = 0
        self.pins = 0
        self.lane: Lane | None = None

    def serve(self) -> None:
        here.worker = self
        while self.run(self.inbox.get()):
            pass

    def run(self, item: tuple[Job, Lane | None] | None) -> bool:
        """Run one item of the inbox, and say whether the thread is still wanted."""
        if item is None:
            return not self.pool.stopped or self.jobs > 0
        outer, self.lane = self.lane, item[1]
        try:
            item[0]()
        finally:
            self.lane = outer
            wanted = self.pool.finished(self, item[1])
        return wanted

    def wake(self) -> None:
        self.inbox.put(None)


class Workers:
    """A pool that grows on demand. A thread waiting on the kernel gives its place up."""

    def __init__(self, start_thread: StartThread) -> None:
        self.calls = Lane(32)
        self.lifecycle = Lane(64, brief=True)
        self.lasting = Lane(1024)  # `run`, stream producers, detached work and sinks
        self.control = Lane(256)  # what the kernel is blocked on, and cancellation callbacks
        self.stopped = False
        self._start_thread = start_thread
        # Guards the counts and queues. A worker is in `_idle` or `_homes` only with no job.
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._homes: dict[Worker, None] = {}
        self._parked = 0

    def submit(self, lane: Lane, job: Job) -> None:
        with self._lock:
            if lane.running >= lane.limit:
                lane.queue.append(job)
            else:
                self._assign(lane, job)

    def submit_to(self, worker: Worker, job: Job) -> None:
        """Run a job on one pinned thread."""
        with self._lock:
            self._homes.pop(worker, None)
            worker.jobs += 1
        worker.inbox.put((job, None))

    def _assign(self, lane: Lane, job: Job) -> None:
        if lane.brief and len(self._homes) >= _MAX_HOMES:
            worker = next(iter(self._homes))
            del self._homes[worker]
        elif self._idle:
            worker = self._idle.pop()
        else:
            worker = Worker(self)
            self._start_thread("telo-worker", worker.serve)
        lane.running += 1
        worker.jobs += 1
        worker.inbox.put((job, lane))

    def _vacate(self, lane: Lane) -> None:
        lane.running -= 1
        while lane.queue and lane.running < lane.limit:
            try:
                self._assign(lane, lane.queue[0])
            except RuntimeError:
                return  # No thread to be had: the job keeps its place until another ends.
            lane.queue.popleft()

    def finished(self, worker: Worker, lane: Lane | None) -> bool:
        with self._lock:
            worker.jobs -= 1
            wanted = True
            if not worker.jobs:
                if worker.pins and not self.stopped:
                    self._homes[worker] = None
                elif len(self._idle) < _MAX_IDLE and not self.stopped:
                    self._idle.append(worker)
                else:
                    wanted = False
            if lane is not None:
                self._vacate(lane)
            return wanted

    def check_room(self) -> None:
        """Refuse a wait that would need one thread too many, before its request is sent."""
        if self._parked >= MAX_PARKED:
            raise Error(
                LIMIT,
                f"{MAX_PARKED} threads are already waiting on the kernel;"
                " write this handler as `async def`, which waits without a thread",
            )

    def park(self, worker: Worker) -> None:
        with self._lock:
            self._parked += 1
            if worker.lane is not None:
                self._vacate(worker.lane)

    def resume(self, worker: Worker) -> None:
        with self._lock:
            self._parked -= 1
            if worker.lane is not None:
                worker.lane.running += 1

    def stop(self) -> None:
        """Let every thread end once it has no job."""
        with self._lock:
            self.stopped = True
            resting = [*self._idle, *self._homes]
            self._idle.clear()
            self._homes.clear()
        for worker in resting:
            worker.wake()
