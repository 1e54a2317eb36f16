"""The cache loses what has not been used for a month, and never what a process uses."""

import os
import subprocess
import sys
from pathlib import Path

from telo_abi.interpreter.bundles.run_cache import LOCK, line_that_holds
from tests.running import run

USING = """
import sys
from telo_abi.interpreter.bundles.run_cache import cached
folder = cached(sys.argv[1], 0, lambda draft, _: open(f"{draft}/done", "x").close(), "done")
print(folder, flush=True)
sys.stdin.read()
"""


def test_only_what_is_old_and_unheld_is_pruned(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}

    def use(name):
        return Path(run(sys.executable, "-c", USING, name, env=env).stdout.strip())

    def holding(*words):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", *words], env=env, **pipes)

    old, reused, live, of_a_child, recent = map(use, ["old", "reused", "live", "child", "recent"])
    unknown = old.with_name("made-by-something-else")
    unknown.mkdir()
    child = line_that_holds(str(of_a_child)) + "print(flush=True); open(0).read()"
    with holding(USING, "live") as parent, holding(child) as orphan:
        assert parent.stdout.readline() and orphan.stdout.readline()
        for path in (*(each / LOCK for each in (old, reused, live, of_a_child)), unknown):
            os.utime(path, (0, 0))
        use("reused")
        first = use("first")
        assert set(old.parent.iterdir()) == {reused, live, of_a_child, recent, unknown, first}
    second = use("second")
    assert set(old.parent.iterdir()) == {reused, recent, unknown, first, second}
    assert (use("old") / "done").exists()
