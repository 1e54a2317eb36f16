"""`logging`, routed to Log.Write for the current resource and gated by its threshold (§9.1)."""

import logging

from telo_abi.interpreter import stderr
from telo_abi.interpreter.forks import FORKED
from telo_abi.interpreter.log_capture import Capture
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scopes import current_part
from telo_abi.runtime.errors import Error
from telo_abi.runtime.exchange.client import Client
from telo_abi.runtime.loading.sources import module_of
from telo_abi.runtime.logs.records import attributes_of, error_of, message_of

# Each level's least severity.
LEVELS = {"trace": 1, "debug": 5, "info": 9, "warn": 13, "error": 17, "fatal": 21}
DEFAULT_THRESHOLD = 9
# Marks what a sink logs, so that it is not written back to that sink.
SINK_MARK = "python.sink"

_BANDS = ((1, 1), (10, 5), (20, 9), (30, 13), (40, 17), (50, 21))  # (level, severity)


def level_name(severity: int) -> str:
    """The name of the band that a severity is in."""
    return next(name for name, least in reversed(LEVELS.items()) if least <= severity)


def package_of(controller: object) -> str | None:
    """The top-level package whose loggers are that controller's."""
    return module_of(controller).partition(".")[0] or None


def _severity(level: int) -> int:
    return max((severity for floor, severity in _BANDS if floor <= level), default=1)


def _level(threshold: int) -> int:
    return min((level for level, severity in _BANDS if severity >= threshold), default=1000)


class _Logger(logging.Logger):
    """`ctx.log`. It belongs to its resource on any thread, and to no hierarchy."""

    def __init__(self, log: "ResourceLog") -> None:
        super().__init__(log.name)
        self._log_of_resource = log

    def isEnabledFor(self, level: int) -> bool:
        return level >= self._log_of_resource.level

    def getEffectiveLevel(self) -> int:
        return self._log_of_resource.level

    def callHandlers(self, record: logging.LogRecord) -> None:
        self._log_of_resource.write(record)
        for handler in self.handlers:
            if record.levelno >= handler.level:
                handler.handle(record)


class ResourceLog:
    """One resource's threshold, and its way to the kernel's log."""

    def __init__(self, client: Client, id: str, name: str) -> None:
        self.id = id
        self.name = name
        self.level: int = _level(DEFAULT_THRESHOLD)
        self.is_a_sinks = False
        # Its controller's top-level package and its session, in an interpreter that is ours.
        self.package: str | None = None
        self.session: object = None
        # Set while a sink writes another sink's log: two could feed each other for ever.
        self.muted = False
        self._client = client
        self._logger: _Logger | None = None
        self._live = False

    @property
    def logger(self) -> logging.Logger:
        """`ctx.log`, made on first use."""
        if self._logger is None:
            self._logger = _Logger(self)
        return self._logger

    @property
    def threshold(self) -> int:
        """A severity that gives its `level`."""
        return _severity(self.level)

    def update(self, *, threshold: int | None = None, live: bool | None = None) -> None:
        """Apply a new threshold, or the start or end of the resource."""
        with STATE:
            old = self.level if self._live else None
            self.level = self.level if threshold is None else _level(threshold)
            self._live = self._live if live is None else live
            new = self.level if self._live else None
            if self.package is not None and self._live:
                _live.setdefault(self.package, {})[self] = None
            elif self.package is not None:
                _live.get(self.package, {}).pop(self, None)
                self.session = None
        CAPTURE.move(old, new)

    def report(self, message: str, error: BaseException | None = None) -> None:
        """A diagnostic of ours about this resource."""
        level = logging.WARNING if error is None else logging.ERROR
        details = None if error is None else (type(error), error, None)
        self.write(logging.LogRecord(self.name, level, __file__, 0, message, None, details))

    def write(self, record: logging.LogRecord) -> None:
        """Send a record that reaches the threshold. Never raises."""
        if record.levelno < self.level or self.muted:
            return
        message, attributes, error = message_of(record), attributes_of(record), error_of(record)
        if self.is_a_sinks:
            attributes[SINK_MARK] = self.id
        try:
            self._client.log(_severity(record.levelno), message, attributes, error)
        except Error as refusal:
            # Logging never raises. With no kernel to tell, a warning still reaches stderr,
            # as does every record of a forked child.
            if not self._client.sender.is_cut_off:
                self.report(f"{message} (its attributes were left out: {refusal.message})")
            elif record.levelno >= logging.WARNING or refusal.message == FORKED:
                stderr.write(f"{message}\n{error['stack'] if error else ''}")


# The live resources of each package, oldest first.
_live: dict[str, dict[ResourceLog, None]] = {}


def _log_for(record: logging.LogRecord) -> ResourceLog | None:
    """The running resource's or, on a thread of the author's, one of that logger's package."""
    if (log := current_part(ResourceLog)) is not None:
        return log
    logs = list(_live.get(str(record.name).partition(".")[0], {}).copy())
    # With several sessions there is no telling whose it is, and it must not reach another's.
    if len({each.session for each in logs}) != 1:
        return None
    # A sink's records are marked, so that one whose thread logs is not fed its own.
    return max(logs, key=lambda each: each.is_a_sinks)


def _deliver(record: logging.LogRecord) -> bool:
    if (log := _log_for(record)) is not None:
        log.write(record)
    return log is not None


def _reaches_a_kernel(record: logging.LogRecord) -> bool:
    return (log := _log_for(record)) is not None and record.levelno >= log.level


CAPTURE = Capture(_deliver, _reaches_a_kernel)
