"""A sink's bounded queue, and the one writer that drains it in order (§5.3)."""

import threading
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

from telo_abi.runtime.concurrency.calling import call_and_wait
from telo_abi.runtime.errors import INVALID, Body, Error, is_a
from telo_abi.runtime.exchange.client import Client
from telo_abi.runtime.loading.entries import Entry
from telo_abi.runtime.logs.routing import SINK_MARK, ResourceLog
from telo_abi.values.errors import FrameError

# Sinks unwind after everything that may log (§5.1).
TEARDOWN_PRIORITY = 1000


class SinkQueue:
    """The records on their way to one sink."""

    def __init__(
        self,
        sink: object,
        manifest: Any,
        entries: Mapping[str, Entry],
        client: Client,
        log: ResourceLog,
    ) -> None:
        self._sink = sink
        self._manifest = manifest if isinstance(manifest, dict) else {}
        self._entries = entries = dict(entries)
        self._client = client
        self._owner = client.sender.owner
        self._log = log
        log.is_a_sinks = True
        self.id: str = str(getattr(sink, "sink_id", None) or log.name)
        self.sync_flushable: bool = bool(getattr(sink, "sync_flushable", True)) and not any(
            entries[name].is_async
            for name in (
                "write",
                "write_batch",
                "flush_sync" if "flush_sync" in entries else "flush",
            )
            if name in entries
        )
        self.records: deque[Any] = deque()
        self._limit = self._setting("buffer", self._manifest.get("buffer", 8192))
        self._on_full = self._manifest.get("on_full", "drop_new")
        if self._on_full not in ("drop_new", "drop_old"):
            why = "must be drop_new or drop_old, since a kernel never waits for a sink"
            raise Error(INVALID, f"`on_full` of {self._owner.label} {why}")
        self._batch = self._setting("batch_size", 512) if "write_batch" in entries else 1
        # Invariant: the queue is within its bound, and whatever is in it has a writer coming.
        self._lock = threading.Lock()
        self._dropped: Counter[str] = Counter()
        self._scheduled = False
        self._closed = False
        # Invariant: one thread at a time runs the sink's own code, so records stay in order.
        self._writing = threading.Lock()
        self._writer: int | None = None
        self._released = False

    def _setting(self, name: str, default: Any) -> int:
        value = getattr(self._sink, name, default)
        if isinstance(value, bool) or not isinstance(value, int | float):
            value = default  # An attribute of the author's own that happens to have this name.
        if not isinstance(value, int | float) or not 1 <= value < 2**63:
            raise Error(INVALID, f"`{name}` of {self._owner.label} must be 1 or more, not {value}")
        return int(value)

    def describe(self) -> Body:
        """The `sink` member of the answer to Controller.Create."""
        level = getattr(self._sink, "level", None)
        if level is None:
            level = self._manifest.get("level")
        return {
            "sinkId": self.id,
            "level": self._client.level_for(level if isinstance(level, str) else None),
            "syncFlushable": self.sync_flushable,
        }

    def put(self, record: Any) -> None:
        """Queue a record or count it as dropped, without waiting."""
        if _logged_by(record) == self._log.id:
            return
        with self._lock:
            if self._closed:
                self._dropped["sink_error"] += 1
            elif len(self.records) >= self._limit:
                self._dropped["buffer_full"] += 1
                if self._on_full == "drop_old":
                    self.records.popleft()
                    self.records.append(record)
            else:
                self.records.append(record)
            wake, self._scheduled = not self._scheduled, True
        if wake:
            self._owner.scheduler.workers.submit(self._owner.lasting, self._serve)

    def _serve(self) -> None:
        while True:
            self.drain()
            with self._lock:
                if not self.records and not self._dropped:
                    self._scheduled = False
                    return

    def flush(self) -> Body:
        """Write what is queued, and flush the sink. Blocks."""
        self.drain("flush" if "flush" in self._entries else "flush_sync")
        return {}

    def flush_sync(self) -> Body:
        """`flush`, for a kernel that is blocked meanwhile."""
        self.drain("flush_sync" if "flush_sync" in self._entries else "flush")
        return {}

    def close(self) -> Body:
        """Flush it and close it, once. Blocks."""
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
        with self._writing:
            self._writer = threading.get_ident()
            try:
                self._write_queued()
                entry = self._entries.get(then or "")
                if entry is not None and (then == "close" or not self._released):
                    self._released = then == "close"
                    self._call(entry, None)
            finally:
                # Still under the lock, so that no flush is answered ahead of these.
                self._report_drops()
                self._writer = None

    def _write_queued(self) -> None:
        entries = self._entries
        batched = "write_batch" in entries
        left = len(self.records)
        while left:
            with self._lock:
                batch = [self.records.popleft() for _ in range(min(left, self._batch))]
            left -= len(batch)
            self._log.muted = any(map(_logged_by, batch))
            try:
                if batched:
                    self._call(entries["write_batch"], batch)
                else:
                    self._call(entries["write"], batch[0])
            except BaseException as error:
                cause = "encode_failure" if is_a(error, FrameError) else "sink_error"
                with self._lock:
                    self._dropped[cause] += len(batch)
                self._owner.report(f"the sink lost {len(batch)} record(s)", error)
            self._log.muted = False

    def _call(self, entry: Entry, argument: Any) -> None:
        call_and_wait(self._owner, "the sink", lambda: entry.run(argument))

    def _report_drops(self) -> None:
        with self._lock:
            dropped, self._dropped = self._dropped, Counter()
        for cause, count in dropped.items():
            try:
                self._client.count_drops(self.id, cause, count)
            except Error:
                return  # There is no kernel left to count them.


def _logged_by(record: Any) -> Any:
    attributes = record.get("attributes") if isinstance(record, dict) else None
    return attributes.get(SINK_MARK) if isinstance(attributes, dict) else None
