"""Either process dies at each point of a resource's life."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Future

import pytest

import telo_abi as telo
from telo_abi.protocol.link import EXITED
from tests.compiling import ROOT
from tests.runtime.laws.law_controllers import lines_of, note
from tests.runtime.laws.routes import kernel_on

POINTS = ["create", "init", "step", "run", "invoke", "stream", "write", "flush", "revert"]


def pause_at(point, config, ctx):
    """Waits on the kernel, which dies or kills us."""
    if config["point"] == point:
        try:
            ctx.sync.invoke("Test.Stub", "fate")
        except telo.Error as error:
            note(config["path"], f"woke with {error.code}")
            raise


class Mortal:
    def __init__(self, config, ctx):
        self.config, self.ctx = config, ctx
        self.do("create")

    def do(self, point):
        self.ctx.sync.defer(lambda: self.undo(point))
        note(self.config["path"], f"did {point}")
        pause_at(point, self.config, self.ctx)

    def undo(self, point):
        note(self.config["path"], f"undid {point}")
        if point == "step":
            pause_at("revert", self.config, self.ctx)

    def init(self):
        self.do("init")
        return telo.Chain().step("step", lambda: self.do("step"))

    def run(self):
        self.do("run")

    def invoke(self, inputs):
        def pieces():
            yield b"piece"
            pause_at("stream", self.config, self.ctx)

        pause_at("invoke", self.config, self.ctx)
        return telo.Stream(pieces())


class Ledger:
    level = "fatal"

    def __init__(self, config, ctx):
        self.config, self.ctx, self.held = config, ctx, []

    def write(self, record):
        if record == {"message": "second"}:
            pause_at("write", self.config, self.ctx)
        self.held.append(record["message"])

    def flush(self):
        held, self.held = self.held, []
        if held == ["second"]:
            pause_at("flush", self.config, self.ctx)
        for message in held:
            note(self.config["path"], f"kept {message}")


def live(kernel, point, path, fate):
    from tests.runtime.laws.test_kills import Ledger, Mortal

    kernel.stub(lambda inputs: fate() or Future(), name="fate")
    sink = kernel.start(Ledger, point=point, path=path)
    sink.write({"message": "first"})
    sink.flush()
    resource = kernel.start(Mortal, point=point, path=path)
    resource.invoke().read()
    sink.write({"message": "second"})
    sink.flush()
    resource.stop()
    sink.flush()


def be_a_kernel_that_dies(route, point, path):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    live(kernel_on(route), point, path, die)


def with_prefix(path, prefix):
    return [line.removeprefix(prefix) for line in lines_of(path) if line.startswith(prefix)]


@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("route", ["framed", "abi-lent"])
def test_the_kernel_is_killed(route, point, tmp_path):
    path = str(tmp_path / "log")
    script = f"from {__name__} import *; be_a_kernel_that_dies({route!r}, {point!r}, {path!r})"
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    # The host inherits this pipe, so the run ends only when the host has exited too.
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=env, stderr=subprocess.PIPE, timeout=60
    )
    assert done.returncode == -signal.SIGKILL
    assert b"did not stop" not in done.stderr
    assert with_prefix(path, "woke with ") == [EXITED]
    assert with_prefix(path, "undid ") == with_prefix(path, "did ")[::-1] != []
    assert with_prefix(path, "kept ")[0] == "first"


@pytest.mark.parametrize("point", POINTS)
def test_the_framed_host_is_killed(point, tmp_path):
    path = str(tmp_path / "log")
    with kernel_on("framed") as kernel, pytest.raises(telo.Error) as raised:
        live(kernel, point, path, lambda: kernel._binding.process.kill())
    assert raised.value.code == EXITED
    undone = with_prefix(path, "undid ")
    assert undone == (["run", "step"] if point == "revert" else [])
    assert with_prefix(path, "kept ") == ["first", "second"][: 1 + (point == "revert")]
