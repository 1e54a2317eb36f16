"""A bundle behaves as the project's own environment does, wherever it ends up."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from telo_abi.carriers.artifacts import ARTIFACT
from telo_abi.interpreter.bundles.settings import PYTHON
from tests.interpreter.building import call, ok
from tests.running import run
from tests.tools.projects.support import (
    HATCH,
    SETUPTOOLS,
    bare,
    installed,
    library,
    project,
    published,
    result_of,
    through_the_bridge,
    uv,
)
from tests.tools.shipping.support import contents, write_files

METADATA = """
    import base64, hashlib
    from importlib import metadata, resources
    files = [file for each in metadata.distributions() for file in each.files if file.hash]
    digests = [hashlib.sha256(file.read_binary()).digest() for file in files]
    return [
        metadata.version("shop"),
        metadata.entry_points(group="shop.plugins")["one"].load().__name__,
        (resources.files("shop") / "words.txt").read_text(),
        sorted({file.dist.name for file in files}),
        [base64.urlsafe_b64decode(file.hash.value + "=") for file in files] == digests,
    ]
"""
PLUGINS = '[project.entry-points."shop.plugins"]\none = "shop:work"\n'
LAYOUTS = {
    "no backend": ("src/shop", ""),
    "setuptools": ("shop", SETUPTOOLS),
    "hatch": ("code/shop", HATCH + '[tool.hatch.build.targets.wheel]\npackages = ["code/shop"]'),
}
PROGRAMS = """
    import os, shutil, subprocess, sys, sysconfig
    from ruff.__main__ import find_ruff_bin
    scripts = sysconfig.get_path("scripts")
    commands = [
        [find_ruff_bin(), "--version"],
        ["ruff", "--version"],
        [sys.executable, "-m", "ruff", "--version"],
        ["tabulate", "--help"],
        [os.path.join(scripts, "tabulate"), "--help"],
        [os.path.join(os.path.dirname(sys.executable), "shop-tool")],
        [sys.executable, "-I", "-c", "import shop, tabulate; print('both')"],
        ["python3", "-c", "import shop, tabulate; print('both')"],
    ]
    return [subprocess.check_output(each, text=True).split()[0].lower() for each in commands]
"""
CLASSIFIER = """
    import multiprocessing, os
    from joblib import Parallel, delayed
    from sklearn.datasets import load_iris
    from sklearn.model_selection import cross_val_score
    import models
    scores = cross_val_score(models.Tree(random_state=0), *load_iris(return_X_y=True), n_jobs=2)
    workers = Parallel(n_jobs=2)(delayed(os.getpid)() for _ in range(4))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        spawned = pool.apply(models.whose)
    return [bool(scores.mean() > 0.9), os.getpid() not in workers, spawned]
"""
MODELS = """
from sklearn.tree import DecisionTreeClassifier

class Tree(DecisionTreeClassifier):
    pass

def whose():
    return "ours"
"""
OWN = """
    import importlib, importlib.metadata, importlib.resources, importlib.util, pkgutil
    from concurrent.futures import ThreadPoolExecutor
    from importlib import import_module
    (entry,) = importlib.metadata.entry_points(group="shop.plugins")
    return [
        import_module("shop.rules").NAME,
        importlib.import_module(".rules", "shop").NAME,
        importlib.import_module(".rules", __package__).NAME,
        __import__("shop.rules").rules.NAME,
        pkgutil.resolve_name("shop.rules:NAME"),
        entry.load(),
        (importlib.resources.files("shop") / "name.txt").read_text(),
        pkgutil.get_data("shop", "name.txt").decode(),
        open(importlib.util.find_spec("shop.rules").origin).read().split("'")[1],
        importlib.metadata.version("shop"),
        ThreadPoolExecutor().submit(import_module, "shop.rules").result().NAME,
        ThreadPoolExecutor().submit(importlib.metadata.version, "shop").result(),
    ]
