"""The `sitecustomize` of an emulated Python, which has it start its children under qemu too.

The system would do that itself with a binfmt_misc rule, which is not a test's to add.
"""

import os
import shutil
import subprocess

QEMU = ["/usr/bin/qemu-aarch64", "-L", os.getenv("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")]


def is_aarch64(program):
    path = shutil.which(program)
    if path is None:
        return False
    with open(path, "rb") as file:
        header = file.read(20)
    return header.startswith(b"\x7fELF") and header[18] == 183


def emulate_children():
    start = subprocess.Popen.__init__

    def emulating(self, args, *rest, **options):
        if not isinstance(args, str | os.PathLike) and is_aarch64(args[0]):
            args = [*QEMU, shutil.which(args[0]), *args[1:]]
        start(self, args, *rest, **options)

    subprocess.Popen.__init__ = emulating


if __name__ == "sitecustomize":
    emulate_children()
