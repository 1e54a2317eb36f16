"""A bundle's framed host, which the bridge runs as a script with the kernel's socket on fd 3.

Its argument is the bundle's folder. Nothing of ours can be imported until the path is set.
"""

import os
import sys

_KERNEL_FD = 3


def launch(bundle: str) -> None:
    """Serve the bundle's controllers until the kernel hangs up."""
    import site

    runtime = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.path.append(runtime)
    from telo_abi.carriers.settings import read_settings

    settings = read_settings(bundle)
    for folder in settings.sites:
        site.addsitedir(os.path.join(bundle, folder))
    site.setquit()
    from telo_abi.carriers import framed, hatch
    from telo_abi.loading.sources import load_source

    framed.host(load_source(os.path.join(bundle, settings.source)), hatch.inherited(_KERNEL_FD))


if __name__ == "__main__":
    launch(sys.argv[1])
