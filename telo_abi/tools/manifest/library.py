"""A module's documents, and what its Telo.Library says of them: its exports, imports and files."""

import re
from typing import Any

from telo_abi.tools.bundle.publishing import pattern_for
from telo_abi.tools.manifest.definitions import as_kind
from telo_abi.tools.manifest.documents import Document
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.merging import map_at


def name_of(document: Document) -> str:
    metadata = document.data.get("metadata")
    return str(metadata.get("name", "")) if isinstance(metadata, dict) else ""


def list_at(data: dict[str, Any], key: str) -> list[Any]:
    if data.get(key) is None:
        data[key] = []
    if not isinstance(found := data[key], list):
        raise ManifestError(f"`{key}` must be a list")
    return found


def _unversioned(source: Any) -> str:
    text = str(source.get("source") if isinstance(source, dict) else source)
    return re.sub(r"[@#].*", "", text)


class Library:
    """If there is none yet, it is named after the project, but unlike any of its `kinds`."""

    def __init__(
        self, documents: list[Document], project: str, version: str, kinds: list[str]
    ) -> None:
        self.documents = documents
        if not self.of_kind("Telo.Library"):
            if any(each.data is not None for each in documents):
                raise ManifestError(
                    "it has no Telo.Library, which is where definitions live. If it is an"
                    " application, rename it, or move the source to a folder of its own"
                )
            name = as_kind(project)
            self.add("Telo.Library", f"{name}Module" if name in kinds else name)
            is_usable = re.fullmatch(r"\d+\.\d+\.\d+", version)
            documents[-1].data["metadata"]["version"] = version if is_usable else "0.1.0"
        self._root = self.of_kind("Telo.Library")[0]

    def _maps(self) -> list[Document]:
        return [each for each in self.documents if isinstance(each.data, dict)]

    def of_kind(self, kind: str) -> list[Document]:
        return [each for each in self._maps() if each.data.get("kind") == kind]

    def has(self, name: str) -> bool:
        return name in map(name_of, self._maps())

    def add(self, kind: str, name: str) -> Document:
        is_first = all(each.data is None for each in self.documents)
        self.documents.append(document := Document("" if is_first else "---\n"))
        document.data = {"kind": kind, "metadata": {"name": name}}
        return document

    def export(self, name: str, instead_of: str | None = None) -> None:
        kinds = list_at(map_at(self._root.data, "exports"), "kinds")
        if instead_of in kinds:
            kinds[kinds.index(instead_of)] = name
        elif name not in kinds:
            kinds.append(name)

    def ship(self, folder: str) -> None:
        pattern = pattern_for(folder)
        files = list_at(self._root.data, "files")
        patterns = (str(each).removeprefix("./") for each in files)
        if not any(each.endswith("**") and pattern.startswith(each[:-2]) for each in patterns):
            files.append(pattern)

    @property
    def imports(self) -> dict[str, Any]:
        stated = self._root.data.get("imports")
        return stated if isinstance(stated, dict) else {}

    def alias_for(self, source: str, usual: str) -> str:
        """The author may already import that module, in any version, under another name."""
        alike = [
            it for it in self.imports if _unversioned(self.imports[it]) == _unversioned(source)
        ]
        return usual if usual in alike or not alike else alike[0]

    def settle_imports(self, sources: dict[str, str]) -> None:
        """Adds those that a document uses. One that is there may point elsewhere, and stays so."""
        text = str([each.data for each in self.documents])
        ours = {path[1] for path in self._root.marked if path[:-1] == ("imports",)}
        for alias in sorted(ours | sources.keys()):
            if not re.search(rf"\b{re.escape(alias)}\.\w", text):
                if alias in ours:
                    del self.imports[alias]
            elif alias in ours or alias not in self.imports:
                map_at(self._root.data, "imports").setdefault(alias, sources.get(alias))
                self._root.to_mark.add(("imports", alias))
        if ours and not self.imports:
            del self._root.data["imports"]
