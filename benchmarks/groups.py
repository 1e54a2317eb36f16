"""The groups of rows, by the names that the command takes."""

from pkgutil import resolve_name

from benchmarks.rows import Row

GROUPS = {
    "calls": "in_process:calls",
    "framed": "sockets:framed",
    "bridge": "bridge:bridge",
    "models": "models:models",
    "codec": "codec:codec",
    "surroundings": "in_process:surroundings",
    "start": "in_process:start_up",
    "threads": "in_process:free_threaded",
    "scaling": "scaling:scaling",
    "serving": "serving:serving",
}


def measure(group: str) -> list[Row]:
    """Imports only what that group needs."""
    return list(resolve_name(f"benchmarks.{GROUPS[group]}")())
