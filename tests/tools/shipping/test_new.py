"""`telo-py new`."""

import re
import sys
import tomllib

import pytest
from ruamel.yaml import YAML

from tests.running import run
from tests.tools.shipping.support import contents, telo_py, write_files


def test_a_new_project_passes_its_test_bundles_and_runs(cli, tmp_path):
    project = tmp_path / "my greeter"
    bundle = project / re.search(r"bundle \. -o (.*)", cli("new", project).stdout)[1]
    assert " passed" in run(sys.executable, "-m", "pytest", cwd=project).stdout

    cli("manifest", project, "--check")
    report = cli("bundle", project, "-o", bundle).stderr
    printed = YAML().load("\n".join(re.findall(r"(?m)^(?:\w+:|  - .*)$", report)))
    library, definition = YAML().load_all((project / "telo.yaml").read_text())
    assert printed == {"controllers": definition["controllers"], "files": library["files"]}
    assert library["metadata"]["name"] != definition["metadata"]["name"]
    done = telo_py("run", bundle, "--input", '{"name": "Ada"}')
    assert done.stdout == '{"message": "Hello, Ada!"}\n'


@pytest.mark.parametrize(
    ("folder", "package"),
    [
        ("Café-Bot", "cafe_bot"),
        ('a"\n$purl: {b}', "a_purl_b"),
        ("3d", "controller_3d"),
        ("東京", "controller"),
        ("json", "json_controller"),
    ],
)
def test_any_folder_gives_valid_names(cli, tmp_path, folder, package):
    cli("new", tmp_path / folder)
    table = tomllib.loads((tmp_path / folder / "pyproject.toml").read_text())
    assert table["project"]["entry-points"]["telo.controllers"] == {"Greeter": f"{package}:Greeter"}
    assert (tmp_path / folder / "src" / package / "__init__.py").is_file()


def test_nothing_is_overwritten(cli, tmp_path):
    before = contents(write_files(tmp_path, {"telo.yaml": "mine", ".gitignore": "mine"}))
    assert "telo.yaml exists already" in cli("new", tmp_path, status=1).stderr
    assert contents(tmp_path) == before
    (tmp_path / "telo.yaml").unlink()
    cli("new", tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "mine"
