"""Bundles with a stand-in for the SDK beside them, and Node programs that use them."""

import json
import os
import queue
import shutil
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.running import run

HERE = Path(__file__).parent
CONTROLLERS = HERE / "controllers.py"
APPLICATION = HERE / "standin" / "application.mjs"
NODE = shutil.which("node")

needs_node = pytest.mark.skipif(NODE is None, reason="the bridge's tests need `node` on PATH")


def give_sdk(bundle, shape="classes"):
    """Puts the stand-in where the kernel links its SDK."""
    package = bundle / "node_modules" / "@telorun" / "sdk"
    package.mkdir(parents=True, exist_ok=True)
    (package / "package.json").write_text('{"exports": "./index.mjs"}')
    source = json.dumps((HERE / "standin" / f"{shape}.mjs").as_uri())
    (package / "index.mjs").write_text(f"export * from {source};")
    return bundle


def play(bundle, *arguments, status=0, **env):
    """The JSON lines that one of the stand-in's applications prints."""
    env = {**os.environ, "BUNDLE": str(bundle), **env}
    lines = run(NODE, APPLICATION, *arguments, env=env, status=status).stdout.splitlines()
    return [json.loads(line) for line in lines if line.startswith(("{", "["))]


def is_running(pid):
    """An orphan that has ended may stay a zombie, in a container with no init."""
    state = run("ps", "-o", "stat=", "-p", pid, status=None).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Running:
    """A program in a process group of its own, as a terminal would give it."""

    def __init__(self, process):
        self.process = process
        self.lines = []
        self._coming = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._coming.put(line.rstrip("\n"))
        self._coming.put(None)

    def wait_for(self, text):
        while (line := self._coming.get(timeout=90)) is not None:
            self.lines.append(line)
            if text in line:
                return line
        raise AssertionError("\n".join([f"it ended without printing {text!r}:", *self.lines]))

    def rest(self):
        """What it prints until it and its children have all closed their output."""
        return list(iter(lambda: self._coming.get(timeout=60), None))


@contextmanager
def running(*command, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(
        list(map(str, command)), encoding="utf-8", start_new_session=True, **pipes, **options
    )
    try:
        yield Running(process)
    finally:
        process.kill()
        process.wait(30)
