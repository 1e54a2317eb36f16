"""Writing projects as people lay them out, and running their bundles as a kernel would."""

import json
import shutil
import textwrap

from uv import find_uv_bin

from telo_abi.carriers.artifacts import ARTIFACT
from tests.bridge.support import APPLICATION, NODE, give_sdk
from tests.running import run

SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
WHOSE = "import humanize\nreturn getattr(humanize, 'WHOSE', 'the public package')"


def controller(body):
    start = "import telo_abi as telo\n\n@telo.controller\ndef work(inputs):\n"
    return start + textwrap.indent(textwrap.dedent(body), "    ")


def project(body, dependencies=(), more="", version="1.2.3", package="shop"):
    """In the folder `app`."""
    return {
        "app/pyproject.toml": f'[project]\nname = "shop"\nversion = "{version}"\n'
        f'requires-python = ">=3.11"\ndependencies = {json.dumps(list(dependencies))}\n'
        f'[project.entry-points."telo.controllers"]\nwork = "shop:work"\n{more}\n',
        f"app/{package}/__init__.py": controller(body),
    }


def library(name, at, more=""):
    stated = f'[project]\nname = "{name}"\nversion = "0.1"\n{more}\n'
    return {
        f"{at}/pyproject.toml": stated + SETUPTOOLS,
        f"{at}/{name}/__init__.py": "WHOSE = 'ours'\n",
    }


def uv(*words, cwd):
    return run(find_uv_bin(), *words, cwd=cwd)


def published(bundle, place):
    """A copy as a registry hands it back, with no links and no exec bits."""
    assert not any(path.is_symlink() for path in bundle.rglob("*"))
    return shutil.copytree(bundle, place, copy_function=shutil.copyfile)


def bare(tmp_path):
    """An environment that has nothing of the author's."""
    return {"XDG_CACHE_HOME": str(tmp_path / "cache")}


def result_of(c_kernel, bundle, **options):
    options.setdefault("env", bare(bundle.parent))
    done = run(c_kernel, bundle / ARTIFACT, "work", "{}", **options)
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def through_the_bridge(bundle):
    env = {**bare(bundle.parent), "BUNDLE": str(give_sdk(bundle))}
    done = run(NODE, APPLICATION, "load", "work", env=env)
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout.splitlines()[0])


def installed(bundle):
    names = {each.name.partition("-")[0] for each in bundle.glob("lib/*.dist-info")}
    return names - {"telo_abi", "cffi"}
