"""Lazy chains of effects, which the kernel performs one step at a time (§5.4)."""

import inspect
import itertools
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, NamedTuple

from telo_abi.runtime.concurrency.affinity import Affinity
from telo_abi.runtime.concurrency.operations import needs_the_loop
from telo_abi.runtime.concurrency.scopes import Scope
from telo_abi.runtime.concurrency.waiting import run_blocking
from telo_abi.runtime.concurrency.work import Work
from telo_abi.runtime.effects.inverses import Effects
from telo_abi.runtime.errors import Body, Violation


class Step(NamedTuple):
    """One step. Its `body` takes the result of the one before."""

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
        is_async = needs_the_loop(body)
        return chain_of(
            *self._steps, Step(reason, body if takes_result else lambda _: body(), is_async)
        )


def chain_of(*steps: Step) -> Chain:
    """A chain of these steps."""
    chain = Chain()
    chain._steps = steps
    return chain


class Chains:
    """One instance's chains that the kernel holds."""

    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self.held: dict[str, Progress] = {}
        self._numbers = itertools.count(1)

    def hold(
        self,
        chain: Chain,
        origin: Scope,
        *,
        lazy: bool,
        on_failure: Callable[[], None] | None = None,
    ) -> "Progress":
        """Keep a chain, and the scope that made it, until its last step."""
        progress = Progress(self, f"ch{next(self._numbers)}", chain, origin, lazy, on_failure)
        origin.keep()
        self.held[progress.id] = progress
        return progress

    def drop_all(self) -> None:
        """Give up those that the kernel has not finished."""
        for progress in self.held.copy().values():
            progress.drop()


class Progress:
    """A chain that the kernel holds. Results stay here, so a step may return any object."""

    def __init__(
        self,
        chains: Chains,
        id: str,
        chain: Chain,
        origin: Scope,
        lazy: bool,
        on_failure: Callable[[], None] | None,
    ) -> None:
        self.id = id
        self.result: Any = None
        self.lazy = lazy
        self.on_failure = on_failure
        self._chains = chains
        self._effects = chains.effects
        self._steps = chain._steps
        self._next: int | None = 0
        self._origin = origin

    def describe(self) -> Body:
        """The chain as it crosses."""
        return {"id": self.id, "steps": [{"reason": step.reason} for step in self._steps]}

    def drop(self) -> None:
        """Forget it, and let its scope end. Idempotent."""
        if self._chains.held.pop(self.id, None) is not None:
            self._origin.end()

    def prepare(self, work: Work, index: int) -> bool:
        """Make the work that step's. True if it belongs in a task."""
        if index != self._next or index >= len(self._steps):
            raise Violation(f"step {index} of the chain {self.id!r} is not the one to perform")
        self._next = None
        work.context, work.parent, work.lazy = self._origin.context, self._origin, self.lazy
        work.affinity = Affinity(work.cancel)
        # A chain ends with its last step, or with one that fails or is cancelled unstarted.
        work.on_end(lambda: self.drop() if self._next in (None, len(self._steps)) else None)
        return self._steps[index].is_async

    def _performed(self, index: int, result: Any) -> Body:
        self.result, self._next = result, index + 1
        return {}

    def perform(self, index: int) -> Any:
        """Run a step and register its inverse. An async one returns a coroutine that does."""
        step = self._steps[index]
        self._effects.check_open()
        outcome = step.body(self.result)
        if step.is_async or inspect.iscoroutine(outcome) or inspect.isasyncgen(outcome):
            return self._finish_in_task(index, outcome)
        if not inspect.isgenerator(outcome):
            return self._performed(index, outcome)
        try:
            result = next(outcome)
        except StopIteration as stop:
            return self._performed(index, stop.value)
        registering = self._effects.register(step.reason, lambda: _resume(outcome), False)
        run_blocking(registering, "a step", "it as `async def`")
        return self._performed(index, result)

    async def _finish_in_task(self, index: int, outcome: Any) -> Body:
        if not inspect.isasyncgen(outcome):
            return self._performed(index, await outcome)
        try:
            result = await anext(outcome)
        except StopAsyncIteration:
            return self._performed(index, None)
        reason = self._steps[index].reason
        await self._effects.register(reason, lambda: _resume_async(outcome), True, outcome)
        return self._performed(index, result)


_YIELDS_TWICE = (
    "{} yields a second time, at line {}; yield once, and use ctx.enter or telo.Chain"
    " for several effects"
)


def _resume(generator: Generator[Any, Any, Any]) -> None:
    for _ in generator:
        frame = generator.gi_frame  # type: ignore[attr-defined]
        explanation = _YIELDS_TWICE.format(frame.f_code.co_qualname, frame.f_lineno)
        generator.close()
        raise RuntimeError(explanation)


async def _resume_async(generator: AsyncGenerator[Any, Any]) -> None:
    async for _ in generator:
        frame = generator.ag_frame  # type: ignore[attr-defined]
        explanation = _YIELDS_TWICE.format(frame.f_code.co_qualname, frame.f_lineno)
        await generator.aclose()
        raise RuntimeError(explanation)
