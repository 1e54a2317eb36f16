"""Never compiled: libraries inspect a task's coroutine, and a compiled one has no frame."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def awaiting(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    return await function(*arguments)
