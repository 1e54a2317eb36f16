"""The mean and median of some numbers."""

import statistics
from dataclasses import dataclass

import telo_abi as telo


@dataclass
class Sample:
    numbers: list[float]


@dataclass
class Summary:
    count: int
    mean: float
    median: float


@telo.controller
@telo.definition(name="Summary", throws={"ERR_EMPTY": "The list of numbers was empty."})
def summarize(inputs: Sample) -> Summary:
    numbers = inputs.numbers
    if not numbers:
        raise telo.Error("ERR_EMPTY", "there is nothing to summarize")
    return Summary(len(numbers), statistics.fmean(numbers), statistics.median(numbers))
