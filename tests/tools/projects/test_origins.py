"""Each dependency comes from where the project says, and nothing else comes with it."""

import hashlib
import os
import shutil
import sys
from importlib import metadata

import pytest

from telo_abi.tools.bundle.exporters import EXPORTERS
from tests.running import run
from tests.tools.projects.support import WHOSE, installed, library, project, result_of, uv
from tests.tools.shipping.support import contents, write_files, write_wheel

MINE = library("humanize", "mine")
BY_PATH = '[tool.uv.sources]\nhumanize = { path = "../mine" }\n'
GROUPS = """
[dependency-groups]
dev = ["iniconfig"]
lint = ["pluggy"]
[tool.uv]
default-groups = ["dev", "lint"]
"""


@pytest.fixture
def bundle(cli, tmp_path):
    def make(*options, status=0):
        done = cli("bundle", tmp_path / "app", "-o", tmp_path / "out", *options, status=status)
        return done.stderr if status else tmp_path / "out"

    return make


def index_with(folder, name, version):
    (folder / name).mkdir(parents=True)
    wheel = write_wheel(folder / name, name, version)
    (folder / name / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    return folder.as_uri()


@pytest.mark.parametrize("pinned", ["nothing", "uv.lock", "requirements.txt"])
def test_a_folder_is_never_replaced_by_a_public_package(bundle, c_kernel, tmp_path, pinned):
    write_files(tmp_path, project(WHOSE, ["humanize"], BY_PATH) | MINE)
    if pinned == "uv.lock":
        uv("lock", cwd=tmp_path / "app")
    elif pinned == "requirements.txt":
        write_files(tmp_path, {"app/requirements.txt": "humanize\n"})
    before = contents(tmp_path / "mine")
    made = bundle()
    assert contents(tmp_path / "mine") == before
    shutil.rmtree(tmp_path / "mine")
    assert result_of(c_kernel, made) == "ours"


def test_an_editable_dependency_ships_as_it_now_is(bundle, tmp_path):
    files = {"app/requirements.txt": "-e ../mine\n", "mine/.gitignore": "*.pem\n"}
    files |= dict.fromkeys([f"mine/humanize/{it}" for it in ("old.py", "words.txt", "a.pem")], "")
    write_files(tmp_path, project(WHOSE) | MINE | files)
    bundle()
    (tmp_path / "mine/humanize/old.py").rename(tmp_path / "mine/humanize/new.py")
    shipped = set(os.listdir(bundle() / "lib/humanize"))
    assert shipped == {"__init__.py", "__pycache__", "new.py", "words.txt"}
    assert not list(tmp_path.glob("out/lib/*.pth"))


def test_a_git_source(bundle, c_kernel, tmp_path):
    source = f'[tool.uv.sources]\nhumanize = {{ git = "{(tmp_path / "mine").as_uri()}" }}'
    write_files(tmp_path, project(WHOSE, ["humanize"], source) | MINE)
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run(
            "git",
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.org",
            *words,
            cwd=tmp_path / "mine",
        )
    assert result_of(c_kernel, bundle()) == "ours"


@pytest.mark.parametrize("told", ["explicit", "explicit and locked", "pip.conf", "uv over pip"])
def test_a_private_index(bundle, tmp_path, monkeypatch, told):
    url = index_with(tmp_path / "index", "humanize", "0.0.7")
    stated = f'[[tool.uv.index]]\nname = "own"\nurl = "{url}"\n'
    more = stated + 'explicit = true\n[tool.uv.sources]\nhumanize = { index = "own" }'
    if "pip" in told:
        more = stated + "default = true" if told == "uv over pip" else ""
        pips = index_with(tmp_path / "other", "humanize", "0.0.8") if more else url
        write_files(tmp_path, {"pip.conf": f"[global]\nindex-url = {pips}\n"})
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    write_files(tmp_path, project(WHOSE, ["humanize"], more))
    if "locked" in told:
        uv("lock", cwd=tmp_path / "app")
    assert (bundle() / "lib/humanize-0.0.7.dist-info").is_dir()


@pytest.mark.parametrize("lock", ["uv.lock", "pylock.toml"])
def test_a_lock_ships_no_development_group_and_must_be_fresh(bundle, tmp_path, monkeypatch, lock):
    write_files(tmp_path, project("return 1", ["six"], GROUPS))
    uv("export", "-o", "pylock.toml", cwd=tmp_path / "app")
    (tmp_path / "app" / ({"uv.lock", "pylock.toml"} - {lock}).pop()).unlink()
    assert installed(bundle()) == {"six"}

    write_files(tmp_path, project("return 1", ["six", "idna"], GROUPS))
    before = contents(tmp_path / "app")
    monkeypatch.setenv("UV_FROZEN", "1")
    said = bundle(status=1)
    assert f"{lock} is stale" in said and "`uv " in said
    assert contents(tmp_path / "app") == before


def test_a_lock_that_names_the_public_package_is_refused(bundle, tmp_path):
    write_files(tmp_path, project(WHOSE, ["humanize"]) | MINE)
    uv("pip", "compile", "pyproject.toml", "-o", "pylock.toml", cwd=tmp_path / "app")
    write_files(tmp_path, project(WHOSE, ["humanize"], BY_PATH))
    assert "another origin" in bundle(status=1)


@pytest.mark.parametrize("lock", EXPORTERS)
def test_another_tools_lock_is_honoured_and_must_be_fresh(bundle, tmp_path, monkeypatch, lock):
    tool, (first, *plugins) = EXPORTERS[lock][:2]
    files = project("import six", ["six==1.15.0"], '[dependency-groups]\ndev = ["iniconfig"]')
    files["app/Pipfile"] = '[packages]\nsix = "==1.15.0"\n[dev-packages]\niniconfig = "*"\n'
    write_files(tmp_path, files | {"app/requirements.txt": "six==1.16.0"})
    for name in ("POETRY_VIRTUALENVS_CREATE", "PDM_USE_VENV", "PDM_CHECK_UPDATE"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("PDM_PYTHON", sys.executable)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    words = ["tool", "run", f"--from={first}", *(f"--with={each}" for each in plugins), tool]
    uv(*words, "lock", cwd=tmp_path / "app")
    before = contents(tmp_path / "app")
    assert installed(made := bundle()) == {"six"}
    assert (made / "lib/six-1.15.0.dist-info").is_dir()
    assert contents(tmp_path / "app") == before

    write_files(tmp_path, {name: text.replace("1.15", "1.17") for name, text in files.items()})
    assert f"run `{tool} lock`" in bundle(status=1)


@pytest.mark.parametrize("lock", ["uv.lock", "pylock.toml"])
def test_a_lock_for_another_platform_is_refused(bundle, tmp_path, lock):
    limit = "[tool.uv]\nenvironments = [\"sys_platform == '{}'\"]"
    for platform in ("win32", sys.platform):
        write_files(tmp_path, project("return 1", ["six"], limit.format(platform)))
        uv("export", "-o", "pylock.toml", cwd=tmp_path / "app")
        (tmp_path / "app" / ({"uv.lock", "pylock.toml"} - {lock}).pop()).unlink()
        if platform == "win32":
            assert "only for `" in (said := bundle(status=1)) and "win32" in said
    assert installed(bundle()) == {"six"}


def test_the_hashes_in_a_requirements_file_are_checked(bundle, tmp_path):
    wheel = write_wheel(tmp_path, "inner", "1.0")
    write_files(tmp_path, project("return 1", ["inner"]) | MINE)
    lines = "-e ../mine\ninner==1.0 \\\n    --hash=sha256:{}\n"
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    write_files(tmp_path, {"app/requirements.txt": lines.format(digest)})
    assert installed(bundle("-f", tmp_path)) == {"inner", "humanize"}
    (tmp_path / "app/requirements.txt").write_text(lines.format("0" * 64), encoding="utf-16")
    assert "Hash mismatch" in bundle("-f", tmp_path, status=1)


@pytest.mark.parametrize("locked", [False, True])
def test_telo_abi_brings_its_extras_and_not_its_command_line(bundle, tmp_path, locked):
    # With our requirements, since locking this checkout would run its whole setup.py.
    wheel = write_wheel(tmp_path, "telo_abi", "0.3.0", metadata.requires("telo-abi"))
    source = f'[tool.uv.sources]\ntelo-abi = {{ path = "{wheel}" }}' if locked else ""
    write_files(tmp_path, project("return 1", ["telo-abi[asgi]"], source))
    if locked:
        uv("lock", cwd=tmp_path / "app")
    assert "uvicorn" in installed(made := bundle())
    assert not installed(made) & {"uv", "jsonschema", "tomlkit"}
    assert not (made / "lib/telo_abi/tools/cli").exists()


def test_a_scripts_own_sources_and_lock(cli, c_kernel, tmp_path):
    block = ["/// script", 'dependencies = ["humanize"]', *BY_PATH.splitlines(), "///"]
    script = "".join(f"# {line}\n" for line in block) + project(WHOSE)["app/shop/__init__.py"]
    write_files(tmp_path, {"app/one.py": script} | MINE)
    arguments = ["bundle", tmp_path / "app/one.py", "-o", tmp_path / "out"]
    for _ in ("unlocked", "locked"):
        cli(*arguments)
        assert result_of(c_kernel, tmp_path / "out") == "ours"
        uv("lock", "--script", "one.py", cwd=tmp_path / "app")
    write_files(tmp_path, {"app/one.py": script.replace('["humanize"]', '["humanize", "six"]')})
    assert "run `uv lock --script one.py`" in cli(*arguments, status=1).stderr
