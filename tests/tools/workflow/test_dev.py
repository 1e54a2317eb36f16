"""From a new project to a running application, and what follows each save."""

import json
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.polling import until
from tests.running import run
from tests.tools.shipping.support import TELO_PY, telo_py, write_files, write_wheel
from tests.tools.workflow.terminal import Terminal

SHOUT = """
@telo.controller
def shout(inputs):
    log.info("SHOUTING")
"""


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template") / "greeter"
    telo_py("new", folder)
    return folder


@pytest.fixture
def project(template, tmp_path):
    return shutil.copytree(template, tmp_path / "greeter")


@pytest.fixture
def code(project):
    return project / "src/greeter/__init__.py"


def test_dev_follows_the_code_the_manifest_and_the_entry_points(telo, project, code):
    with Terminal(*TELO_PY, "dev", "greeter", cwd=project.parent) as terminal:
        terminal.expect("Hello, Ada!")
        edit(code, "name: str", 'name: str\n    mark: str = "?"')
        edit(code, "name}!", "name}{inputs.mark}")
        terminal.expect(r"Hello, Ada\?")
        until(lambda: "mark:" in (project / "telo.yaml").read_text())

        edit(code, "class Greeter:", "class Greeter")
        terminal.expect("SyntaxError")
        edit(
            code,
            "class Greeter\n",
            f"{SHOUT.split('@telo.controller')[1]}\n@telo.controller\nclass Greeter:\n",
        )
        terminal.expect(r'shout is marked(?s:.*)shout = "greeter:shout"')
        edit(project / "pyproject.toml", "Greeter = ", 'shout = "greeter:shout"\nGreeter = ')
        until(lambda: "#shout" in (project / "telo.yaml").read_text())
        edit(
            project / "app.yaml",
            "---",
            "  - invoke: !ref shout\n---\nkind: Python.Shout\nmetadata: {name: shout}\n---",
        )
        terminal.expect("SHOUTING")

        edit(code, 'log.info("SHOUTING")', "breakpoint(); log.info('RESUMED')")
        terminal.at_prompt("p 6 * 7")
        assert "42" in terminal.at_prompt("continue")
        terminal.expect(r"RESUMED(?!')")

        terminal.type("\x03")
        assert terminal.process.wait(30) == 130


