"""Closing, unloading, and calls that race them."""

import os
import sys

import pytest

from tests.compiling import compile_c
from tests.interpreter.building import HERE, again, call, ok


def test_a_hundred_rounds_of_load_and_unload(steps, artifact):
    one_round = ["open", artifact, *call("count_with_numpy"), "unload"]
    assert steps(*one_round * 100) == [ok(count) for count in range(1, 101)]


def test_close_meets_its_deadline_and_names_what_is_stuck(steps, artifact):
    # Both would go on for ten minutes.
    started, closed = steps("open", artifact, *call("Stubborn"), "close", 5000, timeout=60)
    assert started == ok(True)
    assert closed["error"]["code"] == "ERR_CONTROLLER_HOST_EXITED"
    assert "detached work of Test.Resource 'Stubborn' at " in closed["error"]["message"]
    assert "the task 'deaf'" in closed["error"]["message"]


def test_close_meets_its_deadline_while_native_code_never_returns(steps, artifact):
    _, closed = steps(
        "open", artifact, *call("hold_the_gil"), "pause", 1000, "close", 500, timeout=60
    )
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        assert "holding Python's GIL" in closed["error"]["message"]
    else:
        assert closed is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a thread's real end")
@pytest.mark.parametrize("thread", ["loop", "worker", "own"])
def test_a_library_has_cleaned_up_after_each_thread_before_close_returns(
    steps, artifact, tmp_path, thread
):
    library = compile_c(tmp_path / "slow.so", "-shared", "-fPIC", HERE / "hosts/slow_to_end.c")
    asked = call("slow_to_end", {"library": str(library), "thread": thread})
    assert steps("open", artifact, *asked, "close", 30_000) == [ok(True), "cleaned up", None]


def test_each_call_that_races_close_completes_or_gets_the_cause(hosts, artifact):
    endings = hosts.lines("close_race", artifact, 20)
    assert [each["error"]["code"] for each in endings] == ["ERR_CONTROLLER_HOST_EXITED"] * 8 * 20


def test_refuse_is_called_once_however_it_is_raced(hosts, artifact):
    rounds = int(os.environ.get("TELO_RACE_ROUNDS", 100))
    (refused,) = hosts.lines("refuse_race", artifact, rounds, timeout=400)
    assert rounds * 0.75 <= refused <= rounds


def test_a_thread_ends_safely_though_its_finalisers_write_to_a_closed_socket(steps, artifact):
    on_a_thread = ["thread", 16384, *again("keep_a_client"), "end"]
    script = ["open", artifact, "create", "keep_a_client", *on_a_thread * 2, *call("echo", "a")]
    assert steps(*script) == [ok(None), ok(None), ok("a")]


def test_the_host_exits_while_python_is_stuck(steps, artifact):
    script = ["open", artifact, *call("stop_the_world"), "pause", 1000, "close", 300]
    assert "error" in steps(*script, timeout=30)[-1]
