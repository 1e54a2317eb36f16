"""The event loop that runs `async def` handlers. Imported only once one is needed."""

import asyncio
import contextvars
import selectors
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from types import FrameType
from typing import Any

from telo_abi.dispatch.scopes import CURRENT, Scope
from telo_abi.dispatch.tokens import Token
from telo_abi.dispatch.waiting import LOOP_THREADS
from telo_abi.dispatch.workers import StartThread


class _Selector(selectors.DefaultSelector):
    """Tells the watchdog when there is something to watch."""

    idle = True
    on_busy: Callable[[], None]

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self.idle = True
        try:
            return super().select(timeout)
        finally:
            self.idle = False
            self.on_busy()


class EventLoop:
    # The code that runs each of the loop's callbacks.
    CALLBACK = asyncio.Handle._run.__code__

    def __init__(self, start_thread: StartThread, on_busy: Callable[[], None]) -> None:
        self.selector = _Selector()
        self.selector.on_busy = on_busy
        self.loop = asyncio.SelectorEventLoop(self.selector)
        self.thread: int | None = None
        # A loop holds its tasks weakly.
        self.tasks: set[asyncio.Task[None]] = set()
        # What was still running when it was told to stop.
        self.outlasting: set[asyncio.Task[Any]] = set()
        self._posted: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._waking = False
        self._stopping = False
        self._blank = contextvars.Context()
        try:
            start_thread("telo-loop", self._serve)
        except BaseException:
            self.loop.close()
            raise

    def _serve(self) -> None:
        self.thread = threading.get_ident()
        LOOP_THREADS[threading.get_ident()] = self.post
        asyncio.set_event_loop(self.loop)
        try:
            while not self._stopping:
                try:
                    self.loop.run_forever()
                except (SystemExit, KeyboardInterrupt):
                    # asyncio lets these out of any task. That task has failed; the rest go on.
                    continue
        finally:
            del LOOP_THREADS[threading.get_ident()]
            asyncio.set_event_loop(None)
            self.loop.close()

    def post(self, callback: Callable[..., object], *args: Any) -> None:
        """Call back on the loop's thread, waking it once for a whole batch."""
        self._posted.append((callback, args))
        # `_drain` clears the flag before it looks, so what is appended here is never missed.
        if not self._waking:
            self._waking = True
            try:
                self.loop.call_soon_threadsafe(self._drain, context=self._blank)
            except RuntimeError:
                self._waking = False
                self._posted.clear()  # The loop has closed, after cancelling all that waited.

    def _drain(self) -> None:
        self._waking = False
        for _ in range(len(self._posted)):
            callback, args = self._posted.popleft()
            callback(*args)

    def spawn(self, scope: Scope, start: Callable[..., Coroutine[Any, Any, None]], *a: Any) -> None:
        """Run `start(*a)`, which must not raise, as a task under a scope."""
        self.post(self._spawn, scope, start, a)

    def _spawn(
        self, scope: Scope, start: Callable[..., Coroutine[Any, Any, None]], args: tuple[Any, ...]
    ) -> None:
        context = contextvars.Context()
        context.run(CURRENT.set, scope)
        scope.task = task = asyncio.Task(self._run(start, args), loop=self.loop, context=context)
        self.tasks.add(task)

    async def _run(self, start: Callable[..., Coroutine[Any, Any, None]], args: Any) -> None:
        try:
            await start(*args)
        finally:
            self.tasks.discard(asyncio.current_task(self.loop))

    def context_of(self, callback: FrameType) -> contextvars.Context | None:
        """The context of the callback that is running now, as seen from another thread."""
        if sys.version_info >= (3, 12):
            task = asyncio.current_task(self.loop)
            return None if task is None else task.get_context()
        else:
            return getattr(callback.f_locals.get("self"), "_context", None)

    def interrupt_on(self, token: Token) -> "Interrupter":
        return Interrupter(token)

    def turn(self, done: Callable[[], object]) -> None:
        """Call `done` once the tasks that are ready, or were just woken, have had a step."""
        self.post(self.loop.call_soon, done)

    def cancel_all(self, done: Callable[[], object]) -> None:
        self.post(lambda: self.tasks.add(self.loop.create_task(self._cancel_all(done))))

    async def _cancel_all(self, done: Callable[[], object]) -> None:
        others = self.outlasting = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel("the controller is shutting down")
        await asyncio.gather(*others, return_exceptions=True)
        await self.loop.shutdown_asyncgens()
        done()

    def stop(self) -> None:
        self.post(self._stop)

    def _stop(self) -> None:
        self._stopping = True
        self.loop.stop()


class Interrupter:
    """Cancels the current task when a token trips, until it is withdrawn."""

    def __init__(self, token: Token) -> None:
        task = asyncio.current_task()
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
            self._fired = task.cancel(self._token.account)

    def withdraw(self) -> bool:
        """True if something else has asked meanwhile for the task to be cancelled."""
        task, self._task = self._task, None
        self._token.unsubscribe(self._tripped)
        assert task is not None
        if self._fired:
            task.uncancel()
        return task.cancelling() > self._cancelling
