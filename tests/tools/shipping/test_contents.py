"""Which of an author's files ship, and which imports are found to be missing."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

from telo_abi.tools.bundle.contents import Selection, copy_files
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.bundle.imports import check_imports
from telo_abi.tools.bundle.project import Project
from telo_abi.tools.bundle.targets import this_machine
from tests.running import run
from tests.tools.shipping.support import write_files

PROJECT = """
[project]
name = "shop"
optional-dependencies = { plots = ["MatPlotLib"] }
[project.entry-points."telo.controllers"]
work = "shop:work"
[tool.telo]
"""
GITIGNORE = "\ufeffprod.json\r\n*.csv\r\n!kept.csv\r\nweights/\r\n__pycache__\r\n"
IGNORED = ["prod.json", "shop/a [1].csv", "shop/local.py", "weights/model.onnx"]
KEPT = ["shop/__init__.py", "shop/kept.csv", "secrets_of_tea.txt"]
needs_git = pytest.mark.skipif(shutil.which("git") is None, reason="needs git")


def write_project(folder, settings=""):
    files = dict.fromkeys([*IGNORED, *KEPT, "old/__pycache__/a.pyc"], "")
    files |= {".gitignore": GITIGNORE, "shop/.gitignore": "/local.py"}
    return write_files(folder, files | {"pyproject.toml": PROJECT + settings})


def shipped(folder):
    return set(map(str, Selection(folder, Project(folder), ()).files)) - {"pyproject.toml"}


@needs_git
@pytest.mark.parametrize("place", ["repository", "archive", "no git", "ignored by another"])
def test_nothing_that_git_ignores_ships(tmp_path, monkeypatch, place):
    app = write_project(tmp_path / "work/app")
    (app / "config.json").symlink_to("prod.json")
    if place != "archive":
        run("git", "init", tmp_path)
    if place == "no git":
        monkeypatch.setenv("PATH", str(tmp_path))
    if place == "ignored by another":
        write_files(tmp_path, {".gitignore": "*"})
    assert shipped(app) == set(KEPT)


@needs_git
def test_a_tracked_file_ships_whatever_gitignore_says(tmp_path):
    run("git", "init", write_project(tmp_path))
    run("git", "add", "--force", "prod.json", cwd=tmp_path)
    assert shipped(tmp_path) == {*KEPT, "prod.json"}


@needs_git
@pytest.mark.parametrize("app", [".", "app"])
@pytest.mark.parametrize("target", ["sub", "sub/deep", "sub/deep/a.txt", "clone", "clone/a.txt"])
def test_a_link_into_an_ignored_folder_is_left_out(tmp_path, app, target):
    files = dict.fromkeys(["private/sub/deep/a.txt", "private/clone/a.txt"], "")
    run("git", "init", write_files(tmp_path, files | {".git/info/exclude": "private/"}))
    run("git", "init", tmp_path / "private/clone")
    app = write_project(tmp_path / app)
    (app / "shop/data").symlink_to(tmp_path / "private" / target)
    assert shipped(app) == set(KEPT)
    assert Path("shop/data") in Selection(app, Project(app), ()).ignored
    write_project(app, 'include = ["/shop/data"]')
    assert len(shipped(app) - set(KEPT)) == 1


@needs_git
def test_a_link_brings_only_the_tracked_files_of_an_ignored_folder(tmp_path):
    files = dict.fromkeys(["private/sub/tracked", "private/sub/other"], "")
    run("git", "init", write_files(tmp_path, files | {".gitignore": "private/"}))
    run("git", "add", "--force", "private/sub/tracked", cwd=tmp_path)
    (write_project(tmp_path / "app") / "data").symlink_to("../private/sub")
    assert shipped(tmp_path / "app") == {*KEPT, "data/tracked"}


@needs_git
@pytest.mark.parametrize(
    ("fault", "said"),
    [("owner", "safe.directory"), ("index", "index file"), ("no git", "install git")],
)
def test_bundling_stops_if_git_cannot_answer(tmp_path, monkeypatch, fault, said):
    run("git", "init", write_project(tmp_path))
    write_files(tmp_path, {".git/info/exclude": "*.txt"})
    if fault == "owner":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    elif fault == "index":
        write_files(tmp_path, {".git/index": "broken"})
    else:
        monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BundleError, match=said):
        shipped(tmp_path)
    if fault != "index":
        write_files(tmp_path, {".git/info/exclude": "# No rule."})
        assert shipped(tmp_path) == set(KEPT)


@needs_git
@pytest.mark.parametrize("rule", ["scratch/", "/scratch/*", "*app/"])
def test_a_project_in_an_ignored_folder_keeps_the_other_rules(tmp_path, rule):
    app = write_files(write_project(tmp_path / "scratch/[1] app"), {"a.key": "", "b": "", "c": ""})
    run("git", "init", write_files(tmp_path, {".gitignore": f"{rule}\n*.key\n/scratch/*/b\n/c"}))
    assert shipped(app) == {*KEPT, "c"}


@needs_git
def test_an_ignored_single_file_keeps_the_other_rules(tmp_path):
    files = {"app/scratch.py": "import local", "app/local.py": ""}
    run("git", "init", write_files(tmp_path, files | {".gitignore": "scratch.py\nlocal.py"}))
    files = Selection(tmp_path / "app", Project(tmp_path / "app/scratch.py"), ()).files
    assert files == [Path("scratch.py")]


def test_include_and_exclude_have_the_last_word(tmp_path):
    write_project(tmp_path, 'include = ["*.onnx", ".config/a"]\nexclude = ["*.txt"]')
    write_files(tmp_path, dict.fromkeys(["weights/raw.bin", ".config/a", ".config/b"], ""))
    assert shipped(tmp_path) == {*KEPT[:2], "weights/model.onnx", ".config/a"}


def test_a_single_file_ships_even_if_git_ignores_it(tmp_path):
    write_files(tmp_path, {"scratch.py": "", ".gitignore": "scratch.py"})
    files = Selection(tmp_path, Project(tmp_path / "scratch.py"), ()).files
    assert list(map(str, files)) == ["scratch.py"]


@pytest.mark.parametrize("pattern", ["!kept.csv", "shop\\kept.csv"])
def test_an_exclude_that_could_never_match_is_refused(tmp_path, pattern):
    with pytest.raises(BundleError, match="a pattern has no"):
        shipped(write_project(tmp_path, f"exclude = ['{pattern}']"))


def test_the_line_in_the_report_ships_what_was_left_out(cli, tmp_path):
    app = write_project(tmp_path / "app", 'include = ["kept.csv"]')
    report = cli("bundle", app, "-o", tmp_path / "out").stderr
    (line,) = (each for each in report.splitlines() if "include =" in each)
    assert len(tomllib.loads(line)["include"]) == 1 + len(IGNORED)
    assert shipped(write_project(app, line)) == {*KEPT, *IGNORED}


def notes_on(folder, code):
    files = {"shop/__init__.py": code, "shop/plots.py": "import absent", "train.py": "import torch"}
    app = write_files(write_project(folder / "app"), files | {"shop/vendor/copied.py": ""})
    selection = Selection(app, Project(app), ())
    copy_files(selection.files, app, folder / "out/source")
    installed = ["six.py", "fast.abi3.so", "google/protobuf/__init__.py", "win/inner.py"]
    write_files(folder / "out/lib", dict.fromkeys(installed, "") | {"a.pth": "win"})
    return check_imports(Project(app), ["work"], selection, folder / "out", this_machine())


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import os\nimport absent.inner", "shop/__init__.py:2 imports absent.inner, which no"),
        ("from . import plots", "shop/plots.py:1 imports absent"),
        ("if old:\n    raise OSError\nimport absent", ":3 imports absent"),
        ("import yaml", "Add PyYAML"),
        ("import google.cloud.storage", "imports google.cloud.storage"),
        ("def work(inputs):\n    from absent import x", ":2 imports absent"),
        ("class work:\n    def invoke(self):\n        import absent", ":3 imports absent"),
        ("from shop import local", "imports shop.local, which git ignores"),
        ("from .local import KEY", "imports shop.local, which git ignores"),
    ],
)
def test_an_import_that_will_fail_is_refused(tmp_path, code, said):
    with pytest.raises(BundleError) as refusal:
        notes_on(tmp_path, code)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "code",
    [
        "import six.moves, fast, google.protobuf.text, inner, os.path, copied",
        "try:\n    import absent\nexcept ImportError:\n    import other",
        "with suppress(ImportError):\n    from . import plots",
        "if TYPE_CHECKING:\n    import absent",
        "if sys.platform == 'win32':\n    import absent",
        "def work(inputs):\n    if not inputs:\n        return\n    import absent",
        "def plot():\n    import matplotlib.pyplot",
    ],
)
def test_an_optional_or_guarded_import_raises_no_alarm(tmp_path, code):
    assert notes_on(tmp_path, code) == []


def test_an_import_in_a_function_that_may_never_run_is_only_named(tmp_path):
    (note,) = notes_on(tmp_path, "def plot():\n    import shop.plots")
    assert note.startswith(f"shop{os.sep}plots.py:1 imports absent")
