"""A bundle that uses its source and the current environment in place."""

from pathlib import Path

from telo_abi.carriers.artifacts import ARTIFACT, editable_settings, write_loader
from telo_abi.runtime.loading.static_analysis import InvalidPython, controllers_of, exports_of
from telo_abi.tools.bundle.atomic_output import replacing
from telo_abi.tools.bundle.bridge import write_bridge
from telo_abi.tools.bundle.symbols import export_entries


def write_editable(source: Path, target: Path, abi: str = "telo-6") -> Path:
    try:
        controllers, exports = controllers_of(source), exports_of(source)
    except InvalidPython:
        controllers = exports = []  # The source may be mended before it is loaded.
    with replacing(target) as folder:
        write_loader(folder, editable_settings(source, abi))
        export_entries(folder / ARTIFACT, controllers)
        write_bridge(folder, exports)
    return target / ARTIFACT
