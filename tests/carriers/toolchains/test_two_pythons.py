"""`make pythons` leaves a build for each other Python."""

import sys
from pathlib import Path

from telo_abi.interpreter.bundles.settings import PYTHON
from tests.compiling import ROOT
from tests.interpreter.building import HERE, call, ok, refusal_in
from tests.interpreter.conftest import artifact, hosts, steps  # noqa: F401
from tests.running import run


def test_a_bundle_for_another_cpython_is_refused_naming_both(steps, artifact, tmp_path):  # noqa: F811
    version = "3.13" if PYTHON != "3.13" else "3.14"
    bundle = ["bundle", HERE / "controllers.py", "-o", tmp_path / "other", "--editable"]
    other = Path(run(ROOT / f"build/{version}/.venv/bin/telo-py", *bundle).stdout.strip())
    refused, answer = steps("open", artifact, "open", other, "open", artifact, *call("echo", "a"))
    for part in (f"needs CPython {version}", sys.version.split()[0], "framed carrier"):
        assert part in refusal_in(refused)
    assert answer == ok("a")
