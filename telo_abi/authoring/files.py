"""The files of a module (§9)."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class File:
    """A file that the kernel has located. `open` and `pathlib.Path` accept a local one."""

    def __init__(self, uri: str) -> None:
        self.uri = uri

    @property
    def path(self) -> "Path":
        """Its path. Raises `ValueError` if it is not a local file."""
        from pathlib import Path
        from urllib.parse import unquote, urlsplit

        parts = urlsplit(self.uri)
        if parts.scheme != "file" or parts.netloc not in ("", "localhost"):
            raise ValueError(f"{self.uri} is not a local file; read it from `.uri`")
        return Path(unquote(parts.path, errors="surrogateescape"))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"File({self.uri!r})"
