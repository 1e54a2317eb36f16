"""A forked child has copies of its parent's connections and locks, and none of its threads."""

import os
from collections.abc import Callable

# As in csrc/common/runtime.h.
FORKED = (
    "this process was forked after Python started, and has none of its threads;"
    " exec, or use the parent"
)


def in_each_child(callback: Callable[[], object]) -> None:
    """It runs before anything else does there, so it may take no lock."""
    os.register_at_fork(after_in_child=callback)
