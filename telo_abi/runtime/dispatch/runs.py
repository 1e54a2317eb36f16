"""One child manifest's run, as its frames and its parent see it (§9.2)."""

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.tokens import Token
from telo_abi.runtime.concurrency.waiting import Changes
from telo_abi.runtime.errors import Error, Violation
from telo_abi.runtime.streams.channels import Channels, Inbound, Outbound


class Run:
    """Its frames may arrive before the answer that tells us whose it is."""

    def __init__(self, session: str, channels: Channels) -> None:
        self.session = session
        self.id: str | None = None
        # Its parent session's table of runs.
        self.listed_in: dict[str, Run] = {}
        self.started = False
        self.exit_code: int | None = None
        self.lost: tuple[str, str] | None = None
        self.stdin: Outbound | None = None
        self.outputs: dict[str, Inbound] = {
            purpose: Inbound(channels) for purpose in ("stdout", "stderr")
        }
        self._changes = Changes()

    def named(self, id: str) -> None:
        """Record its handle, which every later message must repeat."""
        if self.id not in (None, id):
            raise Violation(f"session {self.session!r} is the run {self.id!r}, not {id!r}")
        self.id = id

    def changed(self) -> None:
        """Wake whoever is in `wait`."""
        with STATE:
            waiters = self._changes.take()
        for waiter in waiters:
            waiter.settle()

    async def wait(self, token: Token, *, for_exit: bool) -> None:
        """Until it has exited or, unless `for_exit`, started."""
        while True:
            with STATE:
                if self.exit_code is not None or (self.started and not for_exit):
                    return
                if self.lost is not None:
                    raise Error(*self.lost)
                waiter = self._changes.next()
            await waiter.wait(token)

    def lose(self, code: str, message: str) -> None:
        """Its session or the carrier has ended, so its exit will never be heard of."""
        self.lost = (code, message)
        for channel in self.outputs.values():
            # The child may outlive its parent's session, and what it sends then crosses our close.
            channel.end(self.lost, tell=True)
        self.changed()
