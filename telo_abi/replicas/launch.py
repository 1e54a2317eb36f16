"""Runs a module of this package in a fresh interpreter that imports just what its parent does.

    launch.py MODULE JSON

Nothing of ours can be imported until the path is set.
"""

import importlib
import json
import signal
import sys

if __name__ == "__main__":
    # The parent's thread may have had signals blocked by its kernel.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    sys.path[:], sys.prefix, arguments = json.loads(sys.argv.pop())
    importlib.import_module(sys.argv.pop()).main(*arguments)
