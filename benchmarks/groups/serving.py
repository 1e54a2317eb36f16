"""Batching and overload.

A model batched against not, and a resource with a queue under overload, over a socket.
"""

import itertools
import select
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import orjson
from sklearn.datasets import load_digits  # type: ignore[import-untyped]

from benchmarks.groups.framed import Client
from benchmarks.rows import Measure, Row, compare, duration, is_wanted
from benchmarks.session import invocation, text
from telo_abi.protocol.framing import head_of

CALLERS = 64
# What `bounded` can serve in a second: two at a time, for 10 ms each.
CAPACITY = 200
NEIGHBOURS_RATE = 200
REFUSED = "ERR_CONTROLLER_LIMIT"


class _Callers(Client):
    """Many calls in flight, each timed from its sending to its answer."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self.flying: dict[int, tuple[str, int]] = {}
        self._ids = itertools.count(10, 2)

    def send(self, instance: str, payload: str) -> None:
        id = next(self._ids)
        self.flying[id] = (instance, time.perf_counter_ns())
        self.socket.sendall(head_of(id, "Controller.Invoke", "s1", payload.encode(), 0))

    def collect(self) -> tuple[str, int]:
        """The next answer's instance, or its error's code, and its nanoseconds."""
        while (meta := orjson.loads(self.receive()))["type"] != "Controller.Invoke":
            pass
        instance, began = self.flying.pop(meta["id"])
        error = meta["payload"].get("error")
        if error and (instance, error["code"]) != ("bounded", REFUSED):
            raise RuntimeError(error)
        return REFUSED if error else instance, time.perf_counter_ns() - began

    def in_a_loop(self, instance: str, inputs: object, count: int) -> Measure:
        """Each caller calls again as soon as it is answered."""
        payload = text(invocation(instance, inputs))

        def measure() -> list[float]:
            began, times = time.perf_counter_ns(), list[int]()
            while len(times) < count:
                while len(self.flying) < CALLERS and len(times) + len(self.flying) < count:
                    self.send(instance, payload)
                times.append(self.collect()[1])
            return [(time.perf_counter_ns() - began) / count, _p99(times)]

        return measure

    def at_a_rate(self, load: int, seconds: int) -> dict[str, list[int]]:
        """Calls arrive on a schedule, whatever becomes of the earlier ones."""
        rates = {"bounded": load * CAPACITY, "neighbour": NEIGHBOURS_RATE}
        payloads = {name: text(invocation(name, "x" * 1024)) for name in rates}
        schedule = [(n / rate, name) for name, rate in rates.items() for n in range(rate * seconds)]
        times = defaultdict(list)
        began = time.perf_counter()
        for due, name in sorted(schedule):
            while select.select([self.socket], [], [], max(0, began + due - time.perf_counter()))[
                0
            ]:
                outcome, elapsed = self.collect()
                times[outcome].append(elapsed)
            self.send(name, payloads[name])
        while self.flying:
            outcome, elapsed = self.collect()
            times[outcome].append(elapsed)
        return times


def _p99(times: list[int]) -> int:
    return sorted(times)[len(times) * 99 // 100]


def _batching(client: _Callers) -> Row:
    image = load_digits().data[7].tolist()
    batched, plain = client.create("Batched", "batched"), client.create("one_by_one", "plain")
    assert client.invoke(batched, image) == client.invoke(plain, image)
    work = f"scikit-learn forest, {CALLERS} callers, batched"
    ours, peer = client.in_a_loop(batched, image, 2048), client.in_a_loop(plain, image, 256)
    return compare(work, ours, "one by one", peer, throughput=3, rounds=5)


def _overload(client: _Callers) -> Iterator[Row]:
    for name in ("bounded", "neighbour", "resident"):
        client.create(name, name)
    rounds: list[dict[str, list[int]]] = []
    client.at_a_rate(1, 1)
    memory: list[float] = [client.invoke("resident", None)]

    def overloaded() -> list[float]:
        rounds.append(times := client.at_a_rate(10, 2))
        memory.append(client.invoke("resident", None))
        return [median(times["neighbour"]), _p99(times["neighbour"])]

    def at_capacity() -> list[float]:
        times = client.at_a_rate(1, 1)["neighbour"]
        return [median(times), _p99(times)]

    work = "Beside a resource at 10 times its capacity"
    row = compare(work, overloaded, "at its capacity", at_capacity, at_most=1.25, rounds=5)
    yield row
    refused, served = ([t for each in rounds for t in each[key]] for key in (REFUSED, "bounded"))
    ratio = median(refused) / median(served)
    yield Row(
        f"Refusing the excess, {len(refused) / (len(refused) + len(served)):.0%} of its calls",
        f"{duration(median(refused))} (p99 {duration(_p99(refused))})",
        f"a served call: {duration(median(served))} (p99 {duration(_p99(served))})",
        f"{ratio:.3f}",
        "≤ 0.05",
        ratio <= 0.05,
    )
    growth, each_round = max(memory) / memory[0], 20 * CAPACITY
    yield Row(
        f"Most memory over {len(rounds) * each_round:,} such calls of 1 KiB",
        f"{max(memory) / 2**20:.1f} MiB",
        f"before them: {memory[0] / 2**20:.1f} MiB",
        f"{growth:.3f}",
        "≤ 1.01",
        growth <= 1.01,
    )


def rows() -> Iterator[Row]:
    ours, theirs = socket.socketpair()
    source = str(Path(__file__).parents[1] / "served.py")
    command = [
        sys.executable,
        "-m",
        "telo_abi.tools.cli",
        "host",
        source,
        "--fd",
        str(theirs.fileno()),
    ]
    with subprocess.Popen(command, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        client = _Callers(ours)
        client.greet()
        yield _batching(client)
        if is_wanted("capacity"):
            yield from _overload(client)
