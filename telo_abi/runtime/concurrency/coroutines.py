"""Never compiled: libraries inspect a task's coroutine, and a compiled one has no frame."""

import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar

T = TypeVar("T")


async def awaiting(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    return await function(*arguments)


@types.coroutine
def next_turn() -> Generator[None, None, None]:
    """`asyncio.sleep(0)`, for a module that must not import asyncio."""
    yield
