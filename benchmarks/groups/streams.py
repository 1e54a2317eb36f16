"""Streams of records.

Both ends are Python, in two processes. The peer writes and reads NDJSON over a pipe with `json`.
"""

import itertools
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import telo_abi as telo
from benchmarks.rows import Measure, Row, compare, is_wanted
from telo_abi.testing import Kernel

RECORDS = 200_000
MANY = 10_000_000
# How much a peak may grow between the first tenth of the records and the last.
FLAT = 1.1


def records(count: int) -> Iterator[dict[str, Any]]:
    return ({"id": n, "name": "sensor", "value": n / 8, "ok": True} for n in range(count))


def total_of(rows: Iterable[dict[str, Any]]) -> int:
    return sum(row["id"] for row in rows)


@telo.controller
def produce(inputs: int) -> telo.Stream[Any]:
    return telo.Stream(records(inputs))


@telo.controller
def consume(inputs: telo.Stream[Any]) -> int:
    return total_of(inputs)


@telo.controller
def pass_on(inputs: telo.Stream[Any]) -> telo.Stream[Any]:
    return telo.Stream(row for row in inputs)


@telo.controller
def peak(inputs: Any) -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _write_lines(output: Any, count: int) -> None:
    for row in records(count):
        output.write(json.dumps(row) + "\n")
    output.flush()


def _read_lines(source: Any, count: int) -> int:
    return total_of(map(json.loads, itertools.islice(source, count)))


def _per_record(transfer: Callable[[], int]) -> Measure:
    def measure() -> list[float]:
        began = time.perf_counter_ns()
        assert transfer() == sum(range(RECORDS))
        return [(time.perf_counter_ns() - began) / RECORDS]

    return measure


def _flat_memory(kernel: Kernel) -> Row:
    work, gauge = "Ten million records, in and out", kernel.start(peak)
    if not is_wanted(work):
        return Row(work, "", "", "")
    stream = kernel.start(pass_on).invoke(telo.Stream(records(MANY)))
    total, early = total_of(itertools.islice(stream, MANY // 10)), gauge.invoke()
    total, late = total + total_of(stream), gauge.invoke()
    assert total == sum(range(MANY))
    mib = 1 << (20 if sys.platform == "darwin" else 10)
    ours, peer = f"peak {late / mib:.1f} MiB", f"the first million: {early / mib:.1f} MiB"
    return Row(work, ours, peer, f"{late / early:.2f}", f"≤ {FLAT}", late / early <= FLAT)


def rows() -> Iterator[Row]:
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    with (
        Kernel("framed") as kernel,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child,
    ):
        assert child.stdin is not None and child.stdout is not None
        to_child, from_child = child.stdin, child.stdout
        producer, consumer = kernel.start(produce), kernel.start(consume)

        def lines_out() -> int:
            print("produce", file=to_child, flush=True)
            return _read_lines(from_child, RECORDS)

        def lines_in() -> int:
            print("consume", file=to_child)
            _write_lines(to_child, RECORDS)
            return int(from_child.readline())

        for way, ours, peer in (
            ("out", lambda: total_of(producer.invoke(RECORDS)), lines_out),
            ("in", lambda: consumer.invoke(telo.Stream(records(RECORDS))), lines_in),
        ):
            work = f"A stream of small records {way}, per record"
            yield compare(work, _per_record(ours), "NDJSON", _per_record(peer), at_most=1, rounds=5)
        yield _flat_memory(kernel)


if __name__ == "__main__":
    for order in sys.stdin:
        if order == "produce\n":
            _write_lines(sys.stdout, RECORDS)
        else:
            print(_read_lines(sys.stdin, RECORDS), flush=True)
