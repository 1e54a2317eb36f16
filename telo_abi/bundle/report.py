"""What an author needs to know of a new bundle: its size, and its lines for telo.yaml."""

import glob
import json
import os
import platform
import sys
from pathlib import Path
from urllib.parse import quote

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def platform_axes() -> dict[str, str]:
    """In Go's names, as a PURL's selector has them."""
    axes = {"os": sys.platform, "arch": _ARCHITECTURES.get(platform.machine(), platform.machine())}
    if sys.platform == "linux":
        axes["libc"] = "gnu" if platform.libc_ver()[0] == "glibc" else "musl"
    return axes


def purl_for(artifact: str, abi: str) -> str:
    """`artifact` is relative to telo.yaml. The rest of its folder ships in the same layer."""
    siblings = f"{quote(glob.escape(os.path.dirname(artifact)))}/**"
    members = {"path": quote(artifact), **platform_axes(), "abi": abi, "siblings": siblings}
    return "pkg:telo/local/dylib?" + "&".join(f"{key}={each}" for key, each in members.items())


def describe(artifact: Path, source: Path, abi: str) -> str:
    files = [path for path in artifact.parent.rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files) / 1e6
    beside = source if source.is_dir() else source.parent
    manifests = [each / "telo.yaml" for each in (*artifact.parent.parents, beside)]
    manifest = next(filter(Path.is_file, manifests), Path.cwd() / "telo.yaml")
    relative = os.path.relpath(artifact, manifest.parent)
    outside = relative.startswith("..")
    if outside:
        relative = f"{artifact.parent.name}/{artifact.name}"
    relative = f"./{relative}"
    pattern = f"{glob.escape(os.path.dirname(relative))}/**".removeprefix("./")
    moving = f" Move it to {os.path.dirname(relative)}, beside telo.yaml." if outside else ""
    # A JSON string is a YAML string, whatever it holds.
    return (
        f"Bundled {len(files):,} files, {size:.1f} MB.{moving}\n"
        f"In the Telo.Definition of each kind:\n"
        f"controllers:\n  - {json.dumps(purl_for(relative, abi))}\n"
        f"In the Telo.Library:\n"
        f"files:\n  - {json.dumps(pattern, ensure_ascii=False)}"
    )
