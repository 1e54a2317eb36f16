"""A row of the table: two things measured in turn, and their ratio in each round."""

from collections.abc import Callable, Sequence
from statistics import median, quantiles
from typing import NamedTuple

ROUNDS = 15

# Nanoseconds for one operation, and then perhaps their p99.
Measure = Callable[[], Sequence[float]]


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    ratio: str
    target: str = ""
    met: bool | None = None
    # Our time as a multiple of the peer's, for the chart.
    relative: float | None = None


def duration(nanoseconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1e6, "ms"), (1e3, "µs"), (0, "ns")) if nanoseconds >= s)
    return f"{nanoseconds / (scale or 1):.3g} {unit}"


def _summary(samples: list[Sequence[float]]) -> str:
    text = duration(median(each[0] for each in samples))
    tails = [each[1] for each in samples if len(each) > 1 and each[1]]
    return f"{text} (p99 {duration(median(tails))})" if tails else text


def compare(
    work: str,
    ours: Measure,
    peer_name: str,
    peer: Measure,
    *,
    at_most: float | None = None,
    throughput: float | None = None,
    rounds: int = ROUNDS,
) -> Row:
    """The target is a ratio of times, `at_most`, or the least ratio of `throughput`."""
    pairs = [(ours(), peer()) for _ in range(rounds + 1)][1:]
    times = [mine[0] / theirs[0] for mine, theirs in pairs]
    low, ratio, high = quantiles([1 / each for each in times] if throughput else times)
    target, met = "", None
    if at_most is not None:
        target, met = f"≤ {at_most:g}", ratio <= at_most
    if throughput is not None:
        target, met = f"throughput ≥ {throughput:g}", ratio >= throughput
    return Row(
        work,
        _summary([pair[0] for pair in pairs]),
        f"{peer_name}: {_summary([pair[1] for pair in pairs])}",
        f"{ratio:.2f} ({low:.2f} to {high:.2f})",
        target,
        met,
        median(times),
    )
