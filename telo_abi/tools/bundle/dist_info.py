"""Installed distributions' metadata: what each needs, and its RECORD."""

import base64
import csv
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# An installer's notes, which name the paths and the time of the build.
_NOTES = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")


def distributions(folder: Path) -> dict[str, Path]:
    """Each one's `.dist-info`, by its canonical name."""
    infos = sorted(folder.glob("*.dist-info"))
    return {canonicalize_name(info.name.partition("-")[0]): info for info in infos}


def applying(
    requirements: Iterable[Requirement], markers: dict[str, str], extras: Iterable[str] = ()
) -> Iterator[Requirement]:
    for each in requirements:
        if not each.marker or any(
            each.marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)
        ):
            yield each


def needs_of(info: Path) -> list[Requirement]:
    return list(map(Requirement, PathDistribution(info).requires or ()))


def reached_from(
    requirements: Iterable[Requirement], lib: Path, markers: dict[str, str]
) -> list[Requirement]:
    """These requirements, and all that the installed packages add to them."""
    installed = distributions(lib)
    found = list(applying(requirements, markers))
    for each in found:
        if info := installed.get(canonicalize_name(each.name)):
            found += [
                it for it in applying(needs_of(info), markers, each.extras) if it not in found
            ]
    return found


def files_of(info: Path) -> list[str]:
    """Relative to the folder that holds `info`."""
    with (info / "RECORD").open(encoding="utf-8", newline="") as file:
        return [row[0] for row in csv.reader(file) if row]


def remove(info: Path) -> None:
    for name in files_of(info):
        path = info.parent / name
        path.unlink(missing_ok=True)
        for folder in path.parents:
            if folder == info.parent or not folder.is_dir() or any(folder.iterdir()):
                break
            folder.rmdir()
    shutil.rmtree(info, ignore_errors=True)


def write_record(info: Path, files: Iterable[Path] = ()) -> None:
    """List `files` too, and describe every file as it now is."""
    for name in _NOTES:
        (info / name).unlink(missing_ok=True)
    record = info / "RECORD"
    names = {os.path.relpath(each, info.parent) for each in (*files, *info.rglob("*"))}
    names |= set(files_of(info) if record.exists() else ())
    rows: list[tuple[str, str, int | str]] = [(f"{info.name}/RECORD", "", "")]
    for name in names - {rows[0][0]}:
        if (path := info.parent / name).is_file():
            with path.open("rb") as file:
                digest = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest())
            rows.append((name, f"sha256={digest.decode().rstrip('=')}", path.stat().st_size))
    with record.open("w", encoding="utf-8", errors="surrogateescape", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows(sorted(rows))


def declare(folder: Path, name: str, version: str) -> Path:
    """The least metadata that `importlib.metadata` can find. Returns its `.dist-info`."""
    info = folder / f"{canonicalize_name(name).replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    (info / "METADATA").write_text(text, encoding="utf-8")
    return info
