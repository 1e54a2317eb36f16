"""Which of an author's files git ignores, and which of those look private."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

_KEYS = r"pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|asc|tfvars|tfstate|kubeconfig"
_STATE = r"db|db3|sqlite3?|duckdb|mdb|rdb|log|pid|dump|bak"
_PRIVATE_FILE = re.compile(
    rf"""
      .* \. (env|{_KEYS}|{_STATE}) ([.-].*)?
    | env (\.(?!py$).*)?
    | id_(rsa|dsa|ecdsa|ed25519) .*
    | .* (secret|credential|password|passwd|service[-_]?account|(api|private)[-_]?key) .*
    | (.*[-_.])? token (\.(json|txt|pickle))?
    | local_settings\.py | .*\.local\.\w+ | kubeconfig | nohup\.out
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PRIVATE_FOLDERS = {"log", "logs", "keys", "secret", "secrets", "credentials"}


def looks_private(relative: Path) -> bool:
    """Whether the name suggests a secret, or the state of the author's machine."""
    folders = {part.lower() for part in relative.parts[:-1]}
    return bool(_PRIVATE_FILE.fullmatch(relative.name) or folders & _PRIVATE_FOLDERS)


def ignored_under(folder: Path, names: Iterable[str] = ()) -> set[Path] | None:
    """What git ignores there, among these `names` if any are given. None if git cannot say."""
    if shutil.which("git") is None:
        return None
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *names]
    # A hook's variables would point git at another repository.
    kept = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}

    def git(*words: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["git", "--literal-pathspecs", *words], cwd=folder, env=kept, capture_output=True
        )

    done = git(*listing)
    if done.returncode:
        # An unpacked archive, or a copy in a container, has a .gitignore and no repository.
        with tempfile.TemporaryDirectory() as empty:
            git("init", "--quiet", "--bare", "--template=", empty)
            done = git("--git-dir", empty, "--work-tree", ".", *listing)
    if done.returncode:
        return None
    return {folder / os.fsdecode(name) for name in done.stdout.split(b"\0") if name}
