"""`telo-abi-relay` on PATH: it becomes the native program, which links no Python."""

import os
import signal
import sys

from telo_abi.carriers.artifacts import RELAY


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(RELAY, [RELAY.name, *sys.argv[1:]])
