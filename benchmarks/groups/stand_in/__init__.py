"""The Node bridge under a stand-in for the kernel.

A call through the Node bridge, against a hand-written child that passes JSON lines.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Measure, Row, compare
from telo_abi.tools.bundle.editable import write_editable

HERE = Path(__file__).parent
SDK = HERE.parents[2] / "tests" / "bridge" / "standin" / "classes.mjs"
PEER = "JSON lines"


def _bundle(folder: Path) -> Path:
    """With the tests' stand-in for the SDK, so that no kernel's own work is timed."""
    bundle = write_editable(HERE.parents[1] / "controllers.py", folder / "bundle").parent
    package = bundle / "node_modules" / "@telorun" / "sdk"
    package.mkdir(parents=True)
    (package / "package.json").write_text('{"exports": "./index.mjs"}')
    (package / "index.mjs").write_text(f"export * from {json.dumps(SDK.as_uri())};")
    return bundle


def rows() -> Iterator[Row]:
    """One Node process makes both kinds of call, in turn."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["node", str(HERE / "driver.mjs"), sys.executable, str(HERE / "lines.py")]
        env = {**os.environ, "BUNDLE": str(_bundle(Path(folder)))}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True) as node:

            def calls(way: str, count: int, in_flight: int) -> Measure:
                def measure() -> list[float]:
                    assert node.stdin and node.stdout
                    print(way, count, in_flight, file=node.stdin, flush=True)
                    return [float(each) for each in node.stdout.readline().split()]

                return measure

            one = calls("bridge", 3000, 1), PEER, calls("lines", 3000, 1)
            yield compare("Stand-in: `def` echo", *one, at_most=2)
            many = calls("bridge", 12800, 64), PEER, calls("lines", 12800, 64)
            yield compare("Stand-in: 64 in flight", *many, throughput=0.7)
