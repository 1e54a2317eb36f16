"""A bundle survives `telo publish`, which drops some names and clears every exec bit."""

import json
import os
import shutil
from pathlib import Path

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from telo_abi.tools.bundle.publishing import is_dropped, pattern_for
from tests.running import run
from tests.tools.shipping.support import write_files, write_wheel

SCRIPT = """
# /// script
# dependencies = ["viewer"]
# ///
import pathlib, telo_abi as telo

@telo.controller
def work(inputs):
    import assets
    here = pathlib.Path(assets.__file__).resolve().parent
    return [(here / each).read_text() for each in inputs]
"""
FOLDERS = ["native/a", "native/[v1]", "!a/b", "a,b/c*", "a\\b/{c}"]
NAMES = ["lib/a.py", "lib/[id].js", "lib/node_modules/a", "lib/node_modules", "lib/a/.git/b"]
NAMES += ["lib/.telo/a", "lib/.telobundle.js", "lib/.telobundle.d/a", "lib/Icon\r", "lib/.a"]


def test_a_dependencys_dropped_files_are_there_after_publishing(cli, c_kernel, tmp_path):
    files = {"web/node_modules/left/index.js": "left", "web/[id].js": "page", "__init__.py": ""}
    write_wheel(tmp_path, "viewer", "1", more={f"assets/{k}": v for k, v in files.items()})
    write_files(tmp_path, {"main.py": SCRIPT})
    cli("bundle", tmp_path / "main.py", "-o", tmp_path / "out", "-f", tmp_path)
    dropping = shutil.ignore_patterns("node_modules")
    shutil.copytree(tmp_path / "out", tmp_path / "published", ignore=dropping)
    for bundle in ("out", "published"):
        words = [tmp_path / bundle / ARTIFACT, "work", json.dumps(list(files))]
        done = run(c_kernel, *words, env={"XDG_CACHE_HOME": str(tmp_path / "cache")})
        assert json.loads(done.stdout) == list(files.values())


def test_an_authors_own_is_refused(cli, tmp_path):
    script = '# /// script\n# [tool.telo]\n# include = ["node_modules"]\n# ///\n'
    write_files(tmp_path, {"main.py": script, "web/node_modules/a.js": ""})
    said = cli("bundle", tmp_path / "main.py", "-o", tmp_path / "out", status=1).stderr
    assert "would drop 'web/node_modules/a.js'" in said


def test_a_pattern_has_no_escapes():
    assert pattern_for("./native/[v1]") == "native/[v1]/**"


@pytest.mark.skipif("TELO_MODULES" not in os.environ, reason="needs Telo's source")
def test_telos_own_matcher_agrees():
    matcher = Path(os.environ["TELO_MODULES"]).with_name("packages") / "glob/nodejs/dist/index.js"
    cases = [[[f"{it}/{name}" for name in NAMES], [pattern_for(it)]] for it in FOLDERS]
    script = f"""
        const {{ selectByPatterns }} = await import({json.dumps(matcher.as_uri())});
        console.log(JSON.stringify({json.dumps(cases)}.map((each) => selectByPatterns(...each))));
    """
    selected = json.loads(run("node", "--input-type=module", input=script).stdout)
    assert selected == [sorted(it for it in names if not is_dropped(it)) for names, _ in cases]
