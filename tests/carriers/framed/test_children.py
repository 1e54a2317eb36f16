"""What we change of the standard library so that children behave, in each supported Python."""

import json
import signal
import sys

import pytest

from tests.running import run

SPAWNS = """
import json, os, signal, subprocess, sys
from telo_abi.interpreter.startup import adopt
adopt()
blocked = json.loads(sys.argv[1])
signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
show = "import os, signal; print(os.umask(0), signal.pthread_sigmask(signal.SIG_BLOCK, []))"
own = {"preexec_fn": lambda: os.umask(5)}
for options in ({}, {"close_fds": False}, {"umask": 7}, own):
    subprocess.run([sys.executable, "-IS", "-c", show], check=True, **options)
assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == set(blocked)
"""

ON_MACOS = """
import fcntl, os
from telo_abi.interpreter.signals import silence_sigpipe_by_descriptor
marked = []
fcntl.fcntl = lambda *arguments: marked.append(arguments)
silence_sigpipe_by_descriptor()
import socket
made = [socket.socket(), *socket.socketpair()]
assert marked == [(each.fileno(), 73, 1) for each in made]
assert (os.pipe()[1], 73, 1) == marked[-1]
"""


@pytest.mark.parametrize("blocked", [[signal.SIGPIPE], [signal.SIGPIPE, signal.SIGTERM]])
def test_a_child_blocks_nothing_and_its_other_options_hold(blocked):
    done = run(sys.executable, "-c", SPAWNS, json.dumps(blocked), umask=1)
    assert done.stdout.splitlines() == [f"{umask} set()" for umask in (1, 1, 7, 5)]


def test_the_descriptors_that_python_makes_would_be_marked_on_macos():
    assert run(sys.executable, "-c", ON_MACOS).stderr == ""
