"""A sink's bounded queue, and the one writer that drains it in order (§5.3)."""

import threading
from collections import Counter, deque
from typing import TYPE_CHECKING, Any

from telo_abi.concurrency.scopes import CURRENT, UninterruptedScope
from telo_abi.errors import INVALID, Body, Error
from telo_abi.logs.routing import SINK_MARK
from telo_abi.values.errors import FrameError

if TYPE_CHECKING:
    from telo_abi.dispatch.instances import Instance
    from telo_abi.loading.descriptions import Entry

# Sinks unwind after everything that may log (§5.1).
TEARDOWN_PRIORITY = 1000


class SinkQueue:
    def __init__(self, instance: "Instance") -> None:
        self.instance = instance
        sink, entries = instance.object, instance.entries
        self.id = str(getattr(sink, "sink_id", None) or instance.handle["ref"]["name"])
        self.sync_flushable = bool(getattr(sink, "sync_flushable", True)) and not any(
            entries[name].is_async
            for name in (
                "write",
                "write_batch",
                "flush_sync" if "flush_sync" in entries else "flush",
            )
            if name in entries
        )
        self.writing_a_sinks_log = False
        self.records: deque[Any] = deque()
        self._limit = _setting(instance, "buffer", 8192)
        self._batch = _setting(instance, "batch_size", 512) if "write_batch" in entries else 1
        self._scope = UninterruptedScope(instance)
        # Guards the queue's bound, `_dropped`, `_scheduled` and `_closed`.
        self._lock = threading.Lock()
        self._dropped: Counter[str] = Counter()
        self._scheduled = False
        self._closed = False
        # Held by whoever is running the sink's own code, which is what keeps records in order.
        self._pen = threading.Lock()
        self._writer: int | None = None
        self._released = False

    def describe(self) -> Body:
        level = getattr(self.instance.object, "level", None)
        manifest = self.instance.creation["manifest"]
        if level is None and isinstance(manifest, dict):
            level = manifest.get("level")
        answer = self.instance.ask(
            "Log.LevelFor", {"level": level} if isinstance(level, str) else {}
        )
        return {
            "sinkId": self.id,
            "level": answer["severity"],
            "syncFlushable": self.sync_flushable,
        }

    def put(self, record: Any) -> None:
        if _logged_by(record) == self.instance.id:
            return
        with self._lock:
            if self._closed:
                self._dropped["sink_error"] += 1
            elif len(self.records) >= self._limit:
                self._dropped["buffer_full"] += 1
            else:
                self.records.append(record)
            wake, self._scheduled = not self._scheduled, True
        if wake:
            workers = self.instance.dispatcher.workers
            workers.submit(workers.lasting, self._serve)

    def _serve(self) -> None:
        while True:
            self.drain()
            with self._lock:
                if not self.records and not self._dropped:
                    self._scheduled = False
                    return

    def flush(self, _: object = None) -> Body:
        self.drain("flush" if "flush" in self.instance.entries else "flush_sync")
        return {}

    def flush_sync(self, _: object = None) -> Body:
        self.drain("flush_sync" if "flush_sync" in self.instance.entries else "flush")
        return {}

    def close(self, _: object = None) -> Body:
        with self._lock:
            closed, self._closed = self._closed, True
        if not closed:
            try:
                self.flush()
            finally:
                self.drain("close")
        return {}

    def drain(self, then: str | None = None) -> None:
        """Write what is queued now, and then call one more of the sink's methods."""
        if self._writer == threading.get_ident():
            return  # The sink's own fatal log made the kernel flush it.
        outer = CURRENT.set(self._scope)
        try:
            with self._pen:
                self._writer = threading.get_ident()
                try:
                    self._write_queued()
                    entry = self.instance.entries.get(then or "")
                    if entry is not None and (then == "close" or not self._released):
                        self._released = then == "close"
                        self._call(entry, None)
                finally:
                    # Still holding the pen, so that no flush is answered ahead of these.
                    self._report_drops()
                    self._writer = None
        finally:
            CURRENT.reset(outer)

    def _write_queued(self) -> None:
        entries = self.instance.entries
        batched = "write_batch" in entries
        left = len(self.records)
        while left:
            batch = [self.records.popleft() for _ in range(min(left, self._batch))]
            left -= len(batch)
            self.writing_a_sinks_log = any(map(_logged_by, batch))
            try:
                if batched:
                    self._call(entries["write_batch"], batch)
                else:
                    self._call(entries["write"], batch[0])
            except BaseException as error:
                cause = "encode_failure" if isinstance(error, FrameError) else "sink_error"
                with self._lock:
                    self._dropped[cause] += len(batch)
                self.instance.log.report(f"the sink lost {len(batch)} record(s)", error)
            self.writing_a_sinks_log = False

    def _call(self, entry: "Entry", argument: Any) -> None:
        self.instance.dispatcher.complete(self._scope, entry.work(argument))

    def _report_drops(self) -> None:
        with self._lock:
            dropped, self._dropped = self._dropped, Counter()
        for cause, count in dropped.items():
            try:
                self.instance.tell("Log.Drop", {"sinkId": self.id, "cause": cause, "count": count})
            except Error:
                return  # There is no kernel left to count them.


def _logged_by(record: Any) -> Any:
    attributes = record.get("attributes") if isinstance(record, dict) else None
    return attributes.get(SINK_MARK) if isinstance(attributes, dict) else None


def _setting(instance: "Instance", name: str, default: int) -> int:
    value = getattr(instance.object, name, default)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return default  # An attribute of the author's own that happens to have this name.
    if value < 1:
        raise Error(INVALID, f"`{name}` of {instance.label} must be 1 or more, not {value}")
    return int(value)
