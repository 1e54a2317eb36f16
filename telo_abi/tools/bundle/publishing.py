"""What `telo publish` does to a bundle: its patterns, and the files that it drops."""

import os
import re
import zipfile
from pathlib import Path

from telo_abi.interpreter.bundles.restoring import ARCHIVE
from telo_abi.tools.bundle.errors import BundleError

# Its patterns are regular expressions underneath, whose `.` matches no line break.
_DROPPED = re.compile(
    r"(^|/)(node_modules/|\.git/|\.telo/|\.telobundle\.[^/]*\Z)|[\n\r\u2028\u2029]"
)


def pattern_for(folder: str) -> str:
    """For all that a folder holds. Telo's patterns have no escapes, and brackets are plain."""
    return re.sub(r"^!|[*\\,]", "?", folder.removeprefix("./")) + "/**"


def is_dropped(relative: str) -> bool:
    return _DROPPED.search(relative) is not None


def archive_dropped_files(bundle: Path) -> None:
    """Pack a second copy of those that dependencies hold, and refuse the author's own."""
    names = (os.path.relpath(each, bundle) for each in sorted(bundle.rglob("*")) if each.is_file())
    dropped = list(filter(is_dropped, names))
    for name in (each for each in dropped if each.startswith("source/")):
        raise BundleError(
            f"`telo publish` would drop {name.removeprefix('source/')!r}, as it does folders named"
            " node_modules, .git or .telo, and names with a line break. Rename it, or list it in"
            " `exclude` under [tool.telo]"
        )
    if dropped:
        with zipfile.ZipFile(bundle / ARCHIVE, "w") as archive:
            for name in dropped:
                # With no time or mode, so that the bytes are always the same.
                archive.writestr(zipfile.ZipInfo(name), (bundle / name).read_bytes())
