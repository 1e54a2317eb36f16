"""Running the command line and the native hosts, and making packages to depend on."""

import json
import re
import sys
import zipfile
from pathlib import Path

from tests.running import run

SOURCES = Path(__file__).with_name("sources")
TELO_PY = [sys.executable, "-m", "telo_abi.tools.cli"]


def telo_py(*arguments, **options):
    return run(*TELO_PY, *arguments, **options)


def play(host3, artifact, *steps, **options):
    """Each step's outcome, and the host's stderr. A step that is not text is sent as JSON."""
    words = [step if isinstance(step, str) else json.dumps(step) for step in steps]
    done = run(host3, artifact, *words, **options)
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]], done.stderr


def write_wheel(folder, name, version, requires=(), more=()):
    """Its module holds `VERSION`, and it has a script, which names the installer's Python."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    needs += "".join(f"Provides-Extra: {it}\n" for it in set(re.findall(r'extra == "(.+)"', needs)))
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files |= dict(more)
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def contents(folder):
    """Each file's mode and bytes."""
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(it.relative_to(folder)): (it.stat().st_mode, it.read_bytes()) for it in files}
