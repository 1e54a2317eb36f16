"""Compiling a bundle's modules ahead, to the same bytes each time."""

import hashlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from telo_abi.interpreter.bundles.run_cache import cached
from telo_abi.tools.bundle.errors import BundleError

# Fixed, since a file's bytes can depend on what the same process compiled before it.
_PROCESSES = 4
_FILES_WORTH_A_PROCESS = 100
_RUNTIME = ("lib/telo_abi", "lib/cffi")


def _compile(python: str, bundle: Path, files: list[Path], is_ours: bool = False) -> str:
    """Returns the errors. Checked by hash, not by time, so they stay valid wherever they go.

    Nobody edits our runtime in a bundle, so it is not checked, which would read each file twice.
    Its tracebacks do without columns, which would take memory in every process.
    """
    command = [python, "-S", "-P", "-X", "utf8", "-W", "ignore"]
    command += ["-X", "no_debug_ranges"] if is_ours else []
    command += ["-m", "compileall", "-f", "-q", "-i", "-", "--invalidation-mode"]
    command += ["unchecked-hash" if is_ours else "checked-hash"]
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def compile_share(share: list[Path]) -> str:
        done = subprocess.run(
            command,
            input=b"\n".join(map(os.fsencode, share)),
            cwd=bundle,
            env={**kept, "PYTHONHASHSEED": "0"},
            capture_output=True,
        )
        return (done.stdout + done.stderr).decode(errors="replace") if done.returncode else ""

    count = min(_PROCESSES, -(-len(files) // _FILES_WORTH_A_PROCESS))
    with ThreadPoolExecutor(_PROCESSES) as pool:
        return "".join(pool.map(compile_share, (files[n::count] for n in range(count))))


def _modules_in(bundle: Path, *folders: str) -> list[Path]:
    return sorted(
        it.relative_to(bundle) for each in folders for it in bundle.glob(f"{each}/**/*.py")
    )


def _add_runtime_bytecode(python: str, bundle: Path, files: list[Path]) -> None:
    """Every bundle has the same, so it is compiled once and kept."""
    digest = hashlib.sha256(b"\0".join((bundle / each).read_bytes() for each in files)).digest()

    def fill(draft: str, final: str) -> None:
        if errors := _compile(python, bundle, files, is_ours=True):
            raise BundleError(f"{python} cannot compile telo-abi:\n{errors}")
        for folder in {each.parent / "__pycache__" for each in files}:
            shutil.copytree(bundle / folder, draft / folder)

    interpreter = (os.path.realpath(python), os.stat(python).st_mtime_ns)
    try:
        kept = cached("bytecode", (interpreter, list(map(str, files)), digest), fill, "lib")
        shutil.copytree(Path(kept, "lib"), bundle / "lib", dirs_exist_ok=True)
    except OSError:
        _compile(python, bundle, files, is_ours=True)


def compile_bundle(python: str, bundle: Path) -> None:
    runtime = _modules_in(bundle, *_RUNTIME)
    _add_runtime_bytecode(python, bundle, runtime)
    # A dependency may ship files that are not meant to compile. The author's own must.
    _compile(python, bundle, sorted(set(_modules_in(bundle, "lib", "python")) - set(runtime)))
    if errors := _compile(python, bundle, _modules_in(bundle, "source")):
        raise BundleError(f"the source is not valid Python:\n{errors.strip()}")
