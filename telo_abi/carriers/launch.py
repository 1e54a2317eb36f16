"""Starts a bundle with nothing but an interpreter.

    launch.py BUNDLE                    its framed host, with the kernel's socket on fd 3
    launch.py BUNDLE SCRIPT [ARG ...]   a script that sees its packages

Nothing of ours can be imported until the path is set.
"""

import os
import sys

_KERNEL_FD = 3


def launch(bundle: str, script: list[str]) -> None:
    """Run the script or, with none, serve the bundle's controllers until the kernel hangs up."""
    runtime = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.path.append(runtime)
    from telo_abi.interpreter.bundles.environment import activate
    from telo_abi.interpreter.bundles.settings import read_settings
    from telo_abi.interpreter.bundles.stale_source import with_current_source

    sys.path.pop()
    settings = with_current_source(bundle, read_settings(bundle))
    activate(bundle, settings, guest=False)
    if script:
        os.execv(sys.executable, [sys.executable, *script])
    from telo_abi.carriers import framed, transports
    from telo_abi.runtime.loading.sources import load_source

    framed.prepare(sock := transports.inherited(_KERNEL_FD))
    framed.host(load_source(os.path.join(bundle, settings.source)), sock)


if __name__ == "__main__":
    launch(os.path.realpath(sys.argv[1]), sys.argv[2:])
