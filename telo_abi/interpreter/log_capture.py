"""Taking records from `logging`, however a library then configures it.

Configuring replaces the root's handlers, sets its level and disables the loggers that exist. So
our handler is on a parent of the root, and a controller's package has a parent with its own level.
"""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

# Takes a record, and says whether it went to a kernel.
Deliver = Callable[[logging.LogRecord], bool]


def _lineage(logger: logging.Logger | None) -> Iterator[logging.Logger]:
    """The loggers whose handlers get this one's records."""
    while logger is not None:
        yield logger
        logger = logger.parent if logger.propagate else None


def _logger_of(record: logging.LogRecord) -> logging.Logger:
    """Not `getLogger`, which would create one for a record that was made by hand."""
    found = logging.root.manager.loggerDict.get(record.name)
    return found if isinstance(found, logging.Logger) else logging.root


class _PackageParent(logging.Logger):
    """Stands between the root and controllers' packages, whose level the root's cannot raise."""

    threshold: int | None = None

    @property
    def level(self) -> int:
        return min(logging.root.level, self.threshold or logging.root.level)

    @level.setter
    def level(self, level: int) -> None:
        """It is computed, so `setLevel` only makes every logger forget its cached level."""


class _LastLogger(logging.Logger):
    """`dictConfig` and `fileConfig` disable loggers in order of name, so this one hears last."""

    def __init__(self, on_disabled: Callable[[], None]) -> None:
        self._on_disabled = on_disabled
        super().__init__("\uffff-telo-abi")
        self.parent = logging.root

    @property
    def disabled(self) -> bool:
        return False

    @disabled.setter
    def disabled(self, disabled: bool) -> None:
        if disabled:
            self._on_disabled()


class Capture(logging.Handler):
    """Takes all that reaches the root logger or, in a host's own interpreter, some packages'.

    Levels follow the lowest threshold, so `logging` itself drops a call that nobody wants.
    """

    def __init__(self, deliver: Deliver, is_for_a_kernel: Deliver) -> None:
        super().__init__()
        self._deliver = deliver
        self._is_for_a_kernel = is_for_a_kernel
        # Guards the two counters and the loggers' parents. No author's code runs under it.
        self._state_lock = threading.Lock()
        self._thresholds: Counter[int] = Counter()
        self._users: Counter[logging.Logger] = Counter()
        self._root_parent = logging.Logger("telo_abi")
        self._root_parent.addHandler(self)
        self._package_parent = _PackageParent("telo_abi")
        self._package_parent.parent = logging.root
        self._last_logger = _LastLogger(self._enable_captured)
        # The root's level as the program set it, and as we last left it.
        self._wanted_level = self._applied_level = logging.root.level
        self._filtered: list[logging.Handler] = []
        self._next_factory: Callable[..., logging.LogRecord] | None = None

    def attach(self, logger: logging.Logger) -> None:
        """Capture the root or a top-level logger, until as many calls of `detach`."""
        with self._state_lock:
            self._users[logger] += 1
            if self._users[logger] > 1:
                return
            logger.parent = self._root_parent if logger is logging.root else self._package_parent
            logging.root.manager.loggerDict[self._last_logger.name] = self._last_logger
            if logger is logging.root:
                self._wanted_level = self._applied_level = logger.level
            if logger is logging.root and self._next_factory is None:
                self._next_factory = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self._make_record)
            self._apply()
        if logging.root not in self._users:
            # A guest's controller was imported before we knew its package, and may have configured.
            self._enable_captured()

    def detach(self, logger: logging.Logger) -> None:
        """Undo one `attach`. The last leaves the logger as it was found."""
        with self._state_lock:
            self._users -= Counter([logger])
            if logger in self._users:
                return
            logger.parent = None if logger is logging.root else logging.root
            if logger is logging.root and logger.level == self._applied_level:
                logger.setLevel(self._wanted_level)
            if not self._users:
                del logging.root.manager.loggerDict[self._last_logger.name]
            self._apply()

    def move(self, old: int | None, new: int | None) -> None:
        """A resource's level has changed. None is for before it lives, and after."""
        with self._state_lock:
            self._thresholds.subtract([] if old is None else [old])
            self._thresholds.update([] if new is None else [new])
            lowest = min(+self._thresholds, default=None)
            if lowest != self._package_parent.threshold or self._root_has_changed():
                self._package_parent.threshold = lowest
                self._apply()

    def _root_has_changed(self) -> bool:
        root = logging.root
        changed = root.level != self._applied_level or root.handlers != self._filtered
        return changed and root in self._users

    def _apply(self) -> None:
        root, parent = logging.root, self._package_parent
        # A host's own root logger never sees a controller's records.
        parent.propagate = root in self._users
        parent.handlers = [] if parent.propagate else [self]
        parent.setLevel(logging.NOTSET)
        for handler in self._filtered:
            handler.removeFilter(self._is_wanted)
            handler.removeFilter(self._is_no_duplicate)
        self._filtered = root.handlers[:] if parent.propagate else []
        for handler in self._filtered:
            handler.addFilter(self._is_wanted)
            if _is_default_console(handler):
                handler.addFilter(self._is_no_duplicate)
        if parent.propagate:
            if root.level != self._applied_level:
                self._wanted_level = root.level
            self._applied_level = min(self._wanted_level, parent.threshold or self._wanted_level)
            root.setLevel(self._applied_level)

    def _make_record(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        """The record factory, which runs before any handler, so it sees each new configuration."""
        # It does not wait: a finaliser may log on the thread that holds the lock.
        if self._root_has_changed() and self._state_lock.acquire(blocking=False):
            try:
                self._apply()
            finally:
                self._state_lock.release()
        assert self._next_factory is not None
        return self._next_factory(*args, **kwargs)

    def _is_wanted(self, record: logging.LogRecord) -> bool:
        """Whether the root's handlers would have got it, had we not lowered the level."""
        is_lowered = logging.root in self._users
        if record.levelno >= (self._wanted_level if is_lowered else logging.root.level):
            return True
        ours = (logging.root, self._package_parent)
        return any(each.level and each not in ours for each in _lineage(_logger_of(record)))

    def _is_no_duplicate(self, record: logging.LogRecord) -> bool:
        """The kernel prints it too, and redacts it first."""
        return not self._is_for_a_kernel(record)

    def _enable_captured(self) -> None:
        """As `disable_existing_loggers=False` would have it."""
        captured = {each.name for each in self._users.copy()}
        for name, logger in logging.root.manager.loggerDict.copy().items():
            is_captured = logging.root.name in captured or name.partition(".")[0] in captured
            if is_captured and isinstance(logger, logging.Logger):
                logger.disabled = False

    def handle(self, record: logging.LogRecord) -> bool:
        """Deliver a resource's record. Any other goes where it would have without us."""
        # Not `emit`: that runs under a lock, and none of ours is held while the kernel is called.
        if self._deliver(record):
            return True
        handlers = [it for each in _lineage(_logger_of(record)) for it in each.handlers]
        if logging.root not in self._users and logging.root.handlers:
            if self._is_wanted(record):
                logging.root.callHandlers(record)
        elif handlers == [self] and (last := logging.lastResort) and record.levelno >= last.level:
            last.handle(record)
        return True


def _is_default_console(handler: logging.Handler) -> bool:
    """What `basicConfig()` adds, as does a bare `logging.info(...)`. Other ways name a handler."""
    is_plain = type(handler) is logging.StreamHandler and handler.name is None
    return is_plain and getattr(handler, "stream", None) is sys.stderr
