"""Each module here is a group. Its `rows()` yields its rows, and its first line is its heading."""

import importlib
import pkgutil

from benchmarks.rows import Row

_FIRST = ["node", "sql", "stand_in", "calls", "framed"]


def names() -> list[str]:
    found = [module.name for module in pkgutil.iter_modules(__path__)]
    return _FIRST + [name for name in found if name not in _FIRST]


def measure(name: str) -> tuple[str, list[Row]]:
    module = importlib.import_module(f"{__name__}.{name}")
    return str(module.__doc__).partition("\n")[0].rstrip("."), list(module.rows())
