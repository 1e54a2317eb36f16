"""The platform and the CPython that a bundle is for."""

import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

from packaging.markers import default_environment
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from telo_abi.interpreter.bundles.settings import PYTHON
from telo_abi.tools.bundle.errors import BundleError

GLIBC = "2.28"
# The minor versions of glibc that uv has a platform for.
_MANYLINUX = (17, 28, *range(31, 41))
_SYSTEMS = {"linux": "linux", "darwin": "darwin", "macos": "darwin"}
_ARCHITECTURES = {"amd64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}


class Target(NamedTuple):
    """`os` and `arch` are in Go's names, as kernels select by them."""

    os: str
    arch: str
    python: str
    # The newest glibc that a wheel may need. A target with none is this machine, as it is.
    glibc: str | None = None

    def __str__(self) -> str:
        return f"{self.os}/{self.arch} with CPython {self.python}"

    @property
    def wheels_only(self) -> bool:
        """Whether the bundle is for another machine, so that nothing may be compiled here."""
        return self.glibc is not None

    @property
    def is_like_this_machine(self) -> bool:
        """Whether what this installation has compiled runs there."""
        return self[:3] == this_machine()[:3]

    @property
    def machine(self) -> str:
        """The architecture, as uv spells it."""
        return {"amd64": "x86_64", "arm64": "aarch64"}.get(self.arch, self.arch)

    @property
    def platform(self) -> str:
        """For uv's `--python-platform`. Wheels for an older glibc run on a newer one."""
        if self.os == "darwin":
            return f"{self.machine}-apple-darwin"
        minor = int((self.glibc or GLIBC).partition(".")[2])
        return f"{self.machine}-manylinux_2_{max(it for it in _MANYLINUX if it <= minor)}"

    def check_python(self, wanted: object, origin: Path | str) -> None:
        """Refuse this target if that file's `requires-python` rules it out."""
        try:
            allowed = SpecifierSet(str(wanted))
        except InvalidSpecifier:
            raise BundleError(f"{origin}: `requires-python` cannot be read: {wanted!r}") from None
        # Another machine may have any patch release.
        versions = [f"{self.python.removesuffix('t')}.{patch}" for patch in range(40)]
        if not self.wheels_only:
            versions = [self.markers["python_full_version"].removesuffix("+")]
        if not any(allowed.contains(each, prereleases=True) for each in versions):
            raise BundleError(
                f"{origin} requires Python {wanted}, and the bundle is for {self.python};"
                " choose another with --python"
            )

    @property
    def artifact(self) -> str:
        """The name of the library that a kernel opens."""
        return "controller.dylib" if self.os == "darwin" else "controller.so"

    @property
    def axes(self) -> dict[str, str]:
        """A manifest's selector for this platform."""
        axes = {"os": self.os, "arch": self.arch}
        if self.os == "linux":
            axes["libc"] = "gnu" if self.glibc or platform.libc_ver()[0] == "glibc" else "musl"
        return axes

    @property
    def markers(self) -> dict[str, str]:
        """What a requirement's marker is evaluated against."""
        markers = {name: str(value) for name, value in default_environment().items()}
        if self.python != PYTHON:
            minor = self.python.removesuffix("t")
            markers["python_version"] = minor
            markers["python_full_version"] = markers["implementation_version"] = f"{minor}.0"
        if self.wheels_only:
            markers["sys_platform"], markers["platform_system"] = self.os, self.os.capitalize()
            on_a_mac = (self.os, self.arch) == ("darwin", "arm64")
            markers["platform_machine"] = "arm64" if on_a_mac else self.machine
        return markers


def this_machine() -> Target:
    return Target(sys.platform, _ARCHITECTURES.get(platform.machine(), platform.machine()), PYTHON)


def read_target(name: str | None, python: str | None, glibc: str | None) -> Target:
    """From the command line's words. With none of them, it is this machine."""
    here = this_machine()
    if python is not None and not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)t?", python):
        raise BundleError(f"--python takes a version from 3.11 on, such as 3.13, not {python!r}")
    if glibc is not None and not re.fullmatch(r"2\.(1[7-9]|[2-9][0-9])", glibc):
        raise BundleError(f"--glibc takes a version from 2.17 on, such as {GLIBC}, not {glibc!r}")
    if name is None and glibc is None and python in (None, PYTHON):
        return here
    system, _, arch = (name or f"{here.os}/{here.arch}").strip().lower().partition("/")
    if system not in _SYSTEMS or arch not in _ARCHITECTURES:
        raise BundleError(
            f"--platform takes linux/amd64, linux/arm64, darwin/amd64 or darwin/arm64, not {name!r}"
        )
    return Target(_SYSTEMS[system], _ARCHITECTURES[arch], python or PYTHON, glibc or GLIBC)