"""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_metadata_records_and_resources(cli, c_kernel, tmp_path, monkeypatch, layout):
    monkeypatch.delenv("UV_NO_BUILD_ISOLATION")
    package, backend = LAYOUTS[layout]
    files = project(METADATA, ["tabulate"], PLUGINS + backend, package=package)
    for place in ("one", "a second place"):
        write_files(tmp_path / place, files | {f"app/{package}/words.txt": "words"})
        cli("bundle", tmp_path / place / "app", "-o", tmp_path / place / "out")
        shutil.rmtree(tmp_path / place / "app")
    assert contents(tmp_path / "one/out") == contents(tmp_path / place / "out")
    names = ["cffi", "shop", "tabulate", "telo-abi"]
    assert result_of(c_kernel, tmp_path / "one/out") == ["1.2.3", "work", "words", names, True]


def test_a_bundle_inside_the_project_does_not_confuse_its_backend(cli, tmp_path):
    write_files(tmp_path, project("return 1", more=SETUPTOOLS))
    bundle = tmp_path / "app/native/shop"
    cli("bundle", tmp_path / "app", "-o", bundle)
    first = contents(bundle)
    assert "source/shop-1.2.3.dist-info/WHEEL" in first
    cli("bundle", tmp_path / "app", "-o", bundle)
    assert contents(bundle) == first
    assert sorted(os.listdir(tmp_path / "app")) == ["native", "pyproject.toml", "shop"]


def test_what_a_backend_works_out_or_compiles_is_there(cli, c_kernel, tmp_path):
    body = "import importlib.metadata as m, six\nfrom shop import fast\nreturn m.version('shop')"
    files = project(body, more=SETUPTOOLS)
    stated = files["app/pyproject.toml"].replace('version = "1.2.3"', "")
    files["app/pyproject.toml"] = stated.replace(
        "dependencies = []", 'dynamic = ["version", "dependencies"]'
    )
    files["app/fast.c"] = (
        '#include <Python.h>\nstatic PyModuleDef it = {PyModuleDef_HEAD_INIT, .m_name = "fast"};\n'
        "PyMODINIT_FUNC PyInit_fast(void) { return PyModuleDef_Init(&it); }\n"
    )
    files["app/setup.py"] = (
        "from setuptools import Extension, setup\nsetup(version='4.5', install_requires=['six'],"
        " packages=['shop'], ext_modules=[Extension('shop.fast', ['fast.c'])])"
    )
    cli("bundle", write_files(tmp_path, files) / "app", "-o", tmp_path / "out")
    assert result_of(c_kernel, tmp_path / "out") == "4.5"


@pytest.mark.parametrize("writable", [True, False])
def test_programs_run_after_publishing(cli, c_kernel, writable):
    more = '[project.scripts]\nshop-tool = "shop.tool:main"\n' + SETUPTOOLS
    files = project(PROGRAMS, ["ruff", "tabulate"], more)
    files["app/shop/tool.py"] = "def main():\n    print('tool')"
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        folder = write_files(Path(name), files)
        cli("bundle", folder / "app", "-o", folder / "out")
        bundle = published(folder / "out", folder / "it's movéd")
        options = {} if writable else as_a_stranger(folder, bundle)
        kernel = shutil.copy(c_kernel, folder)
        before = contents(bundle)
        said = result_of(kernel, bundle, **options)
        assert said == ["ruff"] * 3 + ["usage:"] * 2 + ["tool", "both", "both"]
        assert (contents(bundle) != before) is writable


def as_a_stranger(folder, bundle):
    """Options that run a kernel with no right to change the bundle, not even its modes."""
    if os.geteuid() != 0:
        pytest.skip("only root can run the kernel as another user")
    folder.chmod(0o777)
    # Root's own Python may be where nobody else can read it.
    python = shutil.which(f"python{PYTHON}", path="/usr/bin")
    if python is None:
        pytest.skip("the system has no Python of this version")
    return {"user": 65534, "env": {"TMPDIR": str(folder), "TELO_PYTHON": python}}


def test_two_bundles_whose_packages_share_a_name(cli, steps, tmp_path):
    script = []
    for name in ("1.0", "2.0"):
        files = project(OWN, more=PLUGINS.replace("shop:work", "shop.rules:NAME"), version=name)
        files |= {"app/shop/rules.py": f"NAME = '{name}'", "app/shop/name.txt": name}
        cli("bundle", write_files(tmp_path / name, files) / "app", "-o", tmp_path / name / "out")
        script += ["open", tmp_path / name / "out" / ARTIFACT, *call("work", {})]
    answers = steps(*script, *script[:7], env=bare(tmp_path))
    assert answers == [ok([name] * 12) for name in ("1.0", "2.0", "1.0")]


def test_a_workspace_that_uses_worker_processes(cli, c_kernel, tmp_path):
    files = project(CLASSIFIER, ["models"], SETUPTOOLS) | library("unused", "libs/unused")
    files |= library("models", "libs/models", 'dependencies = ["scikit-learn"]')
    files["libs/models/models/__init__.py"] = MODELS
    files["pyproject.toml"] = (
        '[tool.uv.workspace]\nmembers = ["app", "libs/*"]\n'
        "[tool.uv.sources]\nmodels = { workspace = true }\n"
    )
    uv("lock", cwd=write_files(tmp_path / "work", files))
    cli("bundle", tmp_path / "work/app", "-o", tmp_path / "out")
    shutil.rmtree(tmp_path / "work")
    bundle = published(tmp_path / "out", tmp_path / "moved here")
    assert "models" in installed(bundle) and "unused" not in installed(bundle)
    assert result_of(c_kernel, bundle) == [True, True, "ours"]
    assert through_the_bridge(bundle) == [True, True, "ours"]


def test_what_a_backend_generates_ships_and_what_it_only_copies_does_not(cli, tmp_path):
    files = project("from shop import _always, _once", more=SETUPTOOLS)
    files["app/setup.py"] = (
        "import pathlib, setuptools\n"
        "pathlib.Path('shop/_always.py').write_text('A = 1')\n"
        "once = pathlib.Path('shop/_once.py')\n"
        "once.exists() or once.write_text('B = 2')\n"
        "setuptools.setup(packages=['shop'], py_modules=['local'], package_data={'': ['*.csv']})"
    )
    files |= {"app/shop/customers.csv": "name", "app/local.py": "KEY = 'k'"}
    write_files(tmp_path, files | {"app/.gitignore": "_*.py\n!__init__.py\n*.csv\nlocal.py"})
    for _ in ("generated now", "left by the last build"):
        report = cli("bundle", tmp_path / "app", "-o", tmp_path / "out").stderr
        names = {each.name for each in (tmp_path / "out/source").rglob("*")}
        assert {"_always.py", "_once.py"} <= names and not names & {"customers.csv", "local.py"}
        assert 'include = ["/local.py", "/shop/customers.csv"]' in report


@pytest.mark.parametrize("search_path", ["{}/libs", "", "$ORIGIN/libs", "loaded first"])
def test_a_carried_library_must_be_found_after_a_move(cli, c_kernel, tmp_path, search_path):
    body = "import ctypes\nreturn str(ctypes.CDLL(__path__[0] + '/fast.so').answer())"
    if search_path == "loaded first":
        body = body.replace("\n", "\nctypes.CDLL(__path__[0] + '/libs/libseven.so')\n")
    files = {"app/shop/libs/seven.c": "int seven(void) { return 7; }"}
    files["app/shop/fast.c"] = "int seven(void); int answer(void) { return seven(); }"
    shop = write_files(tmp_path, project(body) | files) / "app/shop"
    shared = ["cc", "-shared", "-fPIC", "-o"]
    run(*shared, "libseven.so", "seven.c", "-Wl,-soname,libseven.so", cwd=shop / "libs")
    rpath = [f"-Wl,-rpath,{search_path.format(shop)}"] if "/" in search_path else []
    run(*shared, "fast.so", "fast.c", "-Llibs", "-lseven", *rpath, cwd=shop)
    arguments = ["bundle", tmp_path / "app", "-o", tmp_path / "out"]
    if search_path in ("{}/libs", ""):
        assert "needs libseven.so, and will not find" in cli(*arguments, status=1).stderr
    else:
        cli(*arguments)
        shutil.rmtree(tmp_path / "app")
        assert result_of(c_kernel, tmp_path / "out") == "7"


def test_a_library_that_only_this_machine_has_is_refused(cli, tmp_path):
    write_files(tmp_path, project("return 1") | {"a.c": "int a(void) { return 1; }"})
    run("cc", "-shared", "-fPIC", "a.c", "-o", "libonlyhere.so", cwd=tmp_path)
    linking = ["-L.", "-Wl,--no-as-needed", "-lonlyhere"]
    run("cc", "-shared", "-fPIC", "a.c", *linking, "-o", "app/shop/fast.so", cwd=tmp_path)
    arguments = ["bundle", tmp_path / "app", "-o", tmp_path / "out"]
    assert "shop/fast.so needs libonlyhere.so" in cli(*arguments, status=1).stderr

    allowed = '[tool.telo]\nsystem-libraries = ["libonlyhere.so"]'
    write_files(tmp_path, project("return 1", more=allowed))
    report = cli(*arguments).stderr
    assert "the system's libonlyhere.so" in report
    versions = run("readelf", "-V", *(tmp_path / "out").rglob("*.so")).stdout
    floor = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", versions)))
    assert f"glibc 2.{floor} or later" in report
