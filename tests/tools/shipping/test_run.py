"""`telo-py run`, as a process."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from tests import running
from tests.tools.shipping.support import SOURCES, TELO_PY, telo_py

SOURCE = SOURCES / "assorted.py"
both_carriers = pytest.mark.parametrize("carrier", ["abi", "framed"])


def run(*arguments, **options):
    return telo_py("run", SOURCE, *arguments, **options)


@both_carriers
def test_the_result_is_alone_on_stdout(tmp_path, carrier):
    config = tmp_path / "réglages.yaml"
    config.write_bytes("\ufeffkind: Demo.Echo\r\ncity: Zürich 東京\r\nport: 80\r\n".encode())
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = ["--config", config, "--input", "-", "--carrier", carrier]
    done = run(*options, input='{"print": "é"}', env=ascii_locale)
    assert (
        done.stdout == '{"config": {"city": "Zürich 東京", "port": 80}, "inputs": {"print": "é"}}\n'
    )
    assert done.stderr == 'a stray print\ninfo: echoing {"keys": 1}\n'


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["add", "--input", '{"a": 1, "b": 2}'], "3\n"),
        (["Provider"], '{"provided": true}\n'),
        (["type_names", "--input", "[1, null]"], '["float", "NoneType"]\n'),
        (["special", "--input", '{"which": "stream"}'], "añ"),
        (["special", "--input", '{"which": "member"}'], '{"text": "añ"}\n'),
        (["special", "--input", '{"which": "nan"}'], '[{"$telo": "double", "value": "NaN"}]\n'),
    ],
)
def test_each_form_of_result(arguments, printed):
    assert run(*arguments).stdout == printed


def test_a_runnable_has_the_terminal_its_files_and_the_environment():
    done = run("Shout", input="quiet", env={**os.environ, "SUFFIX": "!"})
    assert (done.stdout, done.stderr) == ("QUIET", '"""One!')


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["failing", "--input", '{"code": "ERR_MINE"}'], "Error: ERR_MINE: as asked"),
        (["failing", "--input", '{"crash": 1}'], "ERR_CONTROLLER_HOST_EXITED"),
        (["Provider", "--input", "{}"], "no `invoke` or `call`"),
        ([], "name one of Careless, Echo"),
    ],
)
def test_a_failure_is_named_without_a_traceback(arguments, said):
    stderr = run(*arguments, status=1).stderr
    assert re.search(said, stderr)
    assert "Traceback" not in stderr


def test_a_failing_inverse_shows_its_line():
    stderr = run("Layers", "--config", '{"fail": "inverse"}', status=1).stderr
    assert "ERR_EFFECT_RECOVERY_FAILED" in stderr and stderr.count("in second") == 1


def test_a_panic_shows_only_the_authors_frames():
    stderr = run("failing", status=1).stderr
    assert re.findall(r'File "(.*)"', stderr) == [str(SOURCE)]
    assert stderr.endswith("Error: ERR_CONTROLLER_PANIC: ZeroDivisionError: division by zero\n")


@contextmanager
def waiting(*arguments):
    """In a group of its own, as a shell's job is. The timer bounds every read."""
    command = [*TELO_PY, "run", SOURCE, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, process_group=0, **pipes) as process:
        timer = threading.Timer(60, process.kill)
        timer.start()
        try:
            assert process.stderr.readline() == "waiting\n"
            yield process
        finally:
            timer.cancel()
            process.kill()


@both_carriers
def test_ctrl_c_cancels_and_unwinds(carrier):
    with waiting("Slow", "--carrier", carrier) as process:
        os.killpg(process.pid, signal.SIGINT)
        assert process.stderr.read().splitlines()[1:] == ["cancelled", "unwound"]
        assert (process.wait(30), process.stdout.read()) == (130, "")


def test_a_service_runs_until_it_is_terminated():
    with waiting("Service") as process:
        process.terminate()
        assert process.stderr.read().splitlines()[1:] == ["unwound"]
        assert process.wait(30) == 143


# The interruption's own thread gets to run just as the session has closed.
LATE_INTERRUPTION = """
import gc
from telo_abi.kernel.sessions import Session
from telo_abi.testing.state import CancellationSource
from telo_abi.tools.cli import main
from telo_abi.tools.running.lifecycle import Lifecycle

def close_and_interrupt(session, close=Session.close):
    close(session)
    (lifecycle,) = (each for each in gc.get_objects() if type(each) is Lifecycle)
    source = CancellationSource(lifecycle._kernel._state)
    sent = []
    session.tell = lambda type, **body: sent.append(type)
    lifecycle.cancel()
    print("sent", sent)

Session.close = close_and_interrupt
main()
"""


def test_an_interruption_signals_nothing_to_a_session_that_has_closed():
    done = running.run(sys.executable, "-c", LATE_INTERRUPTION, "run", SOURCE, "Echo")
    assert done.stdout.endswith("sent []\n")


def test_a_second_ctrl_c_ends_a_controller_that_ignores_the_first():
    with waiting("stubborn") as process:
        os.killpg(process.pid, signal.SIGINT)
        assert "Ctrl-C again" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
        assert process.wait(30) == 130


def test_a_trace_hides_secrets_and_keeps_text_as_text(tmp_path):
    config, diagram = tmp_path / "config.yaml", tmp_path / "exchange.mmd"
    config.write_text("access: !need {fields: {user: ada, token: 's3\\cret'}, sensitive: [token]}")
    inputs = json.dumps({"url": "postgres://ada:hunter2@db/main"})
    options = ["--config", config, "--input", inputs, "--trace", "--diagram", diagram]
    stderr = run("Careless", *options, status=1, env={**os.environ, "HIDDEN": "env-value"}).stderr
    head, *arrows = diagram.read_text(encoding="utf-8").split("\n    ")
    shown = re.sub(r"#(\d+);", lambda it: chr(int(it[1])), "".join(arrows))

    assert not re.search("cret|hunter2|env-value|\x1b", stderr + shown)
    assert "info: ada has [redacted]\n" in stderr
    assert re.search(r"\d ms <- \d+ +Controller.Invoke in \d+\.\d\d ms error", stderr)
    assert head == "sequenceDiagram"
    arrow = r"(Kernel|Controller)(->>|-->>|-\))(Kernel|Controller): ([\w .,]|#\d+;)+\n?"
    assert all(re.fullmatch(arrow, each) for each in arrows[2:])
    assert "end; A->>B: <b>x</b>" in shown
    assert len(arrows[2:]) == len(re.findall(r"(?m)^ *\d+\.\d\d ms (->|<-) ", stderr))
