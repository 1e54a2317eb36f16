"""Each test runs app.yaml under the stand-in, and under the real kernel if TELO_CLI names one."""

import os
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from telo_abi.tools.bundle.editable import write_editable
from tests.bridge.real.support import TELO, Server, use_local_modules
from tests.bridge.support import NODE, give_sdk, running

HERE = Path(__file__).parent


class Project:
    def __init__(self, folder, kernel, stack):
        self.folder, self.kernel, self._stack = folder, kernel, stack
        for name in ("shop.py", "telo.yaml", "app.yaml"):
            shutil.copy(HERE / name, folder)
        self.source, self.manifest = folder / "shop.py", use_local_modules(folder / "app.yaml")
        write_editable(self.source, folder / "bundle")
        if kernel != "real":
            give_sdk(folder / "bundle", kernel)

    def command(self, *flags, **env):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        start = [TELO, "run"] if self.kernel == "real" else [NODE, HERE / "standin.mjs"]
        env = {**os.environ, "PORT": str(self.port), "BUNDLE": str(self.folder / "bundle"), **env}
        return [*start, self.manifest, *flags], env

    def start(self, *flags, ready="Listening", **env):
        command, env = self.command(*flags, **env)
        node = self._stack.enter_context(running(*command, env=env, cwd=self.folder))
        node.wait_for(ready)
        return Server(node, self.port)

    def edit(self, old, new):
        text = self.source.read_text()
        assert old in text
        self.source.write_text(text.replace(old, new))


def projects(*stand_ins, scope):
    @pytest.fixture(params=[*stand_ins, *(["real"] if TELO else [])], scope=scope)
    def fixture(request, tmp_path_factory):
        with ExitStack() as stack:
            yield Project(tmp_path_factory.mktemp("shop"), request.param, stack)

    return fixture


project = projects("classes", scope="function")
shared_project = projects("classes", "branded", scope="module")
