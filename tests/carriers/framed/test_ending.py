"""How the framed host and the relay end, whatever state their process is in.

`make endings` runs the wider set of cases.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from telo_abi.carriers.artifacts import RELAY
from telo_abi.tools.bundle.editable import write_editable
from tests.carriers.framed.outputs import TROUBLES
from tests.carriers.framed.wire import SECONDS, Wire
from tests.polling import until

SOURCE = Path(__file__).with_name("troublemakers.py")
IN_ORDER = ["newer", "older"]
WIDER = bool(os.environ.get("TELO_ALL_ENDINGS"))
wider = pytest.mark.skipif(not WIDER, reason="`make endings` runs it")


def first_or_all(name, cases):
    return pytest.mark.parametrize(name, cases if WIDER else cases[:1])


@pytest.fixture(scope="module", params=["host", "relay"])
def command(request, tmp_path_factory):
    if request.param == "host":
        return [sys.executable, "-m", "telo_abi.tools.cli", "host", SOURCE]
    return [RELAY, write_editable(SOURCE, tmp_path_factory.mktemp("relay") / "bundle")]


@pytest.fixture
def notes(tmp_path, monkeypatch):
    (path := tmp_path / "notes").touch()
    monkeypatch.setenv("NOTES", str(path))
    return lambda: path.read_text().split()


@pytest.fixture
def start(command, notes):
    with ExitStack() as stack:

        def start(*arguments, before=(), **options):
            return stack.enter_context(Wire([*before, *command, *arguments], **options))

        yield start


def chatty(wire):
    wire.greet().create("Chatty")
    wire.ask("Controller.Init", instance="Chatty")
    return wire


def hold_the_gil(wire, notes, seconds=None):
    wire.socket.sendall(wire.invocation("Chatty", seconds))
    until(notes)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@first_or_all("name", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_a_signal_runs_the_inverses_in_order(start, notes, name):
    # The tests themselves may be running under nohup.
    wire = chatty(start(before=["env", "--default-signal"], stderr=subprocess.PIPE))
    for _ in range(2):
        wire.process.send_signal(getattr(signal, name))
    said = wire.process.communicate(timeout=SECONDS)[1].decode()
    assert (wire.process.returncode, notes()) == (1, IN_ORDER)
    assert name in said


def test_the_host_runs_exit_functions_and_outlasts_one_that_hangs(tmp_path):
    source = "import atexit, time, telo_abi as telo\natexit.register(time.sleep, 600)\n"
    source += "atexit.register(print, 'flushed')\n@telo.controller\ndef work(inputs): ..."
    (tmp_path / "work.py").write_text(source)
    host = [sys.executable, "-m", "telo_abi.tools.cli", "host", tmp_path / "work.py"]
    with Wire([*host, "--unwind", "1"], stdout=subprocess.PIPE) as wire:
        wire.greet().create("work")
        assert wire.hang_up() == 0
        assert wire.process.stdout.read() == b"flushed\n"


@wider
def test_nohup_is_respected(start, notes):
    wire = chatty(start(before=["nohup"], stdout=subprocess.DEVNULL))
    wire.process.send_signal(signal.SIGHUP)
    wire.invoke("Chatty", 0.05)
    assert wire.hang_up() == 0


@wider
def test_a_signal_to_a_forked_child_is_the_childs_alone(start):
    wire = start().greet()
    wire.create("terminate_a_fork")
    assert [wire.invoke("terminate_a_fork") for _ in range(3)] == [str(-signal.SIGTERM)] * 3


def test_a_forked_child_logs_to_stderr_and_leaves_the_kernel_and_the_inverses_alone(start, notes):
    wire = start(stderr=subprocess.PIPE).greet()
    wire.create("Forking")
    wire.ask("Controller.Init", instance="Forking")
    opening = {"session": "s", "channelId": "c", "purpose": "stream", "credit": 10}
    wire.socket.sendall(wire.frame("Channel.Open", **opening))
    assert wire.invoke("Forking", "c") == "0" and notes() == []
    assert wire.hang_up() == 0 and notes() == ["undone"]
    said = wire.process.stderr.read().decode()
    assert "from the child" in said and said.count("was forked") == 3


@first_or_all("end", ["hang-up", "signal"])
def test_a_held_gil_does_not_keep_it_alive(start, notes, end):
    wire = chatty(start("--unwind", "0.1", stderr=subprocess.PIPE))
    hold_the_gil(wire, notes)
    wire.process.terminate() if end == "signal" else wire.socket.close()
    said = wire.process.communicate(timeout=SECONDS)[1].decode()
    assert wire.process.returncode == 1
    assert "did not stop in time" in said


@wider
def test_a_held_gil_and_a_full_stderr_do_not_keep_it_alive(start, notes):
    with TROUBLES["full"]() as full:
        wire = chatty(start("--unwind", "0.1", stderr=full))
        hold_the_gil(wire, notes)
        assert wire.hang_up() == 1


@wider
def test_an_import_that_hangs_does_not_keep_it_alive(start, notes, monkeypatch):
    monkeypatch.setenv("HANG_AT_IMPORT", "1")
    wire = start("--unwind", "0.1")
    kernel = {"telo": "0.0.0", "runtime": {"name": "test", "version": "0"}}
    wire.socket.sendall(
        wire.frame("Session.Hello", generation=6, kernel=kernel)
        + wire.frame("Session.Open", session="s")
        + wire.frame("Controller.Bind", controller="pkg:a/b#Chatty", kind="A.B")
    )
    until(notes)
    assert wire.hang_up() == 1


@wider
def test_the_inverses_run_if_the_gil_is_let_go_in_time(start, notes):
    wire = chatty(start())
    hold_the_gil(wire, notes, 1.0)
    assert (wire.hang_up(), notes()) == (0, ["holding", *IN_ORDER])


@first_or_all("end", ["signal", "hang-up"])
@first_or_all("trouble", list(TROUBLES))
def test_inverses_that_print_run_though_nothing_can_be_written(start, notes, trouble, end):
    with TROUBLES[trouble]() as output:
        wire = chatty(start(stdout=output, stderr=output))
        wire.process.terminate() if end == "signal" else wire.socket.close()
        assert (wire.process.wait(SECONDS), notes()) == (int(end == "signal"), IN_ORDER)


@wider
def test_the_standard_streams_may_be_closed_from_the_start(start, notes):
    wire = chatty(start(before=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]))
    wire.socket.sendall(bytes(9))
    assert (wire.process.wait(SECONDS), notes()) == (1, IN_ORDER)


@wider
def test_outputs_may_close_with_the_kernel(start, notes):
    wire = chatty(start(stdout=subprocess.PIPE, stderr=subprocess.PIPE))
    wire.process.stdout.close(), wire.process.stderr.close()
    assert (wire.hang_up(), notes()) == (0, IN_ORDER)


@wider
def test_a_handler_stuck_on_a_full_stderr_lets_go_of_the_log(start, notes):
    wire = chatty(start(stderr=subprocess.PIPE))
    wire.socket.sendall(wire.invocation("Chatty", "flood"))
    assert wire.process.stderr.read(1) == b"x"
    assert (wire.hang_up(), notes()) == (0, ["flooding", *IN_ORDER])


@first_or_all("end", ["hang-up", "kill"])
@first_or_all(
    "kind", ["Executor/fork", "Executor/spawn", "Executor/forkserver", "Pool/fork", "joblib"]
)
def test_a_pools_workers_end_with_it(start, kind, end):
    wire = start().greet()
    wire.create("pool")
    workers = wire.invoke("pool", kind)
    assert workers and all(map(is_running, workers))
    if end == "kill":
        wire.process.kill()
        assert wire.socket.recv(1) == b""
    else:
        assert wire.hang_up() == 0
    try:
        until(lambda: not any(map(is_running, workers)))
    finally:
        for orphan in filter(is_running, workers):
            os.kill(int(orphan), signal.SIGKILL)


@wider
def test_finished_workers_leave_no_descriptors(start):
    wire = start().greet()
    wire.create("leak_descriptors")
    assert wire.invoke("leak_descriptors") == 0
