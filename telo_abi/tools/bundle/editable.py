"""A bundle that uses its source and the current environment in place."""

import os
import site
import sys
from importlib.util import find_spec
from pathlib import Path

from telo_abi.interpreter.settings import PYTHON, Settings
from telo_abi.tools.bundle.bridge import write_bridge
from telo_abi.tools.bundle.layout import ARTIFACT, PACKAGE, BundleError, replacing, write_loader
from telo_abi.tools.bundle.static_analysis import controllers_of, exports_of
from telo_abi.tools.bundle.symbols import export_entries


def write_editable(source: Path, target: Path, abi: str = "telo-6") -> Path:
    try:
        controllers, exports = controllers_of(source), exports_of(source)
    except BundleError:
        controllers = exports = []  # The source may be mended before it is loaded.
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    # These two are needed even if they came by PYTHONPATH, which a kernel's Python ignores.
    specs = map(find_spec, ("_cffi_backend", "_telo_abi"))
    sites += [os.path.dirname(spec.origin) for spec in specs if spec and spec.origin]
    used = [each for each in sites if each in sys.path or each in sites[-2:]]
    settings = Settings(
        abi,
        PYTHON,
        sys.executable,
        editable=True,
        runtime=str(PACKAGE.parent),
        source=str(source.resolve()),
        sites=tuple(filter(os.path.isdir, dict.fromkeys(used))),
    )
    with replacing(target) as folder:
        write_loader(folder, settings)
        export_entries(folder / ARTIFACT, controllers)
        write_bridge(folder, exports)
    return target / ARTIFACT
