"""Writing the note by which a sealed bundle finds the project that it was made from."""

import json
import os
import shutil
from pathlib import Path

from telo_abi.interpreter.bundles.stale_source import NOTE, identity_of, notes_of
from telo_abi.runtime.loading.static_analysis import MANIFEST
from telo_abi.tools.bundle.standalone import Bundle


def record_origin(made: Bundle, source: Path, began_ns: int) -> None:
    """Only for a bundle inside a project or a module, which `telo run` may load where it is."""
    bundle = made.folder
    homes = [each for each in bundle.parents if each == source or (each / MANIFEST).is_file()]
    if not homes:
        return
    is_in_its_project = any(source.is_relative_to(each) for each in homes)
    notes, copies = Path(notes_of(str(bundle))), bundle / "source"
    shutil.rmtree(notes, ignore_errors=True)
    notes.mkdir(parents=True)
    (notes / ".gitignore").write_text("*\n")
    for info in [*copies.glob("*.dist-info"), *copies.glob("src/*.dist-info")]:
        shutil.copytree(info, notes / info.name)
    own, *others = made.selections
    copied = (each.relative_to(copies) for each in copies.rglob("*") if each.is_file())
    is_built = (
        not (own.folder / each).exists()
        for each in copied
        if each.suffix != ".pyc" and not any(it.endswith(".dist-info") for it in each.parts)
    )
    note = {
        "identity": identity_of(str(bundle)),
        "since": began_ns,
        "source": os.path.relpath(source, bundle),
        "files": list(map(str, own.files)),
        # A bundle that was written elsewhere is a deployed one. And the project's folder cannot
        # stand in for files that only its build makes.
        "replaceable": is_in_its_project and not any(is_built),
        "dependencies": {
            os.path.relpath(it.folder, bundle): [*map(str, it.files)] for it in others
        },
    }
    (notes / NOTE).write_text(json.dumps(note), encoding="ascii")
