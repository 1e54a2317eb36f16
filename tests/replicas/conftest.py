import os
from pathlib import Path

import pytest

from telo_abi.replicas import pool, routing
from telo_abi.testing import Kernel
from tests.polling import until
from tests.replicas.controllers import Worker


def is_alive(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


class Scene:
    """A kernel, and the folder through which a test and the replicas signal to each other."""

    def __init__(self, kernel, folder):
        self.kernel, self.folder = kernel, folder
        self.touch("journal")

    def start(self, controller=Worker, **config):
        return self.kernel.start(controller, folder=str(self.folder), **config)

    def touch(self, name):
        (self.folder / name).touch()

    def lines(self):
        """Each is a process, a replica's number, and what it did."""
        lines = (self.folder / "journal").read_text().split("\n")[:-1]
        return [(int(a), int(b), what) for a, b, what in (it.split(" ", 2) for it in lines)]

    def pids(self, what=None):
        return [pid for pid, _, did in self.lines() if what in (None, did)]

    def wait_for(self, what, times=1):
        until(lambda: len(self.pids(what)) >= times)
        return self.pids(what)[times - 1]

    def logged(self, text):
        return [each["message"] for each in self.kernel.logs if text in each["message"]]


def scene_on(carrier, folder):
    with Kernel(carrier) as kernel:
        yield (scene := Scene(kernel, folder))
        carrier_is_whole = kernel._state.endpoint.cause is None
    if carrier_is_whole:
        kernel.assert_clean()
        assert not list(filter(is_alive, set(scene.pids()) - {os.getpid()}))


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """The pool is in this process, with its delays shortened."""
    monkeypatch.setattr(pool, "FIRST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(pool, "STATUS_SECONDS", 0.05)
    monkeypatch.setattr(routing, "OVERRUN_SECONDS", 0.3)
    yield from scene_on("direct", tmp_path)


@pytest.fixture(params=["direct", "framed", "abi"])
def anywhere(request, tmp_path):
    yield from scene_on(request.param, tmp_path)
