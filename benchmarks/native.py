"""The ABI carrier, under the native driver."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from benchmarks.rows import Measure
from benchmarks.session import Session, invocation, text

BUILD = Path("build/bench").absolute()
SOURCE = Path(__file__).with_name("controllers.py")


def bundle(name: str, *options: Any, python: Any = sys.executable) -> str:
    command = [python, "-P", "-m", "telo_abi.tools.cli", "bundle", *options, "-o", BUILD / name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


class Driver(Session):
    def __init__(self, artifact: str, *, ignore_sigpipe: bool = True, extend: bool = False) -> None:
        # Python ignores SIGPIPE, and a child inherits that unless it is restored.
        self.process = subprocess.Popen(
            [BUILD / "driver", artifact],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            restore_signals=not ignore_sigpipe,
        )
        self.greet(extend=extend)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.communicate(timeout=60)

    def command(self, *words: object) -> Any:
        assert self.process.stdin and self.process.stdout
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def exchange(self, type: str, payload: str) -> Any:
        return self.command("ask", type, payload)

    def tell(self, type: str, chunk: int = 0, **body: Any) -> None:
        self.command("tell", type, text({**body, "session": "s1"}), chunk)

    def timing(
        self, instance: str, count: int, *, peer: int = 0, window: int = 1, threads: int = 1
    ) -> Measure:
        payload = text(invocation(instance))
        return lambda: self.command(
            "time", peer, count, window, threads, "Controller.Invoke", payload
        )

    def glue(self) -> list[int]:
        self.create("glue_addresses", "glue")
        return list(map(int, self.invoke("glue", [str(BUILD), os.getcwd()])))
