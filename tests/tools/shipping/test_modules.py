"""Which module a name means, when sources and their dependencies share names."""

import json
import sys

import pytest

from tests.running import run

PROJECT = '[project]\nname = "p"\n[project.entry-points."telo.controllers"]\nwork = "{}:work"\n'
LOADING = """
import json, os, sys
from telo_abi.runtime.loading.sources import load_source
sys.path.append(os.path.abspath(sys.argv[1]))
works = [load_source(each).select("", "Test.Work") for each in sys.argv[2:]]
print(json.dumps([work() for work in works]))
"""


def results(folder, files, *sources):
    """What each source's `work` returns in one process, which has `site` on its path."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return json.loads(run(sys.executable, "-Pc", LOADING, "site", *sources, cwd=folder).stdout)


@pytest.mark.parametrize("also_clashing", [False, True])
def test_a_namespace_package_is_shared_with_a_dependency(tmp_path, also_clashing):
    files = {"site/acme/core/__init__.py": "", "site/acme/core/seen.py": "BY = []"}
    shop = (
        "import acme.core.seen, acme.price, {other}\nfrom acme import core\n"
        "core.seen.BY.append(acme.price.OF)\n"
        "def work(): return [acme.price.OF, {other}.OF, acme.core.seen.BY]"
    )
    for name in "ab":
        other = "this" if also_clashing else f"only_{name}"
        files[f"{name}/pyproject.toml"] = PROJECT.format("acme.shop")
        files[f"{name}/acme/shop.py"] = shop.format(other=other)
        files[f"{name}/acme/price.py"] = files[f"{name}/{other}.py"] = f"OF = {name!r}"
    assert results(tmp_path, files, "a") == [["a", "a", ["a"]]]
    assert results(tmp_path, files, "a", "b") == [["a", "a", ["a", "b"]], ["b", "b", ["a", "b"]]]


def test_folders_with_no_init_stay_apart(tmp_path):
    work = (
        "import importlib.resources, pkgutil, plugins, utils.text\n"
        "def work():\n"
        "    files = sorted(it.name for it in importlib.resources.files('plugins').iterdir())\n"
        "    modules = [it.name for it in pkgutil.iter_modules(plugins.__path__)]\n"
        "    return [files, modules, utils.text.OF]"
    )
    files = {"site/utils/text.py": "OF = 'a dependency'"}
    for name in "ab":
        files |= {f"{name}/pyproject.toml": PROJECT.format("app"), f"{name}/app.py": work}
        files |= {f"{name}/plugins/{name}.py": "", f"{name}/utils/text.py": f"OF = {name!r}"}
    assert results(tmp_path, files, "a", "b") == [[[f"{it}.py"], [it], it] for it in "ab"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_one_sources_module_and_anothers_folder_stay_apart(tmp_path, order):
    files = {f"{name}/pyproject.toml": PROJECT.format(f"app_{name}") for name in "ab"}
    files |= {"a/utils.py": "OF = 'a'", "a/app_a.py": "def work(): import utils; return utils.OF"}
    files["b/utils/text.py"] = "OF = 'b'"
    files["b/app_b.py"] = "def work(): from utils import text; return text.OF"
    assert results(tmp_path, files, *order) == list(order)


def test_a_script_beside_src_hides_no_dependency(tmp_path):
    files = {
        "site/envfile.py": "IS = 'installed'",
        "a/pyproject.toml": PROJECT.format("shop"),
        "a/src/shop.py": "import envfile, extra\ndef work(): return [envfile.IS, extra.IS]",
        "a/envfile.py": "IS = 'a script'",
        "a/extra.py": "IS = 'beside'",
    }
    assert results(tmp_path, files, "a") == [["installed", "beside"]]


def test_a_proxy_that_may_not_be_touched_is_no_controller(tmp_path):
    source = (
        "import telo_abi as telo\n"
        "class Proxy:\n"
        "    def __call__(self): ...\n"
        "    def __getattribute__(self, name): raise RuntimeError('outside of a request')\n"
        "request = Proxy()\n"
        "@telo.controller\n"
        "def work(): return 1"
    )
    assert results(tmp_path, {"m.py": source}, "m.py") == [1]
