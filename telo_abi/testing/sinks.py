"""The fan-out of log records to the resources that are sinks (§5.3)."""

import threading
import time
from collections import Counter

from telo_abi.kernel.sessions import Session
from telo_abi.runtime.errors import Body


class Sinks:
    """The sinks that are attached now."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._levels: dict[str, int] = {}
        self._writing: Counter[str] = Counter()
        # Guards both: a write is counted only while its sink is attached, so that none can follow
        # `detach`. It is not held while writing, which may re-enter.
        self._changed = threading.Condition()

    def attach(self, instance: str, level: int) -> None:
        """From now on it gets the records of that severity or above."""
        with self._changed:
            self._levels[instance] = level

    def detach(self, instance: str) -> None:
        """Returns once its last record has been sent."""
        with self._changed:
            self._levels.pop(instance, None)
            self._changed.wait_for(lambda: not self._writing[instance])

    def write(self, record: Body) -> None:
        """Stamp it, and give it to each sink that wants it."""
        with self._changed:
            wanting = [each for each, level in self._levels.items() if record["severity"] >= level]
            self._writing.update(wanting)
        try:
            for instance in wanting:
                stamped = {**record, "timestamp": time.time_ns()}
                self._session.tell("Controller.SinkWrite", instance=instance, record=stamped)
        finally:
            with self._changed:
                self._writing.subtract(wanting)
                self._changed.notify_all()
