"""A bundle that release 0.1.0 made still opens: alone, and beside one of today's."""

import json
import os
import sys

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from tests.compiling import ROOT
from tests.interpreter.building import call, ok
from tests.running import run
from tests.tools.projects.support import bare, controller, project, published, result_of
from tests.tools.shipping.support import telo_py, write_files

RELEASE = "1a47994"
NEW = """
    import subprocess, sys
    child = [sys.executable, "-c", "import tabulate; print('new')"]
    return [subprocess.check_output(it, text=True).split()[0] for it in (child, ["tabulate", "-h"])]
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    run("git", "archive", "-o", folder / "tree.tar", RELEASE, cwd=ROOT)
    run("tar", "-xf", "tree.tar", cwd=folder)
    options = {"cwd": folder, "env": {**os.environ, "CFLAGS": "-O0"}, "timeout": 500}
    run(sys.executable, "setup.py", "build", "--build-lib", "built", **options)
    (folder / "old.py").write_text(controller("return telo.__file__"))
    telo_py("bundle", "../old.py", "-o", "../bundle", cwd=folder / "built")
    assert (folder / "bundle/lib/telo_abi/dispatch/homes.py").exists()
    return folder / "bundle"


def test_it_opens(old, c_kernel):
    runtime = str(old / "lib/telo_abi/__init__.py")
    assert result_of(c_kernel, old) == runtime
    assert json.loads(telo_py("run", old, "--input", "{}").stdout) == runtime
    assert "It opens" in telo_py("doctor", old).stdout


def test_it_opens_beside_a_new_one_in_either_order(old, cli, hosts, tmp_path):
    write_files(tmp_path, project(NEW, ["tabulate"]))
    cli("bundle", tmp_path / "app", "-o", tmp_path / "out")
    # As after later releases of both.
    for name in ("telo_abi", "cffi"):
        (info,) = tmp_path.glob(f"out/lib/{name}-*.dist-info")
        info.rename(info.with_name(f"{name}-99.0.dist-info"))
    for number in (0, 1):
        new = published(tmp_path / "out", tmp_path / f"new {number}")
        order = [(old, new), (new, old)][number]
        script = [word for it in order for word in ("open", it / ARTIFACT, *call("work", {}))]
        done = run(hosts.path("steps"), *script, env=bare(tmp_path))
        answers = dict(zip(order, map(json.loads, done.stdout.splitlines()), strict=True))
        assert answers[old] == ok(str(order[0] / "lib/telo_abi/__init__.py"))
        assert answers[new] == ok(["new", "Usage:"])
        assert ("served by the older runtime" in done.stderr) is (order[0] == old)


def test_a_new_bundle_replaces_it(old, cli, c_kernel, tmp_path):
    write_files(tmp_path, project("return 'new'"))
    cli("bundle", tmp_path / "app", "-o", published(old, tmp_path / "out"))
    assert result_of(c_kernel, tmp_path / "out") == "new"
