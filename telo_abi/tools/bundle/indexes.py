"""Handing pip's index settings to uv, which does not read them."""

import ast
import functools
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit

_NAMES = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")


@functools.cache
def _ask_pip(config_file: str | None) -> str:
    """Once for each PIP_CONFIG_FILE, since pip takes a second to start."""
    pip = [sys.executable, "-m", "pip"] if find_spec("pip") else [shutil.which("pip3") or ""]
    if not pip[0]:
        return ""
    return subprocess.run([*pip, "config", "list"], capture_output=True, text=True).stdout


def _pips_settings() -> dict[str, str]:
    said = _ask_pip(os.environ.get("PIP_CONFIG_FILE"))
    listed = dict(line.split("=", 1) for line in said.splitlines() if "=" in line)
    settings = {}
    for name in _NAMES:
        for key in (f"global.{name}", f"install.{name}"):
            if key in listed:
                settings[name] = ast.literal_eval(listed[key])
        if value := os.environ.get(f"PIP_{name.upper().replace('-', '_')}"):
            settings[name] = value
    return settings


def pip_environment(scratch: Path) -> dict[str, str]:
    """Variables that make pip's settings uv's system-wide ones, which its others outrank."""
    places = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    if any(Path(each, "uv/uv.toml").is_file() for each in (*places, "/etc")):
        return {}
    pip = _pips_settings()
    indexes: list[dict[str, Any]] = [{"url": it} for it in pip.get("extra-index-url", "").split()]
    if "index-url" in pip:
        indexes.append({"url": pip["index-url"].strip(), "default": True})
    links = map(os.path.expanduser, pip.get("find-links", "").split())
    uv = {
        "index": indexes,
        # pip passes over a folder that is not there, and uv would stop.
        "find-links": [
            each if "://" in each else os.path.abspath(each)
            for each in links
            if "://" in each or os.path.exists(each)
        ],
        "no-index": pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
        "allow-insecure-host": pip.get("trusted-host", "").split(),
    }
    (scratch / "uv").mkdir()
    text = tomlkit.dumps({key: value for key, value in uv.items() if value})
    (scratch / "uv/uv.toml").write_text(text, encoding="utf-8")
    variables = {"XDG_CONFIG_DIRS": ":".join([str(scratch), *places])}
    if "cert" in pip and "SSL_CERT_FILE" not in os.environ:
        variables["SSL_CERT_FILE"] = os.path.expanduser(pip["cert"])
    return variables
