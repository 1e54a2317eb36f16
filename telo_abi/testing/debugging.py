"""`breakpoint()` in a controller that a test runs."""

import functools
import os
import sys
import threading
from pathlib import Path
from typing import TextIO

# Set once a debugger has been entered in this process, which suspends every kernel's timeout.
prompted: threading.Event = threading.Event()


@functools.cache
def _opened(descriptor: int, mode: str) -> TextIO:
    """Once, so that lines typed ahead are still there at the next prompt."""
    return open(descriptor, "w" if mode == "w" else "r", 1, "utf-8", "replace", closefd=False)


def prompt_on(terminal: tuple[int, int], marker: Path) -> None:
    """In a child process, make `breakpoint()` create `marker`, and read and write there."""

    def hook(*args: object, **keywords: object) -> None:
        import pdb

        marker.touch()
        stdin, stdout = map(_opened, terminal, "rw")
        pdb.Pdb(stdin=stdin, stdout=stdout, nosigint=True).set_trace(sys._getframe(1))

    for descriptor in terminal:
        os.set_inheritable(descriptor, False)
    if os.environ.get("PYTHONBREAKPOINT") == "0":
        sys.breakpointhook = lambda *args, **keywords: None
    else:
        sys.breakpointhook = hook
