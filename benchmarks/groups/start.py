"""Starting."""

import json
import subprocess
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.native import BUILD, bundle
from benchmarks.rows import Row, compare


def rows() -> Iterator[Row]:
    """Both are whole processes, and the peer has no packages to slow it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", BUILD / "empty"], check=True)
    ours = ["build/kernel", bundle("hello", "examples/hello.py"), "word_count", '{"text":"a"}']
    peer = [str(BUILD / "empty/bin/python"), "-c", "import asyncio"]

    def spawn(command: list[str]) -> Any:
        timed: list[Any] = [BUILD / "driver", "--time", *command]
        return json.loads(subprocess.run(timed, capture_output=True, check=True).stdout)

    name = "`import asyncio`"
    yield compare(
        "Start to first result", lambda: spawn(ours)[:1], name, lambda: spawn(peer)[:1], at_most=1.5
    )
    mine, theirs = (median(spawn(each)[1] / 1024 for _ in range(5)) for each in (ours, peer))
    sizes = f"{mine:.1f} MiB", f"{name}: {theirs:.1f} MiB", f"{mine - theirs:+.1f} MiB"
    yield Row("Memory by then", *sizes, "≤ +10 MiB", mine - theirs <= 10)
