"""The controllers that `serving` measures."""

import os
import time
from typing import Any

from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from sklearn.ensemble import RandomForestClassifier  # type: ignore[import-untyped]

import telo_abi as telo

MODEL = RandomForestClassifier(random_state=0).fit(*load_digits(return_X_y=True))


@telo.controller(concurrency=1)
def one_by_one(inputs: list[float]) -> Any:
    return MODEL.predict([inputs])[0]


@telo.controller(concurrency=1)
class Batched:
    @telo.batched(max_size=32, max_wait=0.005)
    def invoke(self, inputs: list[list[float]]) -> Any:
        return list(MODEL.predict(inputs))


@telo.controller(concurrency=2, queue=16)
def bounded(inputs: Any) -> None:
    time.sleep(0.01)


@telo.controller
def neighbour(inputs: Any) -> None:
    time.sleep(0.001)


@telo.controller
def resident(inputs: Any) -> float:
    """The process's memory, in bytes."""
    with open("/proc/self/statm", "rb") as file:
        return float(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
