"""Lazy chains of effects, which the kernel performs one step at a time (§5.4)."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple

from telo_abi.concurrency.affinity import Home
from telo_abi.concurrency.scopes import Scope
from telo_abi.concurrency.waiting import run_blocking
from telo_abi.errors import Body, Violation

if TYPE_CHECKING:
    from telo_abi.dispatch.calls import Call
    from telo_abi.dispatch.instances import Instance


class Step(NamedTuple):
    reason: str
    body: Callable[[Any], Any]
    is_async: bool


class Chain:
    """Steps that the kernel runs in order, and undoes in reverse. Building one runs nothing."""

    def __init__(self) -> None:
        self._steps: tuple[Step, ...] = ()

    def step(self, reason: str, body: Callable[..., Any]) -> "Chain":
        """A longer chain. `body` may take the previous step's result.

        A function returns its result. A generator yields it, and what follows is its inverse.
        """
        takes_result = bool(inspect.signature(body).parameters)
        is_async = inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body)
        return chain_of(
            *self._steps, Step(reason, body if takes_result else lambda _: body(), is_async)
        )


def chain_of(*steps: Step) -> Chain:
    chain = Chain()
    chain._steps = steps
    return chain


class Progress:
    """A chain that the kernel holds. Results stay here, so a step may return any object."""

    def __init__(self, instance: "Instance", chain: Chain, origin: Scope, *, lazy: bool) -> None:
        self.instance = instance
        self.id = f"ch{next(instance.effects.chain_numbers)}"
        self.result: Any = None
        self._steps = chain._steps
        self._next: int | None = 0
        self._origin = origin
        self._lazy = lazy
        origin.keep()
        instance.effects.chains[self.id] = self

    def describe(self) -> Body:
        return {"id": self.id, "steps": [{"reason": step.reason} for step in self._steps]}

    def drop(self) -> None:
        if self.instance.effects.chains.pop(self.id, None) is not None:
            self._origin.end()

    def perform(self, call: "Call", index: int) -> None:
        if index != self._next or index >= len(self._steps):
            raise Violation(f"step {index} of the chain {self.id!r} is not the one to perform")
        self._next = None
        step = self._steps[index]
        call.context, call.lazy, call.home = self._origin.context, self._lazy, Home(call)
        call.parent = self._origin
        # A chain ends with its last step, or with one that fails or is cancelled unstarted.
        call.on_end(lambda: self.drop() if self._next in (None, len(self._steps)) else None)
        if step.is_async:
            call.spawn(self._in_task, index)
        else:
            call.submit(call.dispatcher.workers.lifecycle, self._in_thread, (call.home, index))

    def _performed(self, index: int, result: Any) -> Body:
        self.result, self._next = result, index + 1
        return {}

    def _in_thread(self, where: tuple[Home, int]) -> Any:
        home, index = where
        home.settle_on_worker()
        step, effects = self._steps[index], self.instance.effects
        effects.check_open()
        outcome = step.body(self.result)
        if inspect.iscoroutine(outcome) or inspect.isasyncgen(outcome):
            return self._finish_in_task(index, outcome)
        if not inspect.isgenerator(outcome):
            return self._performed(index, outcome)
        try:
            result = next(outcome)
        except StopIteration as stop:
            return self._performed(index, stop.value)
        registering = effects.register(step.reason, lambda: _resume(outcome), False)
        run_blocking(registering, "a step", "it as `async def`")
        return self._performed(index, result)

    async def _in_task(self, index: int) -> Body:
        self.instance.effects.check_open()
        return await self._finish_in_task(index, self._steps[index].body(self.result))

    async def _finish_in_task(self, index: int, outcome: Any) -> Body:
        if not inspect.isasyncgen(outcome):
            return self._performed(index, await outcome)
        try:
            result = await anext(outcome)
        except StopAsyncIteration:
            return self._performed(index, None)
        reason = self._steps[index].reason
        await self.instance.effects.register(reason, lambda: _resume_async(outcome), True, outcome)
        return self._performed(index, result)


_YIELDS_TWICE = (
    "{} yields a second time, at line {}; yield once, and use ctx.enter or telo.Chain"
    " for several effects"
)


def _resume(generator: Generator[Any, Any, Any]) -> None:
    for _ in generator:
        frame = generator.gi_frame  # type: ignore[attr-defined]
        account = _YIELDS_TWICE.format(frame.f_code.co_qualname, frame.f_lineno)
        generator.close()
        raise RuntimeError(account)


async def _resume_async(generator: AsyncGenerator[Any, Any]) -> None:
    async for _ in generator:
        frame = generator.ag_frame  # type: ignore[attr-defined]
        account = _YIELDS_TWICE.format(frame.f_code.co_qualname, frame.f_lineno)
        await generator.aclose()
        raise RuntimeError(account)
