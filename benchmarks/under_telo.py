"""Servers on loopback, among them the real kernel that TELO_CLI names, and `wrk` to load them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

import psutil

from benchmarks.rows import Measure, Sample
from telo_abi.tools.bundle.editable import write_editable

TELO, MODULES = os.environ.get("TELO_CLI"), os.environ.get("TELO_MODULES")
REPORT = Path(__file__).with_name("report.lua")

Processes = Mapping[str, psutil.Process]


def has_kernel() -> bool:
    if not (TELO and MODULES):
        print("Skipped: set TELO_CLI to `telo`, and TELO_MODULES to its modules.", file=sys.stderr)
    return bool(TELO and MODULES)


class Server(NamedTuple):
    url: str
    process: psutil.Process

    def get(self, path: str) -> Any:
        with build_opener(ProxyHandler({})).open(self.url + path, timeout=120) as response:
            return json.load(response)

    def kernel_and_child(self) -> Processes:
        (child,) = (each for each in self.process.children() if "esbuild" not in each.name())
        return {"Node": self.process, "Python": child}


@contextmanager
def serving(command: Sequence[Any], cwd: Path, **env: str) -> Iterator[Server]:
    """`{port}` in the command, and PORT in the environment, give a free port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(word).replace("{port}", str(port)) for word in command]
    env = {**os.environ, "PORT": str(port), **env}
    process = subprocess.Popen(words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=2)
    try:
        deadline = time.monotonic() + 120
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{' '.join(words)} did not start")
            time.sleep(0.1)
        yield Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid))
    finally:
        process.terminate()
        process.wait(60)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def application(source: Path, **env: str) -> Iterator[Server]:
    """Runs a folder's app.yaml, with its controllers.py bundled as `bundle`.

    In its manifests, MODULES stands for the folder of standard modules.
    """
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(source, Path(temporary, "application"))
        for manifest in folder.glob("*.yaml"):
            manifest.write_text(manifest.read_text().replace("MODULES/", f"{MODULES}/"))
        write_editable(folder / "controllers.py", folder / "bundle")
        with serving([TELO, "run", "app.yaml"], folder, **env) as server:
            yield server


def with_cpu(processes: Processes, run: Callable[[], tuple[int, float, float]]) -> Measure:
    """`run` gives how many operations it did, their nanoseconds in all, and their p99."""

    def used() -> dict[str, float]:
        return {name: sum(each.cpu_times()[:2]) * 1e9 for name, each in processes.items()}

    def measure() -> Sample:
        before = used()
        count, elapsed, p99 = run()
        cpu = {name: (total - before[name]) / count for name, total in used().items()}
        return Sample(elapsed / count, p99, cpu)

    return measure


def loading(url: str, processes: Processes, connections: int = 32, seconds: int = 1) -> Measure:
    def run() -> tuple[int, float, float]:
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"]
        output = subprocess.check_output([*command, "-s", str(REPORT), url], text=True)
        count, elapsed, p99, errors = map(int, output.splitlines()[-1].split())
        if errors or not count:
            raise RuntimeError(output)
        # Requests that were in flight at the end must not count against the next side.
        time.sleep(min(p99 / 1e6, 1))
        return count, elapsed * 1e3, p99 * 1e3

    return with_cpu(processes, run)
