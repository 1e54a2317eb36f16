"""csrc/framed. csrc/kernel/ending.h says what each plain function does."""

def fill_standard_streams() -> None: ...
def watch(fd: int, seconds: float, stacks_signal: int, /) -> None: ...
def catch_signals() -> None: ...
def survive_signals(supervisor: int, /) -> None:
    """SIGINT, SIGTERM and SIGHUP only write a line to that socket, or nowhere if it is -1."""

def signal_received() -> str | None: ...
def begin_ending() -> None: ...

class Answers:
    """Frames that one thread writes without the GIL, several at a time."""

    def append(self, fd: int, frame: bytes, may_wait: bool, /) -> bool:
        """False, with nothing done, unless a thread is in `send_until_quiet` and there is room."""

    def send_until_quiet(self, looks: int, /) -> bool:
        """Until that many looks in a row find no frame that may wait. False if some is left."""

    def take(self) -> bytes | None:
        """Flush, and remove the rest. Raises what ended a write. Nobody may append meanwhile."""

    def flush(self) -> None:
        """Write as much as the socket takes at once."""
