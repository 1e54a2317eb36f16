"""A row of the table: two things measured in turn, and their ratio in each round."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from statistics import median, quantiles
from typing import Any, NamedTuple

ROUNDS = 15

# The command's `-k` and `--rounds`.
options = argparse.Namespace(only="", rounds=None)


class Sample(NamedTuple):
    """One round, in nanoseconds. A measure may also give a list of the first one or two."""

    each: float
    p99: float = 0
    # Processor time for one operation, by the name of the process.
    cpu: Mapping[str, float] = {}


Measure = Callable[[], Sequence[Any]]


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    ratio: str
    target: str = ""
    met: bool | None = None


def choose(chosen: argparse.Namespace) -> None:
    vars(options).update(vars(chosen))


def is_wanted(work: str) -> bool:
    return options.only.lower() in work.lower()


def duration(nanoseconds: float) -> str:
    units = ((999.5e6, 1e9, "s"), (999.5e3, 1e6, "ms"), (999.5, 1e3, "µs"), (0, 1, "ns"))
    scale, unit = next((scale, unit) for least, scale, unit in units if nanoseconds >= least)
    return f"{nanoseconds / scale:.3g} {unit}"


def in_turns(measures: Sequence[Measure], rounds: int, warm_up: int = 1) -> list[list[Sample]]:
    """Each measure's samples, after some rounds that are not counted."""
    rounds = warm_up + (options.rounds or rounds)
    turns = [[Sample(*each()) for each in measures] for _ in range(rounds)]
    return [list(samples) for samples in zip(*turns[warm_up:], strict=True)]


def _summary(samples: list[Sample], as_rate: bool) -> str:
    each = median(sample.each for sample in samples)
    notes = [f"p99 {duration(p99)}"] if (p99 := median(one.p99 for one in samples)) else []
    notes += [
        f"{name} {duration(median(sample.cpu[name] for sample in samples))}"
        for name in samples[0].cpu
    ]
    text = f"{1e9 / each:,.0f}/s" if as_rate else duration(each)
    return f"{text} ({', '.join(notes)})" if notes else text


def row_of(
    work: str,
    ours: list[Sample],
    peer_name: str,
    peer: list[Sample],
    *,
    at_most: float | None = None,
    throughput: float | None = None,
    as_rate: bool = False,
) -> Row:
    """The target is a ratio of times, `at_most`, or the least ratio of `throughput`."""
    times = [mine.each / theirs.each for mine, theirs in zip(ours, peer, strict=True)]
    ratios = [1 / each for each in times] if throughput else times
    low, ratio, high = quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    target, met = "", None
    if at_most is not None:
        target, met = f"≤ {at_most:g}", ratio <= at_most
    if throughput is not None:
        target, met = f"throughput ≥ {throughput:g}", ratio >= throughput
    return Row(
        work,
        _summary(ours, as_rate),
        f"{peer_name}: {_summary(peer, as_rate)}",
        f"{ratio:.2f} ({low:.2f} to {high:.2f})",
        target,
        met,
    )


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
    """Measures both in turn. A row that is not wanted is left empty."""
    if not is_wanted(work):
        return Row(work, "", "", "")
    mine, theirs = in_turns([ours, peer], rounds)
    return row_of(work, mine, peer_name, theirs, at_most=at_most, throughput=throughput)
