"""The pytest plugin: its fixtures, their options, and their part in reports and debugging."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from telo_abi.runtime.errors import FAILURE_OBSERVERS
from telo_abi.runtime.logs.routing import level_name
from telo_abi.testing.applications import NO_TELO, Application, find_telo
from telo_abi.testing.bindings import CARRIERS
from telo_abi.testing.debugging import prompted
from telo_abi.testing.kernel import Kernel

_KERNEL = pytest.StashKey[Kernel]()
_APPLICATIONS = pytest.StashKey[list[Application]]()
_TERMINAL = pytest.StashKey[tuple[int, int]]()
_MOST_RECORDS = 200


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--telo-carrier` and the setting `telo_check_manifest`."""
    parser.getgroup("telo").addoption(
        "--telo-carrier",
        action="append",
        choices=CARRIERS,
        help="how the `kernel` fixture reaches controllers (default: direct); may be repeated",
    )
    parser.addini(
        "telo_check_manifest",
        "whether the `kernel` fixture holds controllers to the project's telo.yaml",
        type="bool",
        default=False,
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a test that has a kernel once for each carrier."""
    carriers = metafunc.config.getoption("--telo-carrier")
    if carriers and "_telo_carrier" in metafunc.fixturenames:
        metafunc.parametrize("_telo_carrier", list(dict.fromkeys(carriers)), indirect=True)


def pytest_enter_pdb() -> None:
    """No kernel's timeout fires while someone is at the prompt."""
    prompted.set()


def pytest_runtest_logstart() -> None:
    """Each test starts with its timeouts in force."""
    prompted.clear()


def _logged(kernel: Kernel) -> Iterator[str]:
    for record in kernel.logs[-_MOST_RECORDS:]:
        yield f"{level_name(record['severity'])} {record['resource']['name']}: {record['message']}"
        if isinstance(error := record.get("error"), dict) and error.get("stack"):
            yield str(error["stack"]).rstrip()
    for name, error in kernel.events:
        if name == "detached.failed" and isinstance(error, dict):
            yield f"detached work failed: {error['code']}: {error['message']}"
            if isinstance(data := error.get("data"), dict) and "traceback" in data:
                yield str(data["traceback"]).rstrip()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A failure's report has the kernel's log, where work that no call awaited says how it died."""
    report = (yield).get_result()
    kernel = item.stash.get(_KERNEL, None)
    if report.failed and kernel is not None and (text := "\n".join(_logged(kernel))):
        report.sections.append(("Captured telo log", text))
    for each in item.stash.get(_APPLICATIONS, []) if report.failed else ():
        lines = each.output.splitlines()[-_MOST_RECORDS:]
        report.sections.append((f"Captured output of {each.manifest.name}", "\n".join(lines)))
    if report.when == "teardown" and kernel is not None:
        del item.stash[_KERNEL]


def _terminal(config: pytest.Config) -> tuple[int, int] | None:
    """Copies of the stdin and stdout that pytest hides while it captures."""
    if _TERMINAL not in config.stash:
        capture = config.pluginmanager.getplugin("capturemanager")
        if capture is not None:
            capture.suspend(in_=True)
        try:
            config.stash[_TERMINAL] = reading, writing = os.dup(0), os.dup(1)
        except OSError:
            return None
        finally:
            if capture is not None:
                capture.resume()
        config.add_cleanup(lambda: os.close(reading))
        config.add_cleanup(lambda: os.close(writing))
    return config.stash[_TERMINAL]


@pytest.fixture
def _telo_carrier(request: Any) -> str:
    return str(getattr(request, "param", "direct"))


@pytest.fixture
def kernel(_telo_carrier: str, request: pytest.FixtureRequest) -> Iterator[Kernel]:
    """A development kernel. Whatever the test leaves running is stopped afterwards."""

    def stop_on_quit(raised: BaseException) -> None:
        # Quitting at a handler's prompt raises this in its thread, where it would be a mere panic.
        if isinstance(raised, pytest.exit.Exception):
            request.session.shouldstop = str(raised)

    FAILURE_OBSERVERS.append(stop_on_quit)
    request.addfinalizer(lambda: FAILURE_OBSERVERS.remove(stop_on_quit))
    checked = request.config.getini("telo_check_manifest")
    with Kernel(_telo_carrier, check_manifest=checked) as made:
        if _telo_carrier != "direct":
            made._options["terminal"] = _terminal(request.config)
        request.node.stash[_KERNEL] = made
        yield made


@pytest.fixture
def telo_app(request: pytest.FixtureRequest) -> Iterator[Callable[..., Application]]:
    """Starts an application under Telo's own kernel, from a manifest, and stops it afterwards.

    It takes the arguments of `Application`. A relative path starts at pytest's root folder.
    """
    if find_telo() is None:
        pytest.skip(NO_TELO)
    started = request.node.stash[_APPLICATIONS] = list[Application]()

    def start(manifest: str | os.PathLike[str] = "app.yaml", **options: Any) -> Application:
        application = Application(request.config.rootpath / manifest, **options)
        started.append(stack.enter_context(application))
        return application

    with ExitStack() as stack:
        yield start
