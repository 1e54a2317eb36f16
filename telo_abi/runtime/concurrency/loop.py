"""The event loop that runs `async def` handlers. Imported only once one is needed."""

import asyncio
import contextlib
import contextvars
import functools
import selectors
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from telo_abi.interpreter.signals import StartThread
from telo_abi.runtime.concurrency._arrivals import Arrivals
from telo_abi.runtime.concurrency.executors import ResourceExecutors
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import LOOP_THREADS, Waiter
from telo_abi.runtime.errors import Cancelled, cancellation_text

# Work is arriving densely if the loop sleeps for less than this.
_DENSE_SECONDS = 100e-6
# It then watches this long for more before it sleeps. A gap ends a burst; after a lone arrival it
# is only as long as the poster needs to let go of the GIL.
_PATIENCE_NS, _BURST_GAP_NS, _LONE_GAP_NS = 80_000, 10_000, 2_000

Ready = list[tuple[selectors.SelectorKey, int]]


class _Selector(selectors.DefaultSelector):
    around: Callable[[Callable[[float | None], Ready], float | None], Ready]

    def select(self, timeout: float | None = None) -> Ready:
        return self.around(super().select, timeout)


class EventLoop:
    """What is posted runs as each turn begins, so a task that it makes steps in that same turn."""

    def __init__(
        self,
        start_thread: StartThread,
        on_busy: Callable[[], None],
        destruction_token: Callable[[], Token | None],
    ) -> None:
        selector = _Selector()
        selector.around = self._begin_turn
        self.loop: asyncio.SelectorEventLoop = asyncio.SelectorEventLoop(selector)
        self.loop.set_default_executor(ResourceExecutors(destruction_token))
        # On the loop's thread. The caller keeps the task, since a loop holds it weakly.
        self.start_task: Callable[..., asyncio.Task[Any]] = functools.partial(
            asyncio.Task, loop=self.loop, name="telo"
        )
        self.thread: int | None = None
        self.idle: bool = True
        self._waiters: set[Waiter] = set()
        self._cancelling: asyncio.Task[None] | None = None
        # What was still running when it was told to stop.
        self.outlasting: set[asyncio.Task[Any]] = set()
        self._on_busy = on_busy
        self._posted: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._after_turn: list[Callable[[], object]] = []
        # Called on the loop's thread. Unlike `post`, it costs no further turn.
        self.after_this_turn: Callable[[Callable[[], object]], None] = self._after_turn.append
        self._arrivals = Arrivals()
        self._dense = False
        self._last_burst = 0
        self._turns = 0
        self._woken = False
        self._stopping = False
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._wake_reader.setblocking(False)
        self.loop.add_reader(self._wake_reader, self._clear_wake)
        try:
            start_thread("telo-loop", self._serve)
        except BaseException:
            self._close()
            raise

    def _clear_wake(self) -> None:
        try:
            self._wake_reader.recv(4096)
        except BlockingIOError:
            return  # A turn that SystemExit cut short left this call queued twice.

    def _close(self) -> None:
        self.idle, self._woken = True, False
        for each in (self.loop, self._wake_writer, self._wake_reader):
            each.close()
        self._give_up_waiting()

    def _give_up_waiting(self) -> None:
        for waiter in self._waiters.copy():
            waiter.settle(error=Cancelled(cancellation_text("the controller has shut down")))

    def wait_for(self, waiter: Waiter) -> None:
        """Block until a task settles it, or until no task ever will."""
        self._waiters.add(waiter)
        # Read after recording, so that either `_close` finds the waiter or we find it closed.
        if self.loop.is_closed():
            self._give_up_waiting()
        waiter.block()
        self._waiters.discard(waiter)

    def _serve(self) -> None:
        self.thread = threading.get_ident()
        LOOP_THREADS[threading.get_ident()] = self.post
        asyncio.set_event_loop(self.loop)
        # anyio keeps its worker threads for as long as the task given to `run_until_complete`.
        self._main = self.loop.create_task(self._until_stopped(), name="telo-loop")
        try:
            while not self._main.done():
                try:
                    self.loop.run_until_complete(self._main)
                except (SystemExit, KeyboardInterrupt, RuntimeError):
                    # asyncio lets the first two out of any task, and raises the third if a task
                    # stops the loop. The other tasks go on.
                    continue
        finally:
            del LOOP_THREADS[threading.get_ident()]
            asyncio.set_event_loop(None)
            self._close()

    async def _until_stopped(self) -> None:
        while not self._stopping:
            # An author may cancel every task.
            with contextlib.suppress(asyncio.CancelledError):
                await self.loop.create_future()

    def post(self, callback: Callable[..., object], *args: Any) -> None:
        """Call back on the loop's thread, waking it once for a whole batch."""
        self._posted.append((callback, args))
        self._arrivals.note()
        # `_begin_turn` sets these before it looks, so what is appended here is never missed.
        if self.idle and not self._woken:
            self._woken = True
            try:
                self._wake_writer.send(b"!")
            except BlockingIOError:
                pass
            except OSError:
                self._woken = False
                self._posted.clear()  # The loop has closed, after cancelling all that waited.

    def _begin_turn(self, select: Callable[[float | None], Ready], timeout: float | None) -> Ready:
        for callback in self._after_turn:
            callback()
        self._after_turn.clear()
        posted = self._posted
        if self._dense and timeout != 0:
            gap = _BURST_GAP_NS if self._last_burst > 1 else _LONE_GAP_NS
            self._arrivals.wait_out_burst(gap if posted else _PATIENCE_NS, gap)
        self._woken, self.idle = False, True
        began = time.monotonic()
        ready = select(0 if posted else timeout)
        self.idle = False
        if timeout != 0:
            self._dense = bool(posted) and time.monotonic() - began < _DENSE_SECONDS
        self._turns += 1
        self._on_busy()
        self._last_burst = len(posted)
        for _ in range(self._last_burst):
            job, args = posted.popleft()
            try:
                job(*args)
            except Exception as error:
                self.loop.call_exception_handler({"message": repr(job), "exception": error})
        return ready

    def has_more_to_do(self) -> bool:
        """Whether several more steps are ready in this turn."""
        return len(self.loop._ready) > 2  # type: ignore[attr-defined]

    def step_under_way(self) -> object:
        """As seen from another thread. A task has at most one step in a turn."""
        turn = self._turns
        task = None if self.idle else asyncio.current_task(self.loop)
        return task and (turn, id(task))

    def running_context(self, stack: Iterator[FrameType]) -> contextvars.Context | None:
        """The context of the task that is running now, as seen from another thread."""
        if sys.version_info >= (3, 12):
            task = asyncio.current_task(self.loop)
            return None if task is None else task.get_context()
        else:
            frames = (frame for frame in stack if frame.f_code is asyncio.Handle._run.__code__)
            return next((frame.f_locals["self"]._context for frame in frames), None)

    def interrupt_on(self, token: Token, task: "asyncio.Task[Any] | None" = None) -> "Interrupter":
        return Interrupter(token, task)

    def turn(self, done: Callable[[], object]) -> None:
        """Call `done` once the tasks that are ready, or were just woken, have had a step."""
        self.post(self.loop.call_soon, done)

    def cancel_all(self, done: Callable[[], object]) -> None:
        def start() -> None:
            self._cancelling = self.loop.create_task(self._cancel_all(done))

        self.post(start)

    async def _cancel_all(self, done: Callable[[], object]) -> None:
        others = self.outlasting = asyncio.all_tasks() - {asyncio.current_task(), self._main}
        for task in others:
            task.cancel(cancellation_text("the controller is shutting down"))
        await asyncio.gather(*others, return_exceptions=True)
        await self.loop.shutdown_asyncgens()
        done()

    def stop(self) -> None:
        self.post(self._stop)

    def _stop(self) -> None:
        self._stopping = True
        # Not at once, since `_main` may be yet to take its first step.
        self.loop.call_soon(self._main.cancel)


class Interrupter:
    """Cancels a task, by default this one, when a token trips, until it is withdrawn."""

    def __init__(self, token: Token, task: "asyncio.Task[Any] | None" = None) -> None:
        task = task or asyncio.current_task()
        assert task is not None
        self._token = token
        self._task: asyncio.Task[Any] | None = task
        self._cancelling = task.cancelling()
        self._fired = False
        self._post = LOOP_THREADS.get(threading.get_ident(), task.get_loop().call_soon_threadsafe)
        token.subscribe(self._tripped)

    def _tripped(self, reason: str | None) -> None:
        if self._task is not None:
            self._post(self._cancel)

    def _cancel(self) -> None:
        # A task that a wait has already told is cleaning up, and is not interrupted again.
        task = self._task
        if task is not None and task not in self._token.told:
            self._token.told.add(task)
            self._fired = task.cancel(self._token.explanation)

    def withdraw(self) -> bool:
        """True if something else has asked meanwhile for the task to be cancelled."""
        task, self._task = self._task, None
        self._token.unsubscribe(self._tripped)
        assert task is not None
        if self._fired:
            task.uncancel()
        return task.cancelling() > self._cancelling
