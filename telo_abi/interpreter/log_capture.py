"""Taking records from `logging`, whatever a library then does to its configuration."""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

# Takes a record, and says whether a resource's code made it.
Deliver = Callable[[logging.LogRecord], bool]


def last_resort(record: logging.LogRecord) -> None:
    """What `logging` does with a record that has no handler."""
    if logging.lastResort is not None and record.levelno >= logging.lastResort.level:
        logging.lastResort.handle(record)


class Capture(logging.Handler):
    """Takes all that reaches the root logger or, in a host's own interpreter, some loggers.

    Their level follows the lowest threshold, so `logging` itself drops a suppressed call.
    """

    def __init__(self, deliver: Deliver) -> None:
        super().__init__()
        self._deliver = deliver
        # Invariant: each captured logger's level is the lowest in `_levels`, and is put back.
        self._levels_lock = threading.Lock()
        self._levels: Counter[int] = Counter()
        self._lowest: int | None = None
        self._users: Counter[logging.Logger] = Counter()
        self._found: dict[logging.Logger, tuple[int, bool]] = {}
        # Configuring replaces the root's handlers, but never looks above the root.
        self._above_root = logging.Logger("telo_abi")
        self._above_root.addHandler(self)
        # The same for a top-level logger, which still inherits the root's level through it.
        self._below_root = logging.Logger("telo_abi")
        self._below_root.parent, self._below_root.propagate = logging.root, False
        self._below_root.addHandler(self)
        # While the root has a handler, a plain `basicConfig` adds no second copy on stderr.
        self._placeholder = logging.NullHandler()

    def attach(self, logger: logging.Logger) -> None:
        """Capture the root or a top-level logger, until as many calls of `detach`."""
        with self._levels_lock:
            self._users[logger] += 1
            if logger in self._found:
                return
            if not self._found:
                _intercept_assignments(self._keeps)
            self._found[logger] = (logger.level, logger.propagate)
            if logger is logging.root:
                logger.parent = self._above_root
                logger.addHandler(self._placeholder)
            else:
                logger.parent, logger.propagate = self._below_root, True
                _enable_all_under(logger)
            self._adjust()

    def detach(self, logger: logging.Logger) -> None:
        """Undo one `attach`. The last leaves the logger as it was found."""
        with self._levels_lock:
            self._users[logger] -= 1
            if self._users[logger]:
                return
            level, logger.propagate = self._found.pop(logger)
            logger.parent = None if logger is logging.root else logging.root
            logger.removeHandler(self._placeholder)
            logger.setLevel(level)
            if not self._found:
                _intercept_assignments(None)

    def move(self, old: int | None, new: int | None) -> None:
        """A resource's level has changed. None is for before it lives, and after."""
        with self._levels_lock:
            self._levels.subtract([] if old is None else [old])
            self._levels.update([] if new is None else [new])
            self._lowest = min(+self._levels, default=None)
            self._adjust()

    def _adjust(self) -> None:
        for logger, (found, _) in self._found.items():
            if logger.level != (self._lowest or found):
                logger.setLevel(self._lowest or found)

    def _keeps(self, logger: logging.Logger, name: str, value: Any) -> bool:
        """Whether configuring `logging` would silence by this what the kernel has asked for."""
        if name == "level":
            cuts = logger in self._found and self._lowest is not None and value > self._lowest
            return cuts and _is_configuring()
        above: logging.Logger | None = logger
        while name == "disabled" and value is True and above is not None:
            if above in self._found:
                return _is_configuring()
            above = above.parent
        return False

    def handle(self, record: logging.LogRecord) -> bool:
        """Deliver a resource's record. Any other goes where it would have without us."""
        # Not `emit`: that runs under a lock, and none of ours is held while the kernel is called.
        if not self._deliver(record):
            if logging.root.handlers in ([], [self._placeholder]):
                last_resort(record)
            elif logging.root not in self._found:
                logging.root.callHandlers(record)
        return True


def _enable_all_under(top: logging.Logger) -> None:
    """A guest's controller is imported before we know its loggers, and may have configured."""
    for name, logger in logging.root.manager.loggerDict.copy().items():
        if isinstance(logger, logging.Logger) and name.partition(".")[0] == top.name:
            logger.disabled = False


def _is_configuring() -> bool:
    """Whether the caller is inside `basicConfig`, `dictConfig` or `fileConfig`."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module == "logging.config" or (module, frame.f_code.co_name) == _BASIC_CONFIG:
            return True
        if module not in ("logging", __name__):
            return False
        frame = frame.f_back
    return False


_BASIC_CONFIG = ("logging", "basicConfig")


def _intercept_assignments(keeps: Callable[[logging.Logger, str, Any], bool] | None) -> None:
    """`logging` has no hook for after it was configured. Reading an attribute costs no more."""
    if keeps is None:
        delattr(logging.Logger, "__setattr__")
        return

    def assign(logger: logging.Logger, name: str, value: Any) -> None:
        if not keeps(logger, name, value):
            object.__setattr__(logger, name, value)

    logging.Logger.__setattr__ = assign  # type: ignore[method-assign, assignment]
