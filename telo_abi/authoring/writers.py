"""A resource's standard outputs, and a child's standard input (§9)."""

from collections.abc import Callable

from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.streams.channels import Outbound


class Writer:
    """The writing end of a channel. A write waits for the reader's credit."""

    def __init__(self, instance: Instance, channel: Callable[[], Outbound]) -> None:
        self._instance = instance
        self._channel = channel

    @property
    def sync(self) -> "_BlockingWriter":
        """`write`, for a thread."""
        return _BlockingWriter(self)

    @operation
    async def write(self, data: bytes | bytearray | memoryview | str) -> None:
        """Text is written as UTF-8. Raises `BrokenPipeError` once the reader has left."""
        await self._channel().write(data, live_scope(self._instance).token)

    def close(self) -> None:
        """Tell the reader that there is no more."""
        channel = self._channel()
        channel.open()
        channel.finish()


class _BlockingWriter(Blocking):
    write = blocking(Writer.write)
