"""The task or thread in which `init` or `run` entered something, kept until that exits.

anyio's cancel scopes and sqlite3's connections insist on it.
"""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from telo_abi.runtime.concurrency import workers
from telo_abi.runtime.concurrency.waiting import Waiter, running_loop
from telo_abi.runtime.errors import is_cancellation

if TYPE_CHECKING:
    import asyncio


class Exit(Protocol):
    """The way out of something that was entered."""

    def run_in_thread(self) -> None:
        """Leave on this thread."""

    async def run_here(self) -> None:
        """Leave in this task or thread."""

    def report_early_failure(self) -> None:
        """Log its error, since it had to leave before the kernel asked."""


class Affinity:
    """Where one entry point or step ran, and the exits that are owed there."""

    def __init__(self, cancel_entry_point: Callable[[str], None]) -> None:
        # Whether the entry point itself is still running there.
        self.busy = True
        self.task: asyncio.Task[None] | None = None
        self.worker: workers.Worker | None = None
        self._cancel_entry_point = cancel_entry_point
        # Each exit that is owed, with the thread that it has pinned.
        self._owed: dict[Exit, workers.Worker | bool] = {}
        self._requests: deque[Exit] = deque()
        self._requested = Waiter()

    @property
    def is_here(self) -> bool:
        """Whether the caller is in that task or thread."""
        if self.task is None:
            return self.worker is workers.here.worker is not None and running_loop() is None
        import asyncio

        return running_loop() is not None and asyncio.current_task() is self.task

    def keep_for(self, exit: Exit) -> None:
        """Called in that task or thread."""
        if self.task is None and self.worker is not None:
            self.worker.pool.pin(self.worker)
            self._owed[exit] = self.worker
        else:
            self._owed[exit] = True

    def request(self, exit: Exit) -> None:
        """Have it run where it was entered, from any thread."""
        if self.busy:
            # The kernel is unwinding under a running entry point, which has to stop first.
            self._cancel_entry_point("the resource is being torn down")
        # Taking it out of `_owed` is what makes its pin ours to release.
        if isinstance(self._owed.get(exit), workers.Worker):
            worker = self._owed.pop(exit, False)
            if isinstance(worker, workers.Worker):
                worker.pool.submit_to(worker, exit.run_in_thread)
                worker.pool.unpin(worker)
        else:
            self._requests.append(exit)
            self._requested.settle()

    def forget(self, exit: Exit) -> None:
        """Stop waiting for one that has run elsewhere."""
        if isinstance(worker := self._owed.pop(exit, False), workers.Worker):
            worker.pool.unpin(worker)
        self._requested.settle()

    async def linger(self) -> None:
        """Keep the entry point's task, after its answer, until it owes nothing."""
        while True:
            requested = self._requested = Waiter()
            if True not in self._owed.copy().values():
                return
            try:
                if not self._requests:
                    await requested.wait()
            except BaseException as error:
                if not is_cancellation(error):
                    raise
                await self._unwind()
            while self._requests:
                exit = self._requests.popleft()
                self.forget(exit)
                await exit.run_here()

    async def _unwind(self) -> None:
        """A task group entered here has failed, and cancels this task until it is exited.

        The outcomes are kept for the kernel, which still reverts each effect.
        """
        for exit, place in reversed(self._owed.copy().items()):
            if place is True:
                self.forget(exit)
                await exit.run_here()
                exit.report_early_failure()
