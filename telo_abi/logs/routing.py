"""`logging`, routed to Log.Write for the current resource and gated by its threshold (§9.1)."""

import logging
import threading
from collections import Counter
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import CURRENT
from telo_abi.errors import Body, Error, author_traceback, printable, summary
from telo_abi.values import Secret, Url
from telo_abi.values._codec import encode
from telo_abi.values.lowering import lower

if TYPE_CHECKING:
    from telo_abi.dispatch.instances import Instance

# Each level's least severity.
LEVELS = {"trace": 1, "debug": 5, "info": 9, "warn": 13, "error": 17, "fatal": 21}
DEFAULT_THRESHOLD = 9
# Marks what a sink logs, so that it is not written back to that sink.
SINK_MARK = "python.sink"

_BANDS = ((1, 1), (10, 5), (20, 9), (30, 13), (40, 17), (50, 21))  # (level, severity)
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_DEEPEST = 10


def level_name(severity: int) -> str:
    return next(name for name, least in reversed(LEVELS.items()) if least <= severity)


def _severity(level: int) -> int:
    return max((severity for floor, severity in _BANDS if floor <= level), default=1)


def _level(threshold: int) -> int:
    return min((level for level, severity in _BANDS if severity >= threshold), default=1000)


class _Logger(logging.Logger):
    """`ctx.log`. It belongs to its resource on any thread, and to no hierarchy."""

    def __init__(self, log: "ResourceLog") -> None:
        super().__init__(log.instance.handle["ref"]["name"])
        self._owner = log

    def isEnabledFor(self, level: int) -> bool:
        return level >= self._owner.level

    def getEffectiveLevel(self) -> int:
        return self._owner.level

    def callHandlers(self, record: logging.LogRecord) -> None:
        self._owner.write(record)
        for handler in self.handlers:
            if record.levelno >= handler.level:
                handler.handle(record)


class ResourceLog:
    def __init__(self, instance: "Instance") -> None:
        self.instance = instance
        self.level = _level(DEFAULT_THRESHOLD)
        self._logger: _Logger | None = None
        self._counted = False

    @property
    def logger(self) -> logging.Logger:
        if self._logger is None:
            self._logger = _Logger(self)
        return self._logger

    def update(self, *, threshold: int | None = None, live: bool | None = None) -> None:
        with BRIDGE.guard:
            BRIDGE.levels[self.level] -= self._counted
            self.level = self.level if threshold is None else _level(threshold)
            self._counted = self._counted if live is None else live
            BRIDGE.levels[self.level] += self._counted
            BRIDGE.adjust()

    def report(self, message: str, error: BaseException | None = None) -> None:
        """A diagnostic of ours about this resource."""
        if error is None:
            self.logger.warning("%s", message)
        else:
            self.logger.error("%s", message, exc_info=error)

    def write(self, record: logging.LogRecord) -> None:
        if record.levelno < self.level:
            return
        instance = self.instance
        attributes = {
            name: _attribute(value, 1)
            for name, value in vars(record).items()
            if name not in _STANDARD
        }
        if instance.sink is not None:
            if instance.sink.writing_a_sinks_log:
                return  # Two sinks that log each write would feed each other for ever.
            attributes[SINK_MARK] = instance.id
        body: Body = {"severity": _severity(record.levelno), "message": _message(record)}
        if attributes:
            body["attributes"] = attributes
        if record.exc_info and record.exc_info[1] is not None:
            body["error"] = _error(record.exc_info[1], 1)
        try:
            instance.tell("Log.Write", body)
        except Error as refusal:
            # Logging never raises. With no kernel to tell, a warning still reaches stderr.
            if instance.gate.closed or instance.dispatcher.cause is not None:
                return _last_resort(record)
            self.report(f"{body['message']} (its attributes were left out: {refusal.message})")


def _message(record: logging.LogRecord) -> str:
    try:
        return printable(record.getMessage())
    except Exception as error:
        place = f"{record.pathname}:{record.lineno}"
        return printable(f"{record.msg!s} (cannot be formatted, at {place}: {summary(error)})")


def _error(error: BaseException, depth: int) -> Body:
    body: Body = {
        "type": printable(error.code if isinstance(error, Error) else type(error).__name__),
        "message": printable(summary(error).partition(": ")[2]),
    }
    if isinstance(error, Error):
        body["message"] = printable(error.message)
    if depth == 1:
        body["stack"] = author_traceback(error)
    if error.__cause__ is not None and depth < _DEEPEST:
        body["cause"] = _error(error.__cause__, depth + 1)
    return body


def _attribute(value: Any, depth: int) -> Any:
    """A record is never lost to one attribute: what cannot cross is sent as its `repr`."""
    if isinstance(value, Secret | Url):
        return str(value)
    if depth > _DEEPEST:
        return "[too deep]"
    if isinstance(value, dict):
        return {printable(key): _attribute(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_attribute(each, depth + 1) for each in value]
    try:
        encode(value)
        return value
    except Exception:
        try:
            return _attribute(lower(value), depth + 1)
        except Exception:
            return _repr(value)


def _repr(value: Any) -> str:
    try:
        return printable(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _last_resort(record: logging.LogRecord) -> None:
    if logging.lastResort is not None and record.levelno >= logging.lastResort.level:
        logging.lastResort.handle(record)


class _Bridge(logging.Handler):
    """Sits on the root logger or, in a host's own interpreter, on the controllers' loggers.

    Their level follows the lowest threshold, so `logging` itself drops a suppressed call.
    """

    def __init__(self) -> None:
        super().__init__()
        self.levels: Counter[int] = Counter()
        # Guards `levels` and the loggers that we have borrowed.
        self.guard = threading.Lock()
        self._users: Counter[logging.Logger] = Counter()
        self._found: dict[logging.Logger, tuple[int, bool]] = {}

    def attach(self, logger: logging.Logger) -> None:
        with self.guard:
            self._users[logger] += 1
            if logger not in self._found:
                self._found[logger] = (logger.level, logger.propagate)
                logger.propagate = False
                logger.addHandler(self)
                self.adjust()

    def detach(self, logger: logging.Logger) -> None:
        with self.guard:
            self._users[logger] -= 1
            if not self._users[logger]:
                level, logger.propagate = self._found.pop(logger)
                logger.removeHandler(self)
                logger.setLevel(level)

    def adjust(self) -> None:
        lowest = min(+self.levels, default=None)
        for logger, (found, _) in self._found.items():
            if logger.level != (lowest or found):
                logger.setLevel(lowest or found)

    def handle(self, record: logging.LogRecord) -> bool:
        # Not `emit`: that runs under a lock, and none of ours is held while the kernel is called.
        instance = getattr(CURRENT.get(), "instance", None)
        if instance is not None:
            instance.log.write(record)
        elif logging.root.handlers in ([], [self]):
            _last_resort(record)
        elif self not in logging.root.handlers:
            logging.root.callHandlers(record)
        return True


BRIDGE = _Bridge()
