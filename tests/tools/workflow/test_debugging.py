"""Tracebacks, `--pdb` and `breakpoint()`, as an author meets them."""

import re
import sys
import time

import pytest

from tests.running import run
from tests.tools.shipping.support import TELO_PY
from tests.tools.workflow.terminal import Terminal

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
CARRIERS = ["direct", "framed", "abi", "telo3"]

FAILING = """
import pytest
import telo_abi as telo

@telo.controller
def panics(inputs):
    rates = {"eur": 1.0}
    return rates["usd"]  # panics

@telo.controller
async def refuses(inputs):
    raise telo.Error("ERR_MINE", "no")  # refuses

@telo.controller
def wraps(inputs):
    try:
        int("x")  # wraps
    except ValueError as error:
        raise RuntimeError("outer") from error

@telo.controller
class Unbuilt:
    def __init__(self):
        1 / 0  # Unbuilt

    def invoke(self): ...

@telo.controller
class Unready:
    def init(self):
        raise telo.Error("ERR_MINE", "not ready")  # Unready
        yield

    def invoke(self): ...

@pytest.mark.parametrize("controller", [panics, refuses, wraps, Unbuilt, Unready])
def test_invoke(kernel, controller):
    kernel.start(controller).invoke()
"""
BEYOND_GENERATION_3 = """
@telo.function
def computes():
    return [][0]  # computes

@telo.controller
def streams(inputs):
    def pieces():
        yield b"a"
        [].pop()  # streams
    return telo.Stream(pieces())

@telo.controller
async def detaches(inputs, ctx):
    await ctx.detach(lambda: {}["lost"])  # detaches

def test_call(kernel):
    kernel.start(computes).call()

def test_stream(kernel):
    kernel.start(streams).invoke().read()

def test_detached(kernel):
    with kernel.start(detaches) as resource:
        resource.invoke()
    assert False
"""


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_failure_shows_the_controllers_line(tmp_path, carrier):
    code = FAILING + BEYOND_GENERATION_3 * (carrier != "telo3")
    (tmp_path / "test_it.py").write_text(code)
    shown = run(*PYTEST, "--tb=short", f"--telo-carrier={carrier}", cwd=tmp_path, status=1).stdout
    assert [line for line in re.findall(r"\S.*  # \w+", code) if line not in shown] == []
    assert not re.search("concurrent/futures|telo_abi/testing/", shown)


@pytest.mark.parametrize(("name", "line"), [("panics", r"rates\[.usd.\]"), ("refuses", "ERR_MINE")])
def test_pdb_opens_in_the_controllers_frame(tmp_path, name, line):
    (tmp_path / "test_it.py").write_text(FAILING)
    with Terminal(*PYTEST, "--pdb", "-k", name, cwd=tmp_path) as terminal:
        assert re.search(rf"{name}\(\)\s+-> .*{line}", terminal.at_prompt("p sorted(locals())"))
        assert "'inputs'" in terminal.at_prompt("c")
        terminal.expect("1 failed")


PAUSING = """
import time
import pytest
import telo_abi as telo

@telo.controller
def pauses(inputs):
    answer = 6 * 7
    breakpoint()
    return {"answer": answer}

@telo.controller
async def pauses_a_task(inputs):
    answer = 6 * 7
    breakpoint()
    return {"answer": answer}

@telo.controller(timeout=2)
def pauses_in_time(inputs):
    answer = 6 * 7
    breakpoint()
    return {"answer": answer}

@telo.controller
def hangs(inputs):
    time.sleep(2)

def test_pauses(kernel):
    resource = kernel.start(pauses)
    kernel.timeout = 1
    assert resource.invoke() == {"answer": 42}

def test_the_next_has_its_timeout_again(kernel):
    resource = kernel.start(hangs)
    kernel.timeout = 0.1
    with pytest.raises(TimeoutError):
        resource.invoke()
    kernel.timeout = 30
"""


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_breakpoint_outlasts_the_kernels_timeout(tmp_path, carrier):
    (tmp_path / "test_it.py").write_text(PAUSING)
    with Terminal(*PYTEST, f"--telo-carrier={carrier}", cwd=tmp_path) as terminal:
        assert "pauses()" in terminal.at_prompt("p answer + 1")
        time.sleep(1.5)  # Past the kernel's timeout.
        assert "43" in terminal.at_prompt("c")
        terminal.expect("2 passed")


def test_quitting_at_a_breakpoint_ends_the_session(tmp_path):
    (tmp_path / "test_it.py").write_text(PAUSING)
    with Terminal(*PYTEST, cwd=tmp_path) as terminal:
        terminal.at_prompt("q\ny")  # Python 3.14 asks whether that is meant.
        assert "passed" not in terminal.expect(r"1 failed.* in \d")


@pytest.mark.parametrize(
    ("carrier", "name"),
    [("abi", "pauses"), ("abi", "pauses_a_task"), ("framed", "pauses"), ("telo3", "pauses")],
)
def test_a_breakpoint_under_run(tmp_path, carrier, name):
    (tmp_path / "c.py").write_text(PAUSING.replace("import pytest", ""))
    with Terminal(*TELO_PY, "run", "c.py", name, "--carrier", carrier, cwd=tmp_path) as terminal:
        assert f"{name}()" in terminal.at_prompt("p __import__('time').sleep(0.5) or answer + 1")
        assert "43" in terminal.at_prompt("c")
        terminal.expect('"answer": 42')
        assert "blocked the event loop" not in terminal.shown
        assert terminal.process.wait(30) == 0


def test_a_controllers_own_timeout_does_not_expire_at_a_prompt(tmp_path):
    (tmp_path / "c.py").write_text("import pdb" + PAUSING.replace("import pytest", ""))
    with Terminal(*TELO_PY, "run", "c.py", "pauses_in_time", cwd=tmp_path) as terminal:
        terminal.at_prompt("p time.sleep(3)")
        terminal.at_prompt("c")
        terminal.expect('"answer": 42')
        assert terminal.process.wait(30) == 0
