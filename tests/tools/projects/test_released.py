"""A bundle that an earlier release made still opens: alone, and beside one of today's."""

import json
import os
import sys

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from tests.compiling import ROOT
from tests.interpreter.building import call, ok, refusal_in
from tests.running import run
from tests.tools.projects.support import bare, controller, published, result_of, through_the_bridge
from tests.tools.shipping.support import telo_py

RELEASES = {"0.1.0": "1a47994", "0.2.0": "743fc29"}
VERSION = controller("from telo_abi.protocol.version import VERSION\nreturn VERSION")


def bundled_by(commit, folder):
    folder.mkdir()
    run("git", "archive", "-o", folder / "tree.tar", commit, cwd=ROOT)
    run("tar", "-xf", "tree.tar", cwd=folder)
    unoptimised = {**os.environ, "CFLAGS": "-O0", "HOT_PATH_CFLAGS": "-O0"}
    building = [sys.executable, "setup.py", "build", "--build-lib", "built"]
    run(*building, cwd=folder, env=unoptimised, timeout=500)
    (folder / "old.py").write_text(VERSION)
    # In that folder, `-m` finds the release and not this checkout.
    run(
        sys.executable,
        "-m",
        "telo_abi.cli",
        "bundle",
        "../old.py",
        "-o",
        "../out",
        cwd=folder / "built",
    )
    return published(folder / "out", folder / "stored")


# One test for each release, so that it is built once however the tests are shared out.
@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_bundle_opens(release, cli, c_kernel, steps, tmp_path):
    old = bundled_by(RELEASES[release], tmp_path / "release")
    assert result_of(c_kernel, old) == release
    assert json.loads(telo_py("run", old, "--input", "{}").stdout) == release
    assert "It opens" in telo_py("doctor", old).stdout
    if release != "0.1.0":  # That release had no way into the Node kernel.
        assert through_the_bridge(old) == release

    (tmp_path / "new.py").write_text(VERSION)
    cli("bundle", tmp_path / "new.py", "-o", new := tmp_path / "new")
    today = ok(result_of(c_kernel, new))
    opening = {each: ["open", each / ARTIFACT, *call("work", {})] for each in (old, new)}
    assert steps(*opening[new], *opening[old], env=bare(tmp_path)) == [today, today]
    answers = steps(*opening[old], "open", new / ARTIFACT, *opening[old], env=bare(tmp_path))
    assert answers[0] == answers[2] == ok(release)
    assert f"already runs {release}, from {old}/lib. Make that bundle again" in refusal_in(
        answers[1]
    )

    cli("bundle", tmp_path / "new.py", "-o", old)
    assert ok(result_of(c_kernel, old)) == today
