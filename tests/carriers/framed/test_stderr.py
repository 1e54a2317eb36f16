"""`telo_abi.interpreter.stderr`, in a process whose standard error is in each kind of trouble."""

import subprocess
import sys

import pytest

from tests.carriers.framed.outputs import TROUBLES

SCRIPT = """
import os, signal
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
from telo_abi.interpreter import stderr
for _ in range(%d):
    stderr.write("né \\ud800\\n")
print(os.get_blocking(2), signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


def test_it_writes_any_text():
    done = subprocess.run([sys.executable, "-c", SCRIPT % 2], capture_output=True, timeout=30)
    assert done.stderr.decode() == "né \\ud800\n" * 2


@pytest.mark.parametrize("trouble", TROUBLES)
def test_it_neither_raises_nor_kills_nor_waits(trouble):
    with TROUBLES[trouble]() as descriptor:
        command = [sys.executable, "-c", SCRIPT % 500]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=descriptor, timeout=30)
    assert (done.returncode, done.stdout) == (0, b"True set()\n")
