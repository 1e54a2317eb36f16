"""The library that a native kernel opens, and the native programs that this package ships."""

import os
import shutil
import site
import sys
from importlib.util import find_spec
from pathlib import Path

from telo_abi.interpreter.bundles.settings import NAME, PYTHON, Settings
from telo_abi.runtime.loading.sources import SourceError

PACKAGE = Path(__file__).resolve().parents[1]
NATIVE = PACKAGE / "_native"
RELAY = NATIVE / "telo-abi-relay"
HEADER = NATIVE / "telo_abi.h"
ARTIFACT = "controller.dylib" if sys.platform == "darwin" else "controller.so"


def artifact_in(folder: Path) -> Path | None:
    """The library that a kernel opens, if this folder is a bundle."""
    return folder / ARTIFACT if (folder / NAME).is_file() else None


def write_loader(
    folder: Path, settings: Settings, loaders: Path = NATIVE, name: str = ARTIFACT
) -> Path:
    """Make a folder a bundle with those settings, and return its library."""
    try:
        (folder / NAME).write_bytes(os.fsencode(settings.text()))
    except ValueError as error:
        raise SourceError(str(error)) from None
    shutil.copy(loaders / f"loader-{settings.abi}", folder / name)
    return folder / name


def editable_settings(source: Path, abi: str) -> Settings:
    """Of a bundle that uses its source and the current environment in place."""
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    # These two are needed even if they came by PYTHONPATH, which a kernel's Python ignores.
    specs = map(find_spec, ("_cffi_backend", "_telo_abi"))
    sites += [os.path.dirname(spec.origin) for spec in specs if spec and spec.origin]
    used = [each for each in sites if each in sys.path or each in sites[-2:]]
    return Settings(
        abi,
        PYTHON,
        sys.executable,
        editable=True,
        runtime=str(PACKAGE.parent),
        source=str(source.resolve()),
        sites=tuple(filter(os.path.isdir, dict.fromkeys(used))),
    )
