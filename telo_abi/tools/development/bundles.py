"""The editable bundles that a module's telo.yaml looks for.

Run as a program with an application's manifest, it does so for each project that it imports.
"""

import sys
import tempfile
from pathlib import Path

from telo_abi.carriers.artifacts import artifact_in
from telo_abi.interpreter.bundles.settings import read_settings
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.runtime.loading.static_analysis import MANIFEST
from telo_abi.testing.projects import code_of
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.tools.bundle.errors import BundleError
from telo_abi.tools.manifest.candidates import bundles_here
from telo_abi.tools.manifest.documents import split
from telo_abi.tools.manifest.errors import ManifestError


def _documents(manifest: Path) -> list[dict[str, object]]:
    text = manifest.read_text("utf-8-sig", "replace") if manifest.is_file() else ""
    return [each.data for each in split(text) if isinstance(each.data, dict)]


def bundles_of(manifest: Path) -> list[Path]:
    """The folders in which the Node kernel of this machine would look for Python."""
    found = (it for each in _documents(manifest) for it in bundles_here(each))
    return list(dict.fromkeys((manifest.parent / each).resolve() for each in found))


def is_sealed(bundle: Path) -> bool:
    return artifact_in(bundle) is not None and not read_settings(str(bundle)).editable


def source_of(bundle: Path, module: Path) -> Path:
    """What an editable bundle serves, unless it was copied here together with a project."""
    if artifact_in(bundle) is None or is_sealed(bundle):
        return module
    source = code_of(bundle)
    is_project = source.suffix != ".py" and (module / "pyproject.toml").is_file()
    return module if is_project and not source.is_relative_to(module) else source


def is_current(bundle: Path, source: Path) -> bool:
    """Whether it is the editable bundle that would be written now."""
    with tempfile.TemporaryDirectory(prefix="telo-py-") as scratch:
        fresh = write_editable(source, Path(scratch, "bundle")).parent
        files = [each.relative_to(fresh) for each in fresh.rglob("*") if each.is_file()]
        return all(
            (bundle / each).is_file()
            and (bundle / each).read_bytes() == (fresh / each).read_bytes()
            for each in files
        )


def _imported(application: Path) -> list[Path]:
    """It, and each manifest that it imports by path, however indirectly."""
    found = [application.resolve()]
    for manifest in found:
        for document in _documents(manifest):
            imports = document.get("imports")
            for each in imports.values() if isinstance(imports, dict) else ():
                source = str(each.get("source") if isinstance(each, dict) else each)
                path = (manifest.parent / source).resolve()
                path = path / MANIFEST if path.is_dir() else path
                found += [path] if path.is_file() and path not in found else []
    return found


def prepare(application: Path) -> None:
    """A sealed bundle is left as it is, so that a test can try the one that will ship."""
    for manifest in _imported(application):
        for bundle in bundles_of(manifest):
            source = source_of(bundle, manifest.parent)
            if not is_sealed(bundle) and not is_current(bundle, source):
                write_editable(source, bundle)


if __name__ == "__main__":
    try:
        prepare(Path(sys.argv[1]))
    except (SourceError, BundleError, ManifestError, OSError, ValueError) as error:
        sys.exit(str(error))
