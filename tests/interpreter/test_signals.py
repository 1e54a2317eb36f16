"""The host's signals stay the host's, and a controller's children get their own."""

from signal import SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR1

import pytest

from tests.interpreter.building import again, call, ok
from tests.running import run

HOSTS = {
    "defaults": [],
    "handlers": ["handle", int(SIGINT), "handle", int(SIGTERM), "handle", int(SIGPIPE)],
    "blocked": ["block", int(SIGINT), "block", int(SIGTERM), "block", int(SIGHUP)],
}
each_host = pytest.mark.parametrize("setup", HOSTS.values(), ids=HOSTS)


@each_host
def test_handlers_and_mask_are_unchanged(steps, artifact, setup):
    before, opened, first, second, used, closed = steps(
        *[*setup, "state", "open", artifact, "state"],
        *[*call("run_asyncio"), "lend", 0, *again("run_asyncio"), "state", "unload", "state"],
    )
    assert first == second == ok(["ran", "SIGINT"])
    assert before == opened == used == closed


def test_sigint_still_ends_the_host(hosts, artifact):
    steps = ["open", artifact, *call("run_asyncio"), "raise", int(SIGINT), *call("echo")]
    assert run(hosts.path("steps"), *steps, status=None).returncode == -SIGINT


def test_our_threads_take_no_signal_that_the_opener_blocks(steps, artifact):
    assert steps(
        *["block", int(SIGUSR1), "open", artifact, "lend", 0, *call("echo"), *call("echo_async")],
        *["raise", int(SIGUSR1), "await", int(SIGUSR1)],
    ) == [ok(None), ok(None)]


def test_a_write_to_a_closed_socket_raises(steps, artifact):
    before, lent, *answers, after = steps(
        *["state", "open", artifact, *call("is_lent"), *call("broken_pipe")],
        *[*call("broken_pipe_in_thread"), *call("broken_pipe_async")],
        *["lend", 0, *again("broken_pipe"), "state"],
    )
    assert before["signals"][str(int(SIGPIPE))] == [0, 0, 0]
    assert lent == ok(True)
    assert answers == [ok("BrokenPipeError")] * 4
    assert after == before


@each_host
def test_terminate_ends_a_child(steps, artifact, setup):
    *spawned, forked = steps(
        *[*setup, "open", artifact, *call("terminate_subprocess", {})],
        # Without `close_fds`, subprocess uses posix_spawn.
        *again("terminate_subprocess", {"close_fds": False}),
        *["lend", 0, *again("terminate_subprocess", {}), *call("terminate_subprocess_async")],
        *call("terminate_fork"),
    )
    assert spawned == [ok(-SIGTERM)] * 4
    assert forked == ok([True, str(-SIGTERM)])


@each_host
def test_a_child_whose_reader_left_gets_sigpipe(steps, artifact, setup):
    answers = steps(
        *[*setup, "open", artifact, *call("abandon_subprocess", {})],
        *again("abandon_subprocess", {"close_fds": False}),
        *["lend", 0, *again("abandon_subprocess", {})],
    )
    assert answers == [ok([-SIGPIPE, "BrokenPipeError"])] * 3
