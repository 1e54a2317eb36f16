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
def wheel(tmp_path_factory):
    """From what is committed to an sdist, and from that to a repaired wheel for an old glibc."""
    folder = tmp_path_factory.mktemp("dist")
    run("git", "clone", "-q", ROOT, folder / "clone")
    compiler = f"{ZIG} cc -target x86_64-linux-gnu.2.28"
    env = {**os.environ, "CC": compiler, "LDSHARED": f"{compiler} -shared", "CFLAGS": "-O2"}
    # Unoptimised, zig adds checks that need a library of its own.
    env["HOT_PATH_CFLAGS"] = env.get("HOT_PATH_CFLAGS", "") + " -fno-sanitize=undefined"
    build = ["build", "--installer", "uv", "-o", folder / "raw", folder / "clone"]
    run(sys.executable, "-m", *build, env=env, timeout=600)
    (raw,) = folder.glob("raw/*.whl")
    repair = ["repair", "--plat", "manylinux_2_28_x86_64", "-w", folder / "repaired", raw]
    run(sys.executable, "-m", "auditwheel", *repair)
    (repaired,) = folder.glob("repaired/*.whl")
    return repaired
