"""`telo-py run` in a project: its manifest, its bundles, what it shows, and `--reload`."""

import base64
import json
import os
import re
import sys

import pytest

from tests.running import run
from tests.tools.shipping.support import TELO_PY, telo_py, write_files
from tests.tools.workflow.terminal import Terminal

ECHO = "import telo_abi as telo\n@telo.controller\ndef echo(inputs, config):\n    return inputs\n"
MANIFEST = """\
kind: Telo.Library
metadata: {name: Demo}
---
kind: Telo.Definition
metadata: {name: Echo}
schema: {type: object, properties: {size: {type: integer}}}
inputType:
  kind: Telo.JsonSchema
  schema:
    type: object
    properties: {name: {type: string, default: Ada}, blob: {x-telo-type: Telo.Bytes}}
outputType: {kind: Telo.JsonSchema, schema: {type: object, properties: {count: {maximum: 9}}}}
"""


def test_null_stays_null(tmp_path):
    source = write_files(tmp_path, {"c.py": ECHO}) / "c.py"
    assert telo_py("run", source, "--input", "null").stdout == "null\n"
    assert telo_py("run", source).stdout == "{}\n"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (
            ["--config", '{"size": "big"}'],
            "VALIDATION_FAILED: the configuration breaks the `schema`",
        ),
        (["--input", '{"name": 1}'], "ERR_INPUT_INVALID: the inputs break the `inputType`"),
        (["--input", '{"count": 10}'], "ERR_OUTPUT_INVALID: the result breaks the `outputType`"),
    ],
)
def test_a_breach_of_the_manifest_is_an_error(tmp_path, flags, said):
    source = write_files(tmp_path, {"c.py": ECHO, "telo.yaml": MANIFEST}) / "c.py"
    done = telo_py("run", source, *flags, status=1)
    assert f"{said} of Demo.Echo in telo.yaml" in done.stderr
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)
    assert ".0 is" not in done.stderr
    assert telo_py("run", source, *flags, "--no-manifest").stdout


def test_inputs_are_read_as_the_manifest_declares_them(tmp_path):
    code = ECHO.replace("return inputs", "return {'got': repr(sorted(inputs.values(), key=str))}")
    source = write_files(tmp_path, {"c.py": code, "telo.yaml": MANIFEST}) / "c.py"
    done = telo_py("run", source, "--input", '{"blob": "aGk"}')
    assert json.loads(done.stdout) == {"got": "['Ada', b'hi']"}


def test_the_fixture_checks_once_the_project_asks(tmp_path):
    test = "from c import echo\ndef test_it(kernel):\n    kernel.start(echo, size='big')\n"
    write_files(tmp_path, {"c.py": ECHO, "telo.yaml": MANIFEST, "test_c.py": test})
    run(sys.executable, "-m", "pytest", cwd=tmp_path)
    done = run(sys.executable, "-m", "pytest", "-otelo_check_manifest=true", cwd=tmp_path, status=1)
    assert "'big' is not of type 'integer' (at /size)" in done.stdout


def test_a_sealed_telo3_bundle_runs_and_is_checked(tmp_path):
    write_files(tmp_path, {"c.py": ECHO, "telo.yaml": MANIFEST})
    telo_py("bundle", "c.py", "-o", "native/out", "--abi", "telo-3", cwd=tmp_path)
    bundle = tmp_path / "native/out"
    assert json.loads(telo_py("run", bundle, "--input", '{"n": 1}').stdout) == {
        "n": 1,
        "name": "Ada",
    }
    assert "ERR_INPUT_INVALID" in telo_py("run", bundle, "--input", "[]", status=1).stderr
    assert "telo3 carrier only" in telo_py("run", bundle, "--carrier", "abi", status=1).stderr
    assert "sealed" in telo_py("run", bundle, "--reload", status=2).stderr


