import os
import sys
from pathlib import Path

import pytest
import ziglang

from tests.compiling import ROOT
from tests.running import run
from tests.tools.shipping.conftest import c_kernel, host3  # noqa: F401

ZIG = Path(ziglang.__file__).with_name("zig")


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The sdist, and a wheel that was built from it against an old glibc and then repaired."""
    folder = tmp_path_factory.mktemp("dist")
    compiler = f"{ZIG} cc -target x86_64-linux-gnu.2.28"
    env = {**os.environ, "CC": compiler, "LDSHARED": f"{compiler} -shared", "CFLAGS": "-O2"}
    # Unoptimised, zig adds checks that need a library of its own.
    env["HOT_PATH_CFLAGS"] = env.get("HOT_PATH_CFLAGS", "") + " -fno-sanitize=undefined"
    run(sys.executable, "-m", "build", "-o", folder / "raw", ROOT, env=env, timeout=600)
    (wheel,), (sdist,) = folder.glob("raw/*.whl"), folder.glob("raw/*.tar.gz")
    repair = ["repair", "--plat", "manylinux_2_28_x86_64", "-w", folder / "repaired", wheel]
    run(sys.executable, "-m", "auditwheel", *repair)
    (repaired,) = folder.glob("repaired/*.whl")
    return {"wheel": repaired, "sdist": sdist}
