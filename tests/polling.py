"""Waiting for something that gives no sign."""

import inspect
import time


def until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, inspect.getsource(condition)
        time.sleep(0.01)
    return outcome
