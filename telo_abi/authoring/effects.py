"""An exit stack that the kernel owns, and work that outlives its call (§5.4, §6.6)."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from telo_abi.authoring.regions import Hold
from telo_abi.runtime.concurrency.operations import Blocking, blocking, needs_the_loop, operation
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.concurrency.waiting import running_loop
from telo_abi.runtime.concurrency.work import Work, call_it
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.effects.chains import Chain
from telo_abi.runtime.effects.inverses import Effects, Inverse
from telo_abi.runtime.errors import Body, Error, public_failure

T = TypeVar("T")


class Effect(Generic[T]):
    """Something entered, which lasts until it is disposed or its resource ends."""

    def __init__(self, value: T, effects: Effects, inverse: Inverse) -> None:
        self.value = value
        self._effects = effects
        self._inverse = inverse

    @property
    def sync(self) -> "_BlockingEffect":
        """`dispose`, for a thread."""
        return _BlockingEffect(self)

    @operation
    async def dispose(self) -> None:
        """Undo it now. Idempotent; raises if the inverse does."""
        await self._effects.dispose(self._inverse)


class _BlockingEffect(Blocking):
    dispose: ClassVar[Callable[[Any], None]] = blocking(Effect.dispose)


async def enter(instance: Instance, manager: Any, reason: str | None) -> Effect[Any]:
    """Enter a context manager, and register its exit as an inverse."""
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
    return Effect(value, instance.effects, await instance.effects.register(reason, undo, is_async))


async def defer(instance: Instance, undo: Callable[[], Any], reason: str | None) -> Effect[None]:
    """Register a function as an inverse."""
    if not callable(undo):
        raise TypeError(f"ctx.defer takes a function, not {type(undo).__name__}; do not call it")
    # What a task defers is undone on the loop, since asyncio's objects are not thread-safe.
    on_loop = running_loop() is not None or needs_the_loop(undo)
    reason = reason or str(getattr(undo, "__qualname__", type(undo).__name__))
    return Effect(None, instance.effects, await instance.effects.register(reason, undo, on_loop))


async def perform(instance: Instance, chain: Chain) -> Any:
    """Have the kernel run a chain now, and return its last step's result."""
    instance.effects.check_open()
    scope = live_scope(instance)
    progress = instance.chains.hold(chain, scope, lazy=scope.lazy)
    await instance.client.run_chain(progress.describe(), progress.drop)
    return progress.result


class _Detached(Work):
    """Work on the uncancellable root context, which the kernel drains at teardown."""

    def __init__(self, instance: Instance, task: str, context: Body) -> None:
        super().__init__(instance, context, None)
        self._client = instance.client
        self._id = task

    def describe(self) -> str:
        return f"detached work of {self.owner.label}"

    def succeed(self, result: Any) -> None:
        if self.suspension is not None:
            raise self.suspension
        self._settle([None])

    def fail(self, error: BaseException) -> None:
        whole = public_failure(self.suspension or error, self.describe(), self.owner.report)
        # The drain must hear of it even if the failure's data cannot cross.
        self._settle([whole, {"code": whole["code"], "message": whole["message"]}])

    def _settle(self, attempts: list[Body | None]) -> None:
        self.end()
        for attempt in attempts:
            try:
                self._client.settle_detached(self._id, attempt)
                break
            except Error:
                continue
        self.retire()


async def detach(instance: Instance, work: Callable[[], Any]) -> None:
    """Start work that the kernel knows of, on the loop or on a worker."""
    detached = _Detached(instance, *await instance.client.detach())
    detached.enlist(True)
    if needs_the_loop(work):
        detached.spawn(call_it, work)
    else:
        detached.submit(instance.lasting, call_it, work)
