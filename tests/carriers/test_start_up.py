"""What a process pays for before its first call."""

import sys

from tests.running import run


def test_costly_modules_wait_until_they_are_needed():
    script = "import sys, telo_abi.carriers.abi; print(*sys.modules)"
    loaded = run(sys.executable, "-c", script).stdout.split()
    assert "telo_abi.values.times" in loaded
    assert not {"asyncio", "datetime", "json", "math"} & set(loaded)
