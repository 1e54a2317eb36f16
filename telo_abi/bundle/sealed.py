"""A bundle that holds all it needs but CPython: relocatable, and the same bytes each time."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from telo_abi.bundle import requirements
from telo_abi.bundle.contents import copy_source
from telo_abi.bundle.layout import ARTIFACT, PACKAGE, BundleError, replacing, write_loader
from telo_abi.carriers.settings import PYTHON, Settings
from telo_abi.loading.sources import load_source
from telo_abi.protocol.version import VERSION

_NOT_AT_RUN_TIME = ("__pycache__", "_native", "bundle", "cli", "conformance", "testing", "*.pyi")
# An installer's notes, which name the paths and the time of the build.
_RECORDS = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")


def write_sealed(source: Path, target: Path, abi: str, requirements_file: Path | None) -> Path:
    load_source(source)
    if target == source or target in source.parents:
        raise BundleError(f"{target} holds the source; choose another folder")
    with replacing(target) as folder:
        copy = copy_source(source, folder / "source", target)
        lib = folder / "lib"
        lib.mkdir()
        requirements.install(source, requirements_file, lib, folder.parent)
        _copy_runtime(lib)
        _remove_traces(lib)
        _compile(folder)
        write_loader(folder, sealed_settings(abi, str(copy.relative_to(folder))))
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)
    return target / ARTIFACT


def sealed_settings(abi: str, source: str) -> Settings:
    # The first place to look at load. Unlike a virtual environment, it outlives the build.
    base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    return Settings(abi, PYTHON, base, False, "lib", source, ("lib",))


def _copy_extension(name: str, lib: Path) -> None:
    spec = find_spec(name)
    assert spec is not None and spec.origin is not None
    shutil.copy(spec.origin, lib)


def _declare(lib: Path, name: str, version: str) -> None:
    """So that a second bundle with another version is told apart."""
    folder = lib / f"{name.replace('-', '_')}-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _copy_runtime(lib: Path) -> None:
    for stale in [*lib.glob("telo_abi"), *lib.glob("telo_abi-*.dist-info")]:
        shutil.rmtree(stale)
    shutil.copytree(PACKAGE, lib / "telo_abi", ignore=shutil.ignore_patterns(*_NOT_AT_RUN_TIME))
    codec = find_spec("telo_abi.values._codec")
    for built in lib.glob("telo_abi/values/_codec.*"):
        if codec is None or built.name != os.path.basename(codec.origin or ""):
            built.unlink()  # A checkout may hold one for each Python that built it.
    _copy_extension("_telo_abi", lib)
    _declare(lib, "telo-abi", VERSION)
    if theirs := next(lib.glob("cffi-*.dist-info"), None):
        if theirs.name.startswith(("cffi-0.", "cffi-1.")):
            raise BundleError(
                f"the dependencies hold {theirs.stem}; telo-abi needs cffi 2 or later"
            )
        return
    cffi = metadata.distribution("cffi")
    for file in cffi.files or ():
        if file.parts[0] != ".." and file.suffix != ".pyc" and Path(str(file.locate())).is_file():
            (lib / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(str(file.locate()), lib / file)
    if not any(lib.glob("_cffi_backend.*")):
        _copy_extension("_cffi_backend", lib)
    if not any(lib.glob("cffi-*.dist-info")):
        _declare(lib, "cffi", cffi.version)


def _remove_traces(lib: Path) -> None:
    shutil.rmtree(lib / "bin", ignore_errors=True)  # Scripts name the build's interpreter.
    (lib / ".lock").unlink(missing_ok=True)
    for name in _RECORDS:
        for record in lib.glob(f"*.dist-info/{name}"):
            record.unlink()


def _compile(folder: Path) -> None:
    """Checked by hash, not by time, so the files stay valid wherever they are unpacked."""
    command = [sys.executable, "-S", "-P", "-W", "ignore", "-m", "compileall", "-f"]
    command += ["--invalidation-mode", "checked-hash"]
    keep = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    options = {"cwd": folder, "env": {**keep, "PYTHONHASHSEED": "0"}, "check": False}
    # A dependency may ship files that are not meant to compile. The author's own must.
    subprocess.run([*command, "-qq", "lib"], **options)  # type: ignore[call-overload]
    if subprocess.run([*command, "-q", "source"], stdout=2, **options).returncode:  # type: ignore[call-overload]
        raise BundleError("the source is not valid Python; the compiler's account is above")
