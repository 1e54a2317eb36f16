"""Replicas are killed at random: during calls, streams, start-up, renewal and the stop."""

import collections
import contextlib
import gc
import os
import random
import signal
import subprocess
import threading

import pytest

import telo_abi as telo
from telo_abi.replicas import pool as pools
from telo_abi.replicas import processes
from tests.polling import until
from tests.replicas.conftest import is_alive

SEEDS = range(int(os.environ.get("TELO_CHAOS_SEEDS", 2)))
CALLERS, KILLS = 4, 6


@pytest.mark.parametrize("seed", SEEDS)
def test_each_call_is_answered_once_and_nothing_is_left(scene, seed, monkeypatch):
    started: list[subprocess.Popen] = []
    start_python = processes.start_python
    monkeypatch.setattr(
        processes, "start_python", lambda *it: (started.append(new := start_python(*it)), new)[1]
    )
    monkeypatch.setattr(pools, "MOST_FAILED_STARTS", 100)
    gc.collect()
    descriptors, chance = set(os.listdir("/proc/self/fd")), random.Random(seed)
    pool = scene.start(replicas=2, concurrency=2, max_calls=25)
    outcomes, over = {}, threading.Event()

    def call(first):
        choices = random.Random(f"{seed} {first}")
        for number in range(first, 10**9, CALLERS):
            streams = choices.random() < 0.4
            try:
                invocation = pool.begin(["numbered", number, choices.random() / 200, streams])
                if choices.random() < 0.1:
                    invocation.cancel()
                result = invocation.result()
                is_right = result.read() == b"%d;" % number * 3 if streams else result == number
                outcomes[number] = "right" if is_right else "wrong"
            except telo.Error as error:
                outcomes[number] = error.code
            if over.is_set():
                return

    def kill_one():
        # The newest is as likely as not to be starting, and the oldest to be draining.
        if alive := [each for each in started if each.returncode is None]:
            with contextlib.suppress(ProcessLookupError):
                chance.choice(alive).send_signal(signal.SIGKILL)

    callers = [scene.kernel._state.pool.run(call, first) for first in range(CALLERS)]
    for _ in range(KILLS):
        answered = len(outcomes) + chance.randrange(40)
        until(lambda answered=answered: len(outcomes) >= answered)
        kill_one()
    over.set()
    for each in callers:
        each.result(60)
    killer = threading.Timer(chance.random() / 100, kill_one)
    killer.start()
    pool.stop()
    killer.join()

    # The kernel refuses a second answer, which would have ended the carrier.
    scene.kernel.assert_clean()
    expected = {"right", "ERR_CONTROLLER_HOST_EXITED", "ERR_INVOKE_CANCELLED"}
    assert "right" in outcomes.values() and set(outcomes.values()) <= expected
    runs = collections.Counter(what for *_, what in scene.lines() if what.startswith("call"))
    assert set(runs.values()) == {1}
    assert all(runs[f"call {it}"] for it, outcome in outcomes.items() if outcome == "right")
    assert not [each.pid for each in started if each.returncode is None or is_alive(each.pid)]
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    live = scene.kernel._binding.dispatcher.probe
    until(lambda: not any(live()[it] for it in ("calls", "requests", "channels", "background")))
