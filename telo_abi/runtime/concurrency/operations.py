"""One definition of an operation, offered to tasks as it is and to threads through `.sync`."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from telo_abi.runtime.concurrency.scopes import CURRENT
from telo_abi.runtime.concurrency.waiting import mode, run_blocking, running_loop

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])


def operation(definition: F) -> F:
    """In a `def` handler the bare call would do nothing, silently, so there it raises."""
    name = definition.__name__

    @functools.wraps(definition)
    def start(*args: Any, **kwargs: Any) -> Any:
        if running_loop() is None and not mode.blocking and CURRENT.get() is not None:
            raise RuntimeError(f"`{name}` has to be awaited; in a `def`, write `.sync.{name}(...)`")
        return definition(*args, **kwargs)

    start.is_operation = True  # type: ignore[attr-defined]
    return start  # type: ignore[return-value]


def needs_the_loop(function: Callable[..., Any]) -> bool:
    """Whether it is `async def` or an operation, bound or not."""
    while isinstance(function, functools.partial):
        function = function.func
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return is_async or getattr(function, "is_operation", False) is True


class Blocking:
    """The base of each `.sync` view."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner


def blocking(
    definition: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Any, P], R]:
    """An operation as a method of a `.sync` view."""
    name = definition.__name__
    start = getattr(definition, "__wrapped__", definition)
    what, instead = f"`.sync.{name}(...)`", f"`await ....{name}(...)` without `.sync`"

    # Without its attributes, which would have it taken for an operation and run on the loop.
    @functools.wraps(definition, updated=())
    def call(view: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = run_blocking(start(view._owner, *args, **kwargs), what, instead)
        return result

    return call
