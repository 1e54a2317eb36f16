"""A sink made of a `logging.Handler`."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar

from telo_abi.authoring.decorators import controller
from telo_abi.runtime.logs.records import ORIGIN
from telo_abi.values import Timestamp

# For each band of four severities, from trace to fatal.
_LEVELS = (5, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


def sink(handler: logging.Handler | Callable[[Any], logging.Handler], /) -> type[Any]:
    """Make a sink of a handler, or of a function that makes one from a resource's configuration.

    A handler that the function makes is closed with its resource. One that is given is flushed.
    """
    if isinstance(handler, type) or not (isinstance(handler, logging.Handler) or callable(handler)):
        raise TypeError(f"expected a logging.Handler, or a function that makes one: {handler!r}")
    members = {"_source": handler, "__module__": __name__}
    return controller(type("Sink", (_HandlerSink,), members))


class _HandlerSink:
    _source: ClassVar[Any]

    def __init__(self, config: Any) -> None:
        source = type(self)._source
        self._handler = source if isinstance(source, logging.Handler) else source(config)
        if not isinstance(self._handler, logging.Handler):
            raise TypeError(f"{source!r} returned {self._handler!r}, not a logging.Handler")

    def write(self, record: Any) -> None:
        """Hand it on, if it reaches the handler's own level."""
        made = _log_record(record)
        if made.levelno >= self._handler.level:
            self._handler.handle(made)

    def flush(self) -> None:
        """Flush the handler."""
        self._handler.flush()

    def close(self) -> None:
        """Close the handler, unless other resources may share it."""
        if self._handler is not type(self)._source:
            self._handler.close()


def _log_record(record: dict[str, Any]) -> logging.LogRecord:
    attributes = dict(record.get("attributes") or {})
    logger, path, line, function = (attributes.pop(name, None) for name in ORIGIN)
    made = logging.LogRecord(
        name=str(logger or (record.get("resource") or {}).get("name", "telo")),
        level=_LEVELS[(int(record["severity"]) - 1) // 4],
        pathname=str(path or ""),
        lineno=int(line) if isinstance(line, int | float) else 0,
        msg=record["message"],
        args=None,
        exc_info=None,
        func=function,
    )
    if isinstance(instant := record.get("timestamp"), Timestamp):
        made.created, made.msecs = instant.total_nanos / 1e9, instant.nanos // 1_000_000
    if error := record.get("error"):
        brief = f"{error.get('type')}: {error.get('message')}"
        made.exc_text = str(error.get("stack") or brief).rstrip("\n")
    made.telo = record
    # As `extra` would, but an attribute never hides one of the record's own.
    for name, value in attributes.items():
        if isinstance(name, str) and not hasattr(made, name):
            setattr(made, name, value)
    return made
