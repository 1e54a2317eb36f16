"""The test of each built wheel: its native relay opens a bundle, and both loaders load."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from telo_abi.carriers.artifacts import RELAY
from telo_abi.interpreter.bundles.settings import PYTHON

HELLO = Path(__file__).parents[3] / "examples/hello.py"


def run(*arguments):
    return subprocess.check_output([sys.executable, "-m", *arguments], text=True, timeout=300)


if __name__ == "__main__":
    assert os.access(RELAY, os.X_OK)
    if subprocess.run(
        [sys.executable, "-m", "telo_abi.tools.cli", "doctor"], timeout=60
    ).returncode:
        # manylinux's interpreters are static, and uv's have a shared library.
        run("uv", "python", "install", PYTHON)
        found = run("uv", "python", "find", "--system", "--managed-python", PYTHON)
        os.environ["TELO_PYTHON"] = found.strip()
    with tempfile.TemporaryDirectory() as folder:
        run("telo_abi.tools.cli", "bundle", HELLO, "-o", f"{folder}/six")
        result = run("telo_abi.tools.cli", "run", f"{folder}/six", "--input", '{"text": "a b a"}')
        assert json.loads(result) == {"commonest": ["a", "b"]}, result
        three = run(
            "telo_abi.tools.cli", "bundle", HELLO, "-o", f"{folder}/three", "--abi", "telo-3"
        )
        assert ctypes.CDLL(three.strip()).telo_controller__default
    print("a native host opened the bundle")
