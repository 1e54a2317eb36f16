"""Naming a test's controller so that another process finds the same class or function."""

import functools
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from telo_abi.runtime.errors import FAILURE_OBSERVERS
from telo_abi.runtime.loading.sources import SourceError, module_of
from telo_abi.testing.debugging import prompt_on
from telo_abi.testing.tracebacks import write_traceback

# What a test and its controllers' process share, in their folder.
JOURNAL, PROMPTED = "tracebacks", "prompted"

_PREFIX = "pkg:telo/local/python?path="
# In this process a controller need not be importable.
_known: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def purl_of(controller: Any) -> str:
    """It names the controller's file, module and qualified name."""
    module = module_of(controller)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    name = quote(f"{module}:{_name_of(controller, module)}", ":")
    purl = f"{_PREFIX}{quote(os.fsencode(file))}#{name}"
    _known[purl] = controller
    return purl


def _name_of(controller: Any, module: str) -> str:
    """One that a call made, as in `Web = telo.asgi(app)`, goes by the name that it is bound to."""
    own: str = controller.__qualname__
    members = getattr(sys.modules.get(module), "__dict__", {})
    if "." in own or members.get(own) is controller:
        return own
    bound = (name for name, value in members.copy().items() if value is controller)
    return next(bound, f"<{own} at {id(controller):#x}>")


def write_catalog(folder: Path, terminal: tuple[int, int] | None) -> Path:
    """A SOURCE that serves whatever this process could import."""
    source = folder / "telo_test_catalog.py"
    arguments = ([os.path.abspath(each) for each in sys.path], str(folder), terminal, os.getpid())
    source.write_text(f"import {__name__} as it\n_telo_catalog = it.in_child{arguments!a}\n")
    return source


def write_binding(folder: Path, purl: str, kind: str) -> None:
    """Say which controller a kind is, to a process that will be told only the kind."""
    (folder / f"{kind}.purl").write_text(purl)


def in_child(
    paths: list[str], folder: str, terminal: tuple[int, int] | None, test_pid: int
) -> "ObjectCatalog":
    """Make this process import as the test's does, and report to it."""
    sys.path[:] = dict.fromkeys([*paths, *sys.path])
    FAILURE_OBSERVERS.append(functools.partial(write_traceback, Path(folder, JOURNAL)))
    # A replica loads this source too, but only the test's own child has inherited the terminal.
    if terminal is not None and os.getppid() == test_pid:
        prompt_on(terminal, Path(folder, PROMPTED))
    return ObjectCatalog(Path(folder))


class ObjectCatalog:
    """A `Selector` of the controllers that `purl_of` names."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    @functools.cached_property
    def path(self) -> str:
        """A SOURCE for a replica, which is in another process even when its resource is not."""
        folder = tempfile.mkdtemp(prefix="telo-kernel-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return str(write_catalog(Path(folder), None))

    def select(self, purl: str, kind: str) -> Any:
        """The class or function, imported if it is not this process's own."""
        if self._folder is not None and not purl.startswith(_PREFIX):
            purl = (self._folder / f"{kind}.purl").read_text()
        if (known := _known.get(purl)) is not None:
            return known
        file, _, fragment = purl.removeprefix(_PREFIX).partition("#")
        module, _, name = unquote(fragment).partition(":")
        if "<" in name or not file or module == "__main__":
            raise SourceError(
                f"another process cannot import {name}; to test it on a real carrier, define it"
                " at the top level of a module"
            )
        found = _import(module, unquote(file, errors="surrogateescape"))
        for part in name.split("."):
            found = getattr(found, part)
        return found


def _import(name: str, file: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    # pytest's importlib mode names a test module by a path that is not on `sys.path`.
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
