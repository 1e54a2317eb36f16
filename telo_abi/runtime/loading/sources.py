"""A SOURCE: a `.py` file or a project folder, and the controllers that it lists."""

import functools
import os
import re
import sys
import weakref
from collections.abc import Callable
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, Protocol

from telo_abi.interpreter import importlib_patches
from telo_abi.interpreter.modules import SourceModules, modules_of
from telo_abi.runtime.concurrency.scopes import CURRENT
from telo_abi.runtime.loading.options import listing_of

_GROUP = "telo.controllers"
# The packages of ours that make a class for an author.
_MAKERS = ("telo_abi.authoring.", "telo_abi.kinds.", "telo_abi.web.")

# The modules that each carrier instance serves, by its scheduler.
_served: weakref.WeakKeyDictionary[object, SourceModules] = weakref.WeakKeyDictionary()


def _running_source() -> SourceModules | None:
    scope = CURRENT.get()
    return None if scope is None else _served.get(scope.owner.scheduler)


importlib_patches.RUNNING_SOURCE.append(_running_source)


class SourceError(Exception):
    """The source, or the controller asked of it, is not there. The text says what to do."""


class Selector(Protocol):
    @property
    def path(self) -> str:
        """A SOURCE from which another process can load the same controllers."""

    def select(self, purl: str, kind: str) -> Any:
        """The class or function that Controller.Bind names."""


class Catalog:
    """Runs none of the author's code until it is asked what there is."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._found: SourceModules | None = None

    def _listed(self) -> dict[str, Callable[[], Any]]:
        raise NotImplementedError

    def _find_modules(self) -> SourceModules:
        raise NotImplementedError

    def _modules(self) -> SourceModules:
        if self._found is None:
            self._found = self._find_modules()
        if (scope := CURRENT.get()) is not None:
            _served[scope.owner.scheduler] = self._found
        return self._found

    def names(self) -> list[str]:
        return sorted(self._listed())

    def select(self, purl: str, kind: str) -> Any:
        listed = self._listed()
        fragment = purl.partition("#")[2]
        if "%" in fragment:
            from urllib.parse import unquote

            fragment = unquote(fragment)
        wanted = fragment or kind.rpartition(".")[2]
        if wanted in listed:
            return listed[wanted]()
        # A kind is spelt `ToUpper`, and the function for it `to_upper`.
        alike = [name for name in listed if _plain(name) == _plain(wanted)]
        if len(alike) == 1 and not fragment:
            return listed[alike[0]]()
        if len(listed) == 1 and fragment in ("", "default"):
            return next(iter(listed.values()))()
        if not listed:
            raise SourceError(
                f"{self.path} has no controller; mark one with @telo.controller or @telo.function"
            )
        names = ", ".join(sorted(listed))
        if fragment == "default":
            raise SourceError(f"{self.path} has several controllers; name one of {names}")
        raise SourceError(f"{self.path} has no controller named {wanted!r}; it has {names}")


def module_of(controller: Any) -> str:
    """One that we made, as in `Web = telo.asgi(app)`, belongs to the first module that has it."""
    own = str(getattr(controller, "__module__", None) or "")
    if isinstance(controller, type) and own.startswith(_MAKERS):
        for name, module in sys.modules.copy().items():
            if type(module) is ModuleType and id(controller) in map(id, [*vars(module).values()]):
                controller.__module__ = name
                return name
    return own


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


class _File(Catalog):
    # Not a `cached_property`: before Python 3.12 its one lock would be held through every import.
    _imported: dict[str, Any] | None = None

    def _find_modules(self) -> SourceModules:
        return modules_of(os.path.dirname(self.path))

    def _module(self) -> dict[str, Any]:
        modules = self._modules()
        if self._imported is None:
            self._imported = vars(modules.import_file(self.path))
        return self._imported

    def _listed(self) -> dict[str, Callable[[], Any]]:
        module = self._module()
        return {
            name: functools.partial(module.get, name)
            for name, value in module.copy().items()
            # A second name for a controller does not list it twice.
            if listing_of(value)
            and (value.__name__ == name or module.get(value.__name__) is not value)
        }

    def select(self, purl: str, kind: str) -> Any:
        # The development kernel serves a test's controllers through a selector of its own.
        selector = self._module().get("_telo_catalog")
        return super().select(purl, kind) if selector is None else selector.select(purl, kind)


class _Project(Catalog):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._entry_points = read_entry_points(os.path.join(path, "pyproject.toml"))

    def _listed(self) -> dict[str, Callable[[], Any]]:
        return {name: functools.partial(self._load, name) for name in self._entry_points}

    def _find_modules(self) -> SourceModules:
        src = os.path.join(self.path, "src")
        if not os.path.isdir(src):
            return modules_of(self.path)
        tops = {re.split("[.:]", each)[0].strip() for each in self._entry_points.values()}
        is_in_src = all(PathFinder.find_spec(top, [src]) for top in tops)
        return modules_of(src, self.path, first_is_the_code=is_in_src)

    def _load(self, name: str) -> Any:
        module, _, attributes = self._entry_points[name].replace(" ", "").partition(":")
        found: Any = self._modules().import_module(module)
        for attribute in attributes.split("."):
            if not hasattr(found, attribute):
                raise SourceError(f"the entry point {name!r}: {module} has no {attributes!r}")
            found = getattr(found, attribute)
        return found


def read_entry_points(path: str) -> dict[str, str]:
    """Each controller's `module:attribute`, from a pyproject.toml."""
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            table: Any = tomllib.loads(file.read())
    except FileNotFoundError:
        raise SourceError(
            f"{path} is missing: a source is a project folder or a .py file"
        ) from None
    except (OSError, ValueError) as error:
        raise SourceError(f"cannot read {path}: {error}") from None
    for key in ("project", "entry-points", _GROUP):
        table = table.get(key) if isinstance(table, dict) else None
    if not table or not isinstance(table, dict):
        raise SourceError(
            f'{path} lists no controller; add [project.entry-points."{_GROUP}"]'
            ' with a line such as Greeter = "my_package:Greeter". A build tool\'s own table,'
            " such as [tool.poetry.plugins], is not read"
        )
    for name, target in table.items():
        if not isinstance(target, str) or ":" not in target:
            raise SourceError(f'{path}: the entry point {name!r} must read "module:attribute"')
    return table


def load_source(path: str | os.PathLike[str]) -> Catalog:
    path = os.path.realpath(path)
    if os.path.isdir(path):
        return _Project(path)
    if not os.path.exists(path):
        raise SourceError(f"{path} does not exist")
    if not path.endswith(".py"):
        raise SourceError(f"{path} is neither a .py file nor a project folder")
    return _File(path)
