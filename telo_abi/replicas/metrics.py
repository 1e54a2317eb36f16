"""Each replica's state, restarts and memory. Loaded only if OpenTelemetry has been."""

import functools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from opentelemetry import metrics

from telo_abi.protocol.version import VERSION
from telo_abi.replicas.messages import STATES


class _Surveyed(Protocol):
    def statistics(self) -> list[dict[str, int]]: ...


_pools: weakref.WeakKeyDictionary[_Surveyed, dict[str, str]] = weakref.WeakKeyDictionary()


def watch(pool: _Surveyed, ref: Mapping[str, Any]) -> None:
    """Report on it until `forget`."""
    _pools[pool] = {"telo.resource.kind": ref["kind"], "telo.resource.name": ref["name"]}


def forget(pool: _Surveyed) -> None:
    """It has stopped."""
    _pools.pop(pool, None)


def _observe(columns: tuple[str, ...], _: object) -> Iterator[metrics.Observation]:
    for pool, resource in list(_pools.items()):
        for number, row in enumerate(pool.statistics()):
            for column in columns:
                state = {"telo.replica.state": column} if column in STATES else {}
                yield metrics.Observation(
                    row[column], {**resource, "telo.replica": number, **state}
                )


def _reading(*columns: str) -> list[Any]:
    return [functools.partial(_observe, columns)]


_meter = metrics.get_meter("telo_abi", VERSION)
_meter.create_observable_up_down_counter(
    "telo.replica.count", _reading(*STATES), "{process}", "Processes of a replica, by their state"
)
_meter.create_observable_counter(
    "telo.replica.restarts", _reading("restarts"), "{restart}", "Times that it has been replaced"
)
_meter.create_observable_up_down_counter(
    "telo.replica.memory", _reading("memory"), "By", "Its resident memory"
)
