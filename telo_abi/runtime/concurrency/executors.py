"""What `asyncio.to_thread` runs on: a pool for each resource, so that none holds another up."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from telo_abi.runtime.concurrency.tokens import Token


class ResourceExecutors(ThreadPoolExecutor):
    """asyncio takes only this class as a default. It serves whatever is no resource's code."""

    def __init__(self, destruction_token: Callable[[], Token | None]) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._destruction_token = destruction_token
        self._pools: dict[Token, ThreadPoolExecutor] = {}

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Called on the loop's thread."""
        end = self._destruction_token()
        if end is None or end.cancelled:
            return super().submit(function, *args, **kwargs)
        if (pool := self._pools.get(end)) is not None:
            return pool.submit(function, *args, **kwargs)
        pool = self._pools[end] = ThreadPoolExecutor(thread_name_prefix="asyncio")
        try:
            return pool.submit(function, *args, **kwargs)
        finally:
            end.subscribe(lambda _: self._pools.pop(end).shutdown(wait=False))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Of every pool."""
        for pool in self._pools.copy().values():
            pool.shutdown(wait, cancel_futures=cancel_futures)
        super().shutdown(wait, cancel_futures=cancel_futures)
