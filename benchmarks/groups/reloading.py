"""From a save to the new answer."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchmarks.rows import Measure, Row, compare
from benchmarks.under_telo import MODULES, Server, has_kernel, serving

TELO_PY = [sys.executable, "-m", "telo_abi.tools.cli"]
UVICORN = [sys.executable, "-m", "uvicorn", "greeter:app", "--reload", "--port", "{port}"]
MOUNTING = """kind: Telo.Application
metadata: {name: Hello, version: 0.1.0}
imports: {Python: ./, Http: MODULES/http-server}
ports: {http: {env: PORT}}
targets: [!ref server]
---
{kind: Python.Greeter, metadata: {name: greeter}}
---
kind: Http.Server
metadata: {name: server}
host: 127.0.0.1
port: !cel ports.http
mounts: [{path: /, mount: !ref greeter}]
"""


def _project(folder: Path, mounted: bool = False) -> Path:
    """The web template. Returns the file of its code."""
    subprocess.run([*TELO_PY, "new", str(folder), "--web"], check=True, capture_output=True)
    if mounted:
        manifest = folder / "telo.yaml"
        manifest.write_text(manifest.read_text().replace("Telo.Service", "Telo.Mount"))
        (folder / "app.yaml").write_text(MOUNTING.replace("MODULES", str(MODULES)))
    return folder / "src/greeter/__init__.py"


def _saving(code: Path, server: Server) -> Measure:
    original, versions = code.read_text(), count()

    def measure() -> list[float]:
        # Whatever followed the last save, on either side, has finished by then. And Python would
        # trust its bytecode for a second edit of the same size within a second.
        time.sleep(1.5)
        answer = f"version {next(versions)}"
        began = time.perf_counter_ns()
        code.write_text(original.replace('return "ok"', f'return "{answer}"'))
        while time.perf_counter_ns() - began < 60e9:
            with suppress(OSError):
                if server.get("/health") == answer:
                    return [time.perf_counter_ns() - began]
            time.sleep(0.01)
        raise TimeoutError(f"{code} was saved, and {server.url} still gives the old answer")

    return measure


def rows() -> Iterator[Row]:
    if not has_kernel():
        return
    with tempfile.TemporaryDirectory() as temporary:
        theirs = _project(Path(temporary, "uvicorn/greeter"))
        with serving([*UVICORN, "--log-level=warning"], theirs.parents[1]) as peer:
            reloading = _saving(theirs, peer)
            for work, mounted in (("a service", False), ("a mount", True)):
                ours = _project(folder := Path(temporary, work, "greeter"), mounted)
                with serving([*TELO_PY, "dev", "--no-install"], folder) as server:
                    yield compare(
                        f"`telo-py dev`, with FastAPI as {work}",
                        _saving(ours, server),
                        "`uvicorn --reload`",
                        reloading,
                        at_most=1.5,
                        rounds=3,
                    )
