"""Builds the two extensions, and beside them the C that links no Python: loaders and programs."""

import os
import sys
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

JSON = "csrc/common/json.c"
ENVELOPE = "csrc/common/envelope.c"
FINDING = [JSON, "csrc/loader/config.c", "csrc/loader/find.c"]
LOADER = [*FINDING, "csrc/loader/process.c", "csrc/loader/start.c"]
ENDING = "csrc/kernel/ending.c"
KERNEL = [JSON, ENVELOPE, ENDING, "csrc/kernel/library.c"]
NATIVE = {
    "loader-telo-6": [*LOADER, "csrc/loader/entry6.c"],
    "loader-telo-3": [*LOADER, "csrc/loader/entry3.c"],
    "find-python": [*FINDING, "csrc/loader/find_main.c"],
    "telo3-host": ["csrc/telo3/host.c"],
    "telo-abi-relay": [*KERNEL, "csrc/kernel/frames.c", "csrc/kernel/relay.c"],
}
# A loader is never unloaded: Python, once started, runs for the life of the process.
LIBRARY = ["-dynamiclib"] if sys.platform == "darwin" else ["-shared", "-Wl,-z,nodelete"]


class BuildNative(build_ext):
    def build_extensions(self) -> None:
        super().build_extensions()
        folder = os.path.join("" if self.editable_mode else self.build_lib, "telo_abi", "_native")
        self.mkpath(folder)
        self.copy_file("include/telo_abi.h", folder)
        for name, sources in NATIVE.items():
            objects = self.compiler.compile(
                sources,
                output_dir=os.path.join(self.build_temp, "native"),
                include_dirs=[sysconfig.get_path("include")],
                extra_postargs=["-fvisibility=hidden"],
            )
            # The interpreter's own link flags are left out, since they may name its library.
            flags = os.environ.get("LDFLAGS", "").split() + os.environ.get("ARCHFLAGS", "").split()
            flags += LIBRARY if name.startswith("loader") else []
            driver = [word for word in self.compiler.linker_exe if "compiler_compat" not in word]
            driver = [word for word in driver if word != "-B"]
            output = os.path.join(folder, name)
            self.spawn([*driver, *objects, *flags, "-pthread", "-ldl", "-o", output])


setup(
    ext_modules=[
        Extension(
            "telo_abi.values._codec",
            [*sorted(glob("csrc/codec/*.c")), JSON, ENVELOPE],
            depends=glob("csrc/codec/*.h") + glob("csrc/common/*.h"),
            extra_compile_args=["-fvisibility=hidden"],
        ),
        Extension(
            "telo_abi.protocol._framing",
            [*sorted(glob("csrc/framing/*.c")), JSON, ENVELOPE],
            depends=glob("csrc/framing/*.h") + glob("csrc/common/*.h"),
            extra_compile_args=["-fvisibility=hidden"],
        ),
        Extension(
            "telo_abi.carriers._framed",
            [*sorted(glob("csrc/framed/*.c")), ENDING],
            depends=glob("csrc/framed/*.h") + glob("csrc/common/*.h") + glob("csrc/kernel/*.h"),
            extra_compile_args=["-fvisibility=hidden"],
        ),
    ],
    cffi_modules=["csrc/carrier/declarations.py:ffi"],
    cmdclass={"build_ext": BuildNative},
)
