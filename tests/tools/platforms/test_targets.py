"""Bundles for other machines, from the wheel that `make aarch64-wheel` builds."""

import json
import os
import shutil
import sys
import tarfile
import zipfile

import pytest
import yaml

from telo_abi.carriers.artifacts import PACKAGE
from telo_abi.protocol.version import VERSION
from tests.compiling import KERNEL_SIDE, ROOT, compile_c
from tests.running import run
from tests.tools.platforms.emulating import QEMU
from tests.tools.projects.support import installed, project, published
from tests.tools.shipping.support import contents, write_files, write_wheel

WHEELS = ROOT / "build/aarch64/wheels"
ARM = ["--platform", "linux/arm64", "--python", "3.13"]
WHERE = """
    import platform, sys, markupsafe._speedups as compiled
    return [platform.machine(), sys.version[:4], compiled.__file__.rpartition("/")[2]]
"""


@pytest.fixture(autouse=True)
def python_to_compile_with(monkeypatch, tools):
    monkeypatch.setenv("PATH", f"{tools}/3.13/bin:{os.environ['PATH']}")


@pytest.fixture(scope="module")
def arm_kernel(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", "aarch64-linux-gnu-gcc")
        program = tmp_path_factory.mktemp("kernel") / "kernel"
        return compile_c(program, "examples/kernels/c/main.c", *KERNEL_SIDE)


def mac_wheels(folder):
    """Our Python files under macOS's tags. Nothing here can run a loader, so these are empty."""
    folder.mkdir()
    info = f"telo_abi-{VERSION}.dist-info"
    for tag in ("cp313-cp313-macosx_11_0_arm64", "cp313-cp313-macosx_11_0_x86_64"):
        files = {
            str(it.relative_to(PACKAGE.parent)): it.read_bytes() for it in PACKAGE.rglob("*.py")
        }
        files["telo_abi/_native/loader-telo-6"] = tag
        files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: telo-abi\nVersion: {VERSION}\n"
        files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
        files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in files)
        with zipfile.ZipFile(folder / f"telo_abi-{VERSION}-{tag}.whl", "w") as wheel:
            for name, content in files.items():
                wheel.writestr(name, content)
    return folder


def index_of(folder, wheel):
    """An index that has this as telo-abi."""
    (folder / "telo-abi").mkdir(parents=True)
    shutil.copy(wheel, folder / "telo-abi")
    (folder / "telo-abi/index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    return folder.as_uri()


@pytest.mark.parametrize("carried", [False, True])
def test_a_bundle_for_arm64_runs_under_qemu(cli, arm_kernel, tools, tmp_path, carried):
    write_files(tmp_path, project(WHERE, ["markupsafe", "six; platform_machine == 'x86_64'"]))
    options = [*ARM, "-f", WHEELS, *(["--with-python", tools / "aarch64"] if carried else [])]
    report = cli("bundle", tmp_path / "app", "-o", tmp_path / "out", *options).stderr
    assert "It needs linux/arm64; glibc 2." in report
    assert installed(tmp_path / "out") == {"markupsafe"}
    assert list(tmp_path.glob("out/lib/markupsafe/__pycache__/*.cpython-313.pyc"))
    bundle = published(tmp_path / "out", tmp_path / "moved")
    env = {"TMPDIR": str(tmp_path)} | ({} if carried else {"PATH": f"{tools}/aarch64/bin"})
    done = run(*QEMU, arm_kernel, bundle / "controller.so", "work", "{}", env=env)
    extension = "_speedups.cpython-313-aarch64-linux-gnu.so"
    assert json.loads(done.stdout) == ["aarch64", "3.13", extension]


def test_each_platform_gets_a_folder_and_a_candidate(cli, tmp_path):
    write_files(tmp_path, project(WHERE, ["markupsafe"]) | {"app/telo.yaml": ""})
    options = [*ARM, "--platform", "macos/aarch64", "--platform", "darwin/amd64"]
    options += ["-f", WHEELS, "-f", mac_wheels(tmp_path / "mac"), "-o", tmp_path / "app/native"]
    done = cli("bundle", tmp_path / "app", *options)
    selectors = {
        "linux-arm64": "os=linux&arch=arm64&libc=gnu",
        "darwin-arm64": "os=darwin&arch=arm64",
        "darwin-amd64": "os=darwin&arch=amd64",
    }
    # The last, since a warning first shows how the empty manifest differs from the code.
    lines = done.stderr[done.stderr.rindex("controllers:") :].replace("In the", "# In the")
    assert yaml.safe_load(lines) == {
        "controllers": [
            f"pkg:telo/local/js?path=./native/{name}/controller.mjs&{axes}"
            f"&siblings=native/{name}/**#work"
            for name, axes in selectors.items()
        ],
        "files": [f"native/{name}/**" for name in selectors],
    }
    assert "It needs darwin/arm64; macOS 11.0 or later" in done.stderr
    library = tmp_path / "app/native/darwin-amd64/controller.dylib"
    assert done.stdout.splitlines()[-1] == str(library)
    assert library.read_text().endswith("x86_64")
    first = [contents(tmp_path / "app/native" / name) for name in selectors]
    cli("bundle", tmp_path / "app", *options)
    assert [contents(tmp_path / "app/native" / name) for name in selectors] == first


@pytest.mark.parametrize("locked", [False, True])
def test_a_dependency_with_no_wheel_is_named(cli, tmp_path, locked):
    stated = "Metadata-Version: 2.2\nName: sourceonly\nVersion: 1.0\n"
    write_files(tmp_path, {"sourceonly-1.0/PKG-INFO": stated, "sourceonly-1.0/setup.py": "1 / 0"})
    with tarfile.open(tmp_path / "sourceonly-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "sourceonly-1.0", "sourceonly-1.0")
    more = f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path}"]'
    write_files(tmp_path, project("return 1", ["sourceonly"], more))
    if locked:
        run(sys.executable, "-m", "uv", "lock", cwd=tmp_path / "app")
    said = cli("bundle", tmp_path / "app", "-o", tmp_path / "out", *ARM, "-f", WHEELS, status=1)
    assert "linux/arm64" in said.stderr and "sourceonly" in said.stderr
    assert "ZeroDivisionError" not in said.stderr


def test_our_wheel_comes_from_an_index_only_if_it_is_ours(cli, tmp_path, monkeypatch):
    write_files(tmp_path, project("return 1"))
    arguments = ["bundle", tmp_path / "app", "-o", tmp_path / "out", *ARM]
    (ours,) = WHEELS.glob("*.whl")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index_of(tmp_path / "ours", ours))
    cli(*arguments)

    strangers = write_wheel(tmp_path, "telo_abi", VERSION)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index_of(tmp_path / "strangers", strangers))
    assert "not built from the same source" in cli(*arguments, status=1).stderr
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert "--find-links" in cli(*arguments, status=1).stderr