def test_dev_installs_what_is_declared_and_never_looks_for_us(telo, project, code, tmp_path):
    """In an environment of its own, which sees this one's packages, and with no index."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    sites = [each for each in sys.path if each.endswith("site-packages")]
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "outer.pth").write_text(
        "".join(f"import site; site.addsitedir({it!r})\n" for it in sites)
    )
    write_wheel(tmp_path, "motto", "1.2")
    write_wheel(tmp_path, "telo_abi", "99")
    write_files(
        project, {"uv.toml": f"no-index = true\nfind-links = [{json.dumps(str(tmp_path))}]"}
    )
    with Terminal(tmp_path / "venv/bin/python", *TELO_PY[1:], "dev", cwd=project) as terminal:
        terminal.expect("Hello, Ada!")
        edit(code, "log.info(message)", "import motto; log.info('motto ' + motto.VERSION)")
        terminal.expect("No module named 'motto'")
        edit(
            project / "pyproject.toml", "dependencies = []", 'dependencies = ["motto", "telo-abi"]'
        )
        terminal.expect(r"Installed into \S+: motto==1.2\s")
        terminal.expect("motto 1.2")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.process.wait(30) == 143
    assert not list(site.glob("telo_abi*"))


def test_a_web_project_answers_with_each_edit(telo, tmp_path, monkeypatch):
    telo_py("new", tmp_path, "--web")
    (code,) = tmp_path.glob("src/*/__init__.py")
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("PORT", port := str(free.getsockname()[1]))

    def answer():
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/hello/Ada", timeout=30) as got:
            return json.load(got)["message"]

    with Terminal(*TELO_PY, "dev", "--no-install", cwd=tmp_path) as terminal:
        until(lambda: answer() == "Hello, Ada!", 60)
        edit(code, "{name}!", "{name}?")
        until(lambda: answer() == "Hello, Ada?", 60)
        terminal.type("\x03")
        assert terminal.process.wait(30) == 130
    assert answer() is None


def test_dev_says_what_is_missing(project, monkeypatch):
    monkeypatch.setenv("TELO_CLI", "no-such-telo")
    assert "npm install -g" in telo_py("dev", project, status=1).stderr
    assert "telo-py new" in telo_py("dev", project.parent, status=1).stderr
    (project / "app.yaml").unlink()
    assert "--app" in telo_py("dev", project, status=1).stderr


def test_an_edited_project_runs_its_source_and_a_shipped_bundle_itself(telo, project, code):
    def answered(folder):
        done = run(telo, "run", "app.yaml", cwd=folder)
        return done.stdout, done.stderr

    version = "from importlib.metadata import version\nversion('greeter')\nlog = "
    edit(code, "log = ", version)
    telo_py("bundle", ".", "-o", "native/greeter", cwd=project)
    os.utime(code)
    out, said = answered(project)
    assert "Hello, Ada!" in out and "has changed" not in said

    edit(code, "name}!", "name}?")
    moved = project.rename(project.with_name("moved"))
    out, said = answered(moved)
    assert "Hello, Ada?" in out and "__init__.py has changed, so the project's current" in said

    shipped = shutil.copytree(moved, project.with_name("shipped"), symlinks=True)
    out, said = answered(shipped)
    assert "Hello, Ada!" in out and "runs its old copy" in said
    shutil.rmtree(shipped / "src")
    (shipped / "pyproject.toml").unlink()
    out, said = answered(shipped)
    assert "Hello, Ada!" in out and "has changed" not in said


def test_a_file_that_is_added_counts_as_an_edit(telo, project, code):
    listing = 'import os\nprint("beside it:", *os.listdir(__path__[0]), flush=True)\nlog = '
    edit(code, "log = ", listing)
    telo_py("bundle", ".", "-o", "native/greeter", cwd=project)
    (project / "shop.db").touch()
    (code.parent / "__pycache__").mkdir(exist_ok=True)
    assert "has changed" not in run(telo, "run", "app.yaml", cwd=project).stderr
    (code.parent / "prompt.txt").touch()
    done = run(telo, "run", "app.yaml", cwd=project)
    assert re.search(r"beside it:.* prompt\.txt", done.stdout + done.stderr)


def test_a_bundle_written_into_a_deployment_never_runs_later_edits(telo, project, code):
    deployed = project.with_name("deployed")
    deployed.mkdir()
    for name in ("app.yaml", "telo.yaml"):
        shutil.copy(project / name, deployed)
    telo_py("bundle", ".", "-o", deployed / "native/greeter", cwd=project)
    edit(code, "name}!", "name}?")
    done = run(telo, "run", "app.yaml", cwd=deployed)
    assert "Hello, Ada!" in done.stdout and "runs its old copy" in done.stderr


def test_a_new_projects_database_does_not_ship(project):
    write_files(project, {"shop.db": "rows", "shop.db-wal": "rows", "data/shop.sqlite3": "rows"})
    telo_py("bundle", ".", "-o", "native/greeter", cwd=project)
    assert not list((project / "native/greeter/source").rglob("shop.*"))


def test_an_editable_bundle_without_its_source_says_what_it_is(telo, project):
    telo_py("bundle", ".", "-o", "native/greeter", "--editable", cwd=project)
    moved = project.rename(project.with_name("moved"))
    assert "is an editable bundle" in run(telo, "run", "app.yaml", cwd=moved, status=1).stderr


UNLISTED = {
    "src/greeter/more/web.py": "import telo_abi as t\nW = t.asgi(app)\nMount = t.definition()(W)",
    "src/greeter/bases.py": (
        "import modal\nfrom telo_abi import controller\n"
        "@controller(concurrency=1)\nclass Base: ...\nclass Derived(Base): ...\n"
        "@modal.function()\ndef elsewhere(): ...\n"
    ),
    "src/greeter/broken.py": "def",
    "tests/helpers.py": "import telo_abi as telo\n" + SHOUT,
}


@pytest.mark.parametrize(
    "words",
    [["manifest"], ["run", "--input", '{"name": "A"}'], ["bundle", "--editable", "-o", "out"]],
    ids=lambda words: words[0],
)
def test_a_controller_with_no_entry_point_is_named_with_its_line(project, code, words):
    write_files(project, {**UNLISTED, code: code.read_text() + SHOUT})
    said = telo_py(*words, ".", cwd=project).stderr
    lines = [line.strip() for line in said.splitlines() if " = " in line]
    assert lines == ['shout = "greeter:shout"', 'Mount = "greeter.more.web:Mount"']


FAILING = """
from urllib.request import urlopen

def test_fails(telo_app):
    app = telo_app()
    assert app.url == f"http://127.0.0.1:{app.ports['http']}" and app.ports["http"] != 8080
    urlopen(f"{app.url}/crash", timeout=30)

def test_cannot_start(telo_app):
    telo_app("broken.yaml")
"""
CRASH = """
@app.get("/crash")
def crash():
    raise ValueError("the cause")
"""


def test_the_fixture_runs_the_application_and_shows_its_log(telo, tmp_path):
    telo_py("new", tmp_path, "--web")
    (code,) = tmp_path.glob("src/*/__init__.py")
    broken = (tmp_path / "app.yaml").read_text() + "drainSeconds: -1\n"
    files = {code: code.read_text() + CRASH, "tests/test_more.py": FAILING, "broken.yaml": broken}
    write_files(tmp_path, files)
    shown = run(sys.executable, "-m", "pytest", cwd=tmp_path / "tests", status=1).stdout
    assert "2 failed, 1 passed" in shown
    assert "ValueError: the cause" in shown.partition("Captured output of app.yaml")[2]
    assert "must be 0 or more" in shown.partition("broken.yaml exited with status 1")[2]


def test_the_fixture_skips_where_there_is_no_telo(project, monkeypatch):
    monkeypatch.setenv("TELO_CLI", "no-such-telo")
    shown = run(sys.executable, "-m", "pytest", "-rs", cwd=project).stdout
    assert "1 passed, 1 skipped" in shown and "there is no `telo` command" in shown
