"""What a test sets on the development kernel, and what it reads there afterwards."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from telo_abi.runtime.errors import Body


class Controls:
    """The attributes of a `Kernel`, which all its parts share."""

    def __init__(self) -> None:
        self.timeout: float | None = 30
        """How many seconds any wait may take. None is for ever."""
        self.credit = 1024 * 1024
        """The window of the kernel's channels, in bytes."""
        self.extension = True
        """Whether it offers methods and streams of values. Set it before the first resource."""
        self.threshold = 9
        """The least severity that new resources log."""
        self.fail_at_effect: int | None = None
        """Fail the registration of this effect, counting from 1, with `ERR_INJECTED`."""
        self.env: Mapping[str, str] = {}
        """The module's environment."""
        self.files: Mapping[str, str | os.PathLike[str]] = {}
        """The module's files, by the name that a controller asks for."""
        self.types: dict[str, Any] = {}
        """The module's named schemas."""
        self.logs: list[Body] = []
        """Every record that was logged."""
        self.events: list[tuple[str, Any]] = []
        """The name and payload of every event."""
        self.spans: list[Body] = []
        """Every span that was opened. One that has settled has an `outcome`."""
        self.reverted: list[str] = []
        """The reasons of the effects that were undone, in that order."""
        self.drops: Counter[str] = Counter()
        """How many records sinks have dropped, by cause."""
