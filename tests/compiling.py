"""Building the tests' C programs. CC and CFLAGS apply, so a sanitizer reaches them too."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
KERNEL_SIDE = ["csrc/kernel/kernel.c", "csrc/kernel/library.c", "csrc/common/json.c"]


def compile_c(output, *sources):
    flags = shlex.split(os.environ.get("CFLAGS", "")) + shlex.split(os.environ.get("LDFLAGS", ""))
    command = [*shlex.split(os.environ.get("CC", "cc")), "-O1", "-g", "-Wall", "-Wextra", *flags]
    command += ["-pthread", "-Iinclude", "-Icsrc/kernel", *sources, "-ldl", "-o", output]
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    subprocess.run(command, cwd=ROOT, env=env, check=True, timeout=100)
    return output
