"""Adjusting a standard module if it is ever imported, without paying to import it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def after_import(name: str, adjust: Callable[[ModuleType], None]) -> None:
    """Call `adjust` with the module: now if it is imported, or else as its import ends."""
    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, adjust))


class _Finder:
    def __init__(self, name: str, adjust: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._adjust = adjust

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        """The usual spec, whose loader is its own and so can be given one more step."""
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self._adjust(module)

            vars(spec.loader)["exec_module"] = execute_and_adjust
        return spec