def test_a_bundle_finds_its_modules_files(tmp_path):
    code = ECHO.replace("config", "ctx")
    code = code.replace("return inputs", "return [open(ctx.sync.module_file('data/a.txt')).read()]")
    module = "kind: Telo.Library\nmetadata: {name: Demo}\n"
    write_files(tmp_path, {"code/c.py": code, "telo.yaml": module, "data/a.txt": "found"})
    telo_py("bundle", "code/c.py", "-o", "native/out", "--editable", cwd=tmp_path)
    done = telo_py("run", tmp_path / "native/out")
    assert done.stdout == '["found"]\n'
    assert "has no definition for echo, so nothing is checked" in done.stderr


STREAMING = """
import os
import telo_abi as telo

@telo.controller
def report(inputs):
    def lines():
        yield 'first "ñ"\\n'
        with open("gate") as gate:
            yield gate.read()
    raw = telo.Stream([b"a", b"bcde", b"", b"fg"])
    return {"log": [telo.Stream(lines(), text=True)], "raw": raw}
"""


def test_a_nested_stream_is_printed_as_it_arrives(tmp_path):
    os.mkfifo(write_files(tmp_path, {"c.py": STREAMING}) / "gate")
    with Terminal(*TELO_PY, "run", "c.py", cwd=tmp_path) as terminal:
        terminal.expect("first")
        (tmp_path / "gate").write_text("second")
        terminal.expect(r"\n}")
        raw = base64.urlsafe_b64encode(b"abcdefg").decode().rstrip("=")
        assert json.loads(terminal.shown) == {"log": ['first "ñ"\nsecond'], "raw": raw}


SERVICE = """
import telo_abi as telo
from parts.words import WORD

@telo.controller
class Service:
    def run(self, ctx, config):
        with ctx.hold("serving"):
            ctx.sync.emit("ready", {"config": config})
            ctx.sync.set_status({"word": WORD})
            yield
        print("unwound", WORD)
"""


@pytest.mark.parametrize("carrier", ["abi", "framed"])
def test_reload_unwinds_and_starts_again(tmp_path, carrier):
    write_files(tmp_path, {"c.py": SERVICE, "parts/words.py": "WORD = 'a'", "config.yaml": "n: 1"})
    words = tmp_path / "parts/words.py"
    flags = ["--reload", "--config", "config.yaml", "--carrier", carrier]
    with Terminal(*TELO_PY, "run", "c.py", *flags, cwd=tmp_path) as terminal:
        assert 'event: ready {"config": {"n": 1}}' in terminal.expect('status: {"word": "a"}')
        # The same size and second, for which Python would trust its bytecode.
        before = words.stat().st_mtime_ns
        words.write_text("WORD = 'b'")
        os.utime(words, ns=(before ^ 1, before ^ 1))
        shown = terminal.expect('status: {"word": "b"}')
        assert re.search(r"parts/words.py has changed\. Restarting\.\s+unwound a", shown)

        words.write_text("WORD = ")
        assert re.search("(?s)unwound b.*SyntaxError", terminal.expect("Waiting for a change"))
        words.write_text("WORD = 'c'")
        terminal.expect('status: {"word": "c"}')
        (tmp_path / "config.yaml").write_text("n: [")
        assert "not valid YAML" in terminal.expect("Waiting for a change")
        (tmp_path / "config.yaml").write_text("n: 2")
        assert '{"n": 2}' in terminal.expect("status:")

        terminal.type("\x03")
        terminal.expect("unwound c")
        assert terminal.process.wait(30) == 130


STUBBORN = """
import time
import telo_abi as telo

@telo.controller
class Stubborn:
    def init(self):
        yield
        print("unwound")

    def invoke(self):
        print("waiting")
        time.sleep(600)
"""


def test_reload_does_not_wait_for_a_call_that_ignores_it(tmp_path):
    write_files(tmp_path, {"c.py": STUBBORN})
    with Terminal(*TELO_PY, "run", "c.py", "--reload", cwd=tmp_path) as terminal:
        terminal.expect("waiting")
        (tmp_path / "c.py").write_text(STUBBORN.replace("time.sleep(600)", "return 'mended'"))
        assert "unwound" in terminal.expect('"mended"')
        terminal.expect("Waiting for a change")
        terminal.type("\x03")
        assert terminal.process.wait(30) == 130
