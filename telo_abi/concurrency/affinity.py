"""The task or thread in which `init` or `run` entered something, kept until that exits.

anyio's cancel scopes and sqlite3's connections insist on it.
"""

from collections import deque
from typing import TYPE_CHECKING

from telo_abi.concurrency import workers
from telo_abi.concurrency.scopes import CURRENT
from telo_abi.concurrency.waiting import Waiter, running_loop
from telo_abi.errors import is_cancellation

if TYPE_CHECKING:
    from telo_abi.dispatch.calls import Call
    from telo_abi.effects.inverses import Inverse


class Home:
    def __init__(self, call: "Call") -> None:
        self.call = call
        self.owed: dict[Inverse, None] = {}
        self._worker: workers.Worker | None = None
        self._requests: deque[Inverse] = deque()
        self._doorbell = Waiter()

    def settle_on_worker(self) -> None:
        self._worker = workers.here.worker

    @property
    def here(self) -> bool:
        if self.call.task is None:
            return self._worker is workers.here.worker is not None and running_loop() is None
        import asyncio

        return running_loop() is not None and asyncio.current_task() is self.call.task

    @property
    def busy(self) -> bool:
        """Whether the entry point itself is still running there."""
        return self.call.dispatcher.calls.get(self.call.id) is self.call

    def adopt(self, inverse: "Inverse") -> None:
        """Called at home."""
        inverse.home = self
        self.owed[inverse] = None
        if self.call.task is None and self._worker is not None:
            inverse.worker = self._worker
            self._worker.pins += 1

    def request(self, inverse: "Inverse") -> None:
        """Have the inverse run at home, from any thread."""
        if self.busy:
            # The kernel is unwinding under a running entry point, which has to stop first.
            self.call.token.cancel("the resource is being torn down")
        if inverse.worker is not None:
            inverse.worker.pool.submit_to(inverse.worker, lambda: self._run_on_worker(inverse))
        else:
            self._requests.append(inverse)
            self._doorbell.settle()

    def dismiss(self, inverse: "Inverse") -> None:
        """Stop waiting for an inverse that has run elsewhere."""
        if inverse.worker is not None:
            inverse.worker.pool.submit_to(inverse.worker, lambda: self._forget(inverse))
        else:
            self._requests.append(inverse)
            self._doorbell.settle()

    def _run_on_worker(self, inverse: "Inverse") -> None:
        # Unpinned first: once the kernel has its answer, this thread owes it nothing.
        self._forget(inverse)
        inverse.run_in_thread()

    def _forget(self, inverse: "Inverse") -> None:
        if inverse in self.owed:
            del self.owed[inverse]
            if inverse.worker is not None:
                inverse.worker.pins -= 1

    async def linger(self) -> None:
        """Keep the entry point's task, after its answer, until it owes nothing."""
        CURRENT.set(self.call.instance.root)
        while self.owed:
            doorbell = self._doorbell = Waiter()
            try:
                if not self._requests:
                    await doorbell.wait()
            except BaseException as error:
                if not is_cancellation(error):
                    raise
                await self._unwind()
            while self._requests:
                inverse = self._requests.popleft()
                self._forget(inverse)
                await inverse.run_here()

    async def _unwind(self) -> None:
        """A task group entered here has failed, and cancels this task until it is exited.

        The outcomes are kept for the kernel, which still reverts each effect.
        """
        for inverse in reversed(list(self.owed)):
            self._forget(inverse)
            await inverse.run_here()
            if inverse.error is not None:
                self.call.instance.log.report(f"{inverse.reason} has stopped", inverse.error)
