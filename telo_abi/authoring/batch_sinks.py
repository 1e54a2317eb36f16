"""The base of sinks that write records in batches (§5.3)."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Any


class BatchSink(ABC):
    """Gets its records in order, as many at a time as have queued up.

    Records that overflow the buffer, or whose batch raises, are counted as dropped. `flush`,
    `flush_sync` and `close` may be added, and any but `flush_sync` may be `async def`.
    """

    buffer: int = 8192
    batch_size: int = 512

    @abstractmethod
    def write_batch(self, records: list[Any]) -> Awaitable[None] | None:
        """Write these records, of which there are at most `batch_size`."""
