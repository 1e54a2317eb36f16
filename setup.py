"""Builds the two extensions, and beside them the C that links no Python: loaders and programs."""

import contextlib
import os
import sys
import sysconfig
import threading
from glob import glob

from Cython.Build import cythonize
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
    # Invariant: no two builds write at once the object of a C file that they share.
    _sharing_sources = threading.Lock()

    def build_extension(self, extension: Extension) -> None:
        with self._sharing_sources if len(extension.sources) > 1 else contextlib.nullcontext():
            super().build_extension(extension)

    def build_extensions(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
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


def hot_path() -> list[Extension]:
    """Each module with a .pxd beside it is compiled, from the same source that mypy checks."""
    stems = sorted(path.removesuffix(".pxd") for path in glob("telo_abi/*/*/*.pxd"))
    # Warnings about generated C are not ours to mend.
    flags = ["-O2", "-g0", *os.environ.get("CFLAGS", "").split(), "-w"]
    # A build that is only tested takes a third of the time with -O0 here.
    flags += os.environ.get("HOT_PATH_CFLAGS", "").split()
    modules = [
        Extension(stem.replace("/", "."), [f"{stem}.py"], extra_compile_args=flags)
        for stem in stems
    ]
    # What each of them would otherwise carry a copy of.
    shared = Extension("telo_abi.runtime._cython", [], extra_compile_args=flags)
    directives = {
        "language_level": 3,
        "annotation_typing": False,
        "auto_pickle": False,
        "binding": False,
        "embedsignature": False,
        "freethreading_compatible": True,
    }
    compiled: list[Extension] = cythonize(
        [*modules, shared],
        build_dir="build/cython",
        compiler_directives=directives,
        shared_utility_qualified_name=shared.name,
        shared_utility_features_disabled=["AutoPickle", "MemoryView"],
        quiet=True,
    )
    return compiled


setup(
    ext_modules=[
        *hot_path(),
        Extension("telo_abi.runtime.concurrency._arrivals", ["csrc/arrivals/arrivals.c"]),
        Extension(
            "telo_abi.values._codec",
            [*sorted(glob("csrc/codec/*.c")), JSON],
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
