"""An exit stack that the kernel owns, and work that outlives its call (§5.4, §6.6)."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from telo_abi.authoring.regions import Hold
from telo_abi.concurrency.operations import Blocking, blocking, operation
from telo_abi.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.concurrency.waiting import running_loop
from telo_abi.dispatch.instances import Instance
from telo_abi.effects.chains import Chain, Progress
from telo_abi.effects.inverses import Inverse
from telo_abi.errors import Body, Error, failure

T = TypeVar("T")


class Effect(Generic[T]):
    """Something entered, which lasts until it is disposed or its resource ends."""

    def __init__(self, value: T, inverse: Inverse) -> None:
        self.value = value
        self._inverse = inverse

    @property
    def sync(self) -> "_BlockingEffect":
        return _BlockingEffect(self)

    @operation
    async def dispose(self) -> None:
        """Undo it now. Idempotent; raises if the inverse does."""
        await self._inverse.instance.effects.dispose(self._inverse)


class _BlockingEffect(Blocking):
    dispose = blocking(Effect.dispose)


async def enter(instance: Instance, manager: Any, reason: str | None) -> Effect[Any]:
    instance.effects.check_open()
    kind = type(manager)
    if hasattr(kind, "__aenter__") and running_loop() is not None:
        value, leave, is_async = await kind.__aenter__(manager), kind.__aexit__, True
    elif hasattr(kind, "__enter__"):
        value, leave, is_async = kind.__enter__(manager), kind.__exit__, False
    elif hasattr(kind, "__aenter__"):
        raise TypeError(f"{kind.__name__} needs an event loop; enter it from an `async def`")
    else:
        raise TypeError(f"{kind.__name__} is not a context manager; ctx.defer takes a function")
    if reason is None:
        made_by = getattr(getattr(manager, "gen", None), "__qualname__", kind.__name__)
        reason = repr(manager) if isinstance(manager, Hold) else made_by
    undo = functools.partial(leave, manager, None, None, None)
    return Effect(value, await instance.effects.register(reason, undo, is_async))


async def defer(instance: Instance, undo: Callable[[], Any], reason: str | None) -> Effect[None]:
    if not callable(undo):
        raise TypeError(f"ctx.defer takes a function, not {type(undo).__name__}; do not call it")
    # What a task defers is undone on the loop, since asyncio's objects are not thread-safe.
    on_loop = running_loop() is not None or inspect.iscoroutinefunction(undo)
    reason = reason or str(getattr(undo, "__qualname__", type(undo).__name__))
    return Effect(None, await instance.effects.register(reason, undo, on_loop))


async def perform(instance: Instance, chain: Chain) -> Any:
    instance.effects.check_open()
    scope = live_scope(instance)
    # The kernel may go on performing steps after we stop waiting, so its answer ends the chain.
    pending, token = instance.prepare("Effect.Run", on_reply=lambda _: progress.drop())
    progress = Progress(instance, chain, scope, lazy=scope.lazy)
    try:
        instance.send(pending, {"chain": progress.describe()})
    except BaseException:
        progress.drop()
        raise
    await instance.collect(pending, token)
    return progress.result


class Detached(Scope):
    """Work on the uncancellable root context, which the kernel drains at teardown."""

    def __init__(self, instance: Instance, answer: Body, work: Callable[[], Any]) -> None:
        super().__init__(instance, answer["context"])
        self._id = answer["task"]
        self._work = work

    def describe(self) -> str:
        return f"detached work of {self.instance.label}"

    def start(self) -> None:
        dispatcher = self.instance.dispatcher
        dispatcher.background.add(self)
        try:
            if inspect.iscoroutinefunction(self._work):
                dispatcher.loop.spawn(self, self._in_task, self._work)
            else:
                dispatcher.workers.submit(dispatcher.workers.lasting, self._in_thread)
        except Exception as error:
            self._settle(error)
            raise

    def _in_thread(self) -> None:
        self.thread = threading.get_ident()
        outer = CURRENT.set(self)
        try:
            outcome = self._work()
            if inspect.isawaitable(outcome):
                self.instance.dispatcher.loop.spawn(self, self._in_task, lambda: outcome)
                return
        except BaseException as error:
            self._settle(error)
        else:
            self._settle(None)
        finally:
            CURRENT.reset(outer)

    async def _in_task(self, work: Callable[[], Any]) -> None:
        interrupter = self.instance.dispatcher.loop.interrupt_on(self.token)
        try:
            await work()
        except BaseException as error:
            self._settle(error)
        else:
            self._settle(None)
        interrupter.withdraw()

    def _settle(self, error: BaseException | None) -> None:
        self.end()
        error = self.suspension or error
        bodies: list[Body] = [{"outcome": "ok"}]
        if error is not None:
            whole = failure(error)
            bare = {"code": whole["code"], "message": whole["message"]}
            bodies = [{"outcome": "failed", "error": each} for each in (whole, bare)]
        # The drain must hear of it even if the failure's data cannot cross.
        for body in bodies:
            try:
                pending, _ = self.instance.prepare("Dispatch.DetachSettle", shield=True)
                self.instance.send(pending, {**body, "task": self._id})
                break
            except Error:
                continue
        self.instance.dispatcher.background.discard(self)


async def detach(instance: Instance, work: Callable[[], Any]) -> None:
    answer = await instance.ask_async(
        "Dispatch.Detach",
        {},
        undo=lambda opened: ("Dispatch.DetachSettle", {"task": opened["task"], "outcome": "ok"}),
    )
    Detached(instance, answer, work).start()
