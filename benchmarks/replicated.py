"""The controllers of the groups on replicas, and the work that they share with their peers."""

from typing import Any

import telo_abi as telo


def same(inputs: Any) -> Any:
    return inputs


def sum_squares(count: int) -> int:
    """Holds the GIL throughout."""
    return sum(number * number % 7 for number in range(count))


def _place(config: Any) -> telo.Ray | None:
    return telo.Ray(config["ray"], num_cpus=0) if "ray" in config else None


_replicated = telo.controller(replicas=lambda config: config.get("replicas"), placement=_place)


@_replicated
def echo(inputs: Any) -> Any:
    return same(inputs)


@_replicated
def busy(inputs: Any, config: Any) -> int:
    return sum_squares(int(config["squares"]))
