import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.bridge.support import NODE


@pytest.fixture
def telo(tmp_path_factory, monkeypatch):
    """The real kernel if TELO_CLI names one, and otherwise the stand-in, under that name."""
    if not os.environ.get("TELO_CLI"):
        if NODE is None:
            pytest.skip("the stand-in for `telo` needs `node` on PATH")
        program = Path(__file__).with_name("standin") / "telo.mjs"
        command = tmp_path_factory.mktemp("bin") / "telo"
        command.write_text(f'#!/bin/sh\nexec {shlex.join([NODE, str(program)])} "$@"\n')
        command.chmod(0o755)
        monkeypatch.setenv("TELO_CLI", str(command))
        monkeypatch.setenv("STANDIN_PYTHON", sys.executable)
    return os.environ["TELO_CLI"]
