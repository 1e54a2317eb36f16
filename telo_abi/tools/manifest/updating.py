"""A source's telo.yaml, brought into line with its controllers."""

import glob
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from telo_abi.authoring.json_schemas.keywords import Schema
from telo_abi.runtime.loading.descriptions import SINKS_KEYS
from telo_abi.runtime.loading.sources import load_source
from telo_abi.tools.bundle.bridge import MODULE, node_candidate
from telo_abi.tools.manifest.definitions import Controller, as_kind
from telo_abi.tools.manifest.documents import Document, split
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.merging import Merge, map_at

_CANDIDATE = re.compile(
    rf"pkg:telo/local/js\?(?:.*&)?path=([^&#]*)/{re.escape(MODULE)}(?:&.*)?#(.*)"
)
_LIBRARY = re.compile(r"pkg:telo/local/dylib\?(?:.*&)?path=([^&#]*)/controller\.(?:so|dylib)")


class Update(NamedTuple):
    """A manifest as it is and as it should be, and what is left for its author to do."""

    path: Path
    before: str
    after: str
    notes: list[str]
    # The kinds whose controllers have left the source.
    orphans: list[str]


def manifest_of(source: Path) -> Path:
    """Where its telo.yaml belongs."""
    return (source if source.is_dir() else source.parent) / "telo.yaml"


def controllers_of(source: Path) -> list[Controller]:
    """This runs the source's modules."""
    catalog = load_source(source)
    if not (names := catalog.names()):
        catalog.select("", "")  # It says how to list one.
    return [Controller(name, catalog.select(f"#{quote(name, safe='')}", name)) for name in names]


def plan(
    source: Path, controllers: list[Controller], bundle: str | None = None, functions: bool = False
) -> Update:
    """Nothing is written. `bundle` is the bundle's folder, as telo.yaml sees it."""
    path = manifest_of(source)
    try:
        before = path.read_bytes().decode() if path.exists() else ""
    except UnicodeError:
        raise ManifestError(f"{path} is not UTF-8; save it as UTF-8") from None
    mark = "\ufeff" if before.startswith("\ufeff") else ""
    text = before.removeprefix(mark).replace("\r\n", "\n")
    try:
        module = _Module(split(text), source, bundle)
        notes = module.update(controllers, functions)
        parts = [each.rewritten() for each in module.documents]
    except ManifestError as error:
        raise ManifestError(f"{path}: {error}") from None
    after = "".join(part.removesuffix("\n") + "\n" for part in parts if part)
    if after.removesuffix("\n") == text.removesuffix("\n"):
        after = before
    else:
        after = mark + (after.replace("\n", "\r\n") if "\r\n" in before else after)
    return Update(path, before, after, notes, module.orphans(controllers))


def _name(document: Document) -> str:
    metadata = document.data.get("metadata")
    return str(metadata.get("name", "")) if isinstance(metadata, dict) else ""


def _list_at(data: dict[str, Any], key: str) -> list[Any]:
    if data.get(key) is None:
        data[key] = []
    if not isinstance(found := data[key], list):
        raise ManifestError(f"`{key}` must be a list")
    return found


def _candidates(definition: Document) -> list[str]:
    listed = definition.data.get("controllers")
    return [str(each) for each in listed] if isinstance(listed, list) else []


def _bridged(definition: Document) -> list[re.Match[str]]:
    """Its candidates that lead into a bundle of ours, each with its folder and its controller."""
    return list(filter(None, map(_CANDIDATE.fullmatch, _candidates(definition))))


class _Module:
    def __init__(self, documents: list[Document], source: Path, bundle: str | None) -> None:
        self.documents = documents
        self._source = source
        settings = source / "pyproject.toml"
        table = tomllib.loads(settings.read_text("utf-8-sig")) if settings.is_file() else {}
        self._project = table.get("project", {})
        self._name = str(self._project.get("name", source.stem))
        self._bundle = bundle
        self._folders: dict[str, None] = {}

    def _of_kind(self, kind: str) -> list[Document]:
        maps = [each for each in self.documents if isinstance(each.data, dict)]
        return [each for each in maps if each.data.get("kind") == kind]

    def _add(self, data: dict[str, Any]) -> Document:
        is_first = all(each.data is None for each in self.documents)
        self.documents.append(document := Document("" if is_first else "---\n"))
        document.data = data
        return document

    def _library(self, kinds: list[str]) -> dict[str, Any]:
        if libraries := self._of_kind("Telo.Library"):
            library: dict[str, Any] = libraries[0].data
            return library
        if any(each.data is not None for each in self.documents):
            raise ManifestError(
                "it has no Telo.Library, which is where definitions live. If it is an application,"
                " rename it, or move the source to a folder of its own"
            )
        name = as_kind(self._name)
        metadata = {"name": f"{name}Module" if name in kinds else name, "version": self._version()}
        library = {"kind": "Telo.Library", "metadata": metadata}
        self._add(library)
        return library

    def _version(self) -> str:
        version = str(self._project.get("version"))
        return version if re.fullmatch(r"\d+\.\d+\.\d+", version) else "0.1.0"

    def _serving(self, controller: Controller, names: set[str]) -> list[Document]:
        """The definitions that name it, or else the one that is named after it."""
        definitions = self._of_kind("Telo.Definition")
        named = {
            each: {unquote(it.partition("#")[2]) for it in _candidates(each)}
            for each in definitions
        }
        found = [each for each in definitions if controller.name in named[each]]
        alike = [each for each in definitions if _name(each) == controller.kind]
        if not found and alike and named[alike[0]] & names:
            raise ManifestError(
                f"the kind {controller.kind} has another controller; give {controller.name}"
                " a kind of its own with @telo.definition(name=...)"
            )
        unnamed = [each for each in definitions if named[each] & {"", "default"}]
        return found or alike or (unnamed if len(names) == len(definitions) == 1 else [])

    def update(self, controllers: list[Controller], functions: bool) -> list[str]:
        """Changes the documents' data, and gives what the author should know."""
        library, notes = self._library([each.kind for each in controllers]), []
        names = {each.name for each in controllers}
        served = {each: self._serving(each, names) for each in controllers}
        # A project has one bundle. Files beside each other may each have their own.
        ours = [definition for each in served.values() for definition in each]
        ours += self._of_kind("Telo.Definition") if self._source.is_dir() else []
        sample: list[re.Match[str]] = next(filter(None, map(_bridged, ours)), [])
        slots: dict[Any, Schema] = {}
        for controller, definitions in served.items():
            capability = controller.capabilities()[0]
            if not definitions and capability == "Telo.Callable" and not functions:
                notes.append(
                    f"{controller.name} is left out, since Telo 0.81 refuses a Telo.Callable;"
                    " --functions adds it"
                )
                continue
            if not definitions:
                definitions.append(self._new_definition(controller))
            if len(definitions) == 1 and controller.declared.name is not None:
                self._rename(definitions[0], controller.declared.name, library)
            exported = _list_at(map_at(library, "exports"), "kinds")
            exported += [name for name in map(_name, definitions) if name not in exported]
            use = "call" if capability == "Telo.Invocable" else "dependency"
            slots[controller.target] = {"kind": f"Self.{_name(definitions[0])}", "use": use}
        for controller, definitions in served.items():
            for definition in definitions:
                capability = _settle_capability(definition.data, controller)
                self._locate(definition, controller, sample)
                _merge(definition, controller.derive(capability, slots))
            notes += controller.notes
        for folder in self._folders:
            pattern = f"{glob.escape(folder.removeprefix('./'))}/**"
            files = [str(each).removeprefix("./") for each in _list_at(library, "files")]
            if not any(each.endswith("**") and pattern.startswith(each[:-2]) for each in files):
                library["files"].append(pattern)
        return list(dict.fromkeys(notes))

    def _new_definition(self, controller: Controller) -> Document:
        maps = [each for each in self.documents if isinstance(each.data, dict)]
        if controller.kind in map(_name, maps):
            raise ManifestError(
                f"the name {controller.kind} is taken; give {controller.name} another"
                " with @telo.definition(name=...)"
            )
        return self._add({"kind": "Telo.Definition", "metadata": {"name": controller.kind}})

    def _rename(self, definition: Document, name: str, library: dict[str, Any]) -> None:
        old, map_at(definition.data, "metadata")["name"] = _name(definition), name
        if old != name and old in (kinds := _list_at(map_at(library, "exports"), "kinds")):
            kinds[kinds.index(old)] = name

    def _locate(
        self, definition: Document, controller: Controller, sample: list[re.Match[str]]
    ) -> None:
        """A candidate that is there stays, since it may be for one platform or another kernel."""
        listed = _list_at(definition.data, "controllers")
        own = [each for each in _bridged(definition) if unquote(each[2]) == controller.name]
        folders = [unquote(each[1]) for each in own or sample]
        fragment = quote(controller.name, safe="")
        if self._bundle is not None and not (
            folders and all(f"{each}/".startswith(f"{self._bundle}/") for each in folders)
        ):
            folders, wanted = [self._bundle], [node_candidate(self._bundle, controller.name)]
        elif own or sample:
            wanted = [f"{each[0].rpartition('#')[0]}#{fragment}" for each in own or sample]
        else:
            folders = [self._default_folder()]
            wanted = [node_candidate(folders[0], controller.name)]
        listed[:] = [
            each for each in listed if each in wanted or not _CANDIDATE.fullmatch(str(each))
        ]
        listed += [each for each in wanted if each not in listed]
        self._folders |= dict.fromkeys(folders)

    def _default_folder(self) -> str:
        """A bundle that is listed for a native kernel serves the Node kernel too."""
        listed = [each for it in self._of_kind("Telo.Definition") for each in _candidates(it)]
        if found := next(filter(None, map(_LIBRARY.match, listed)), None):
            return unquote(found[1])
        return f"./native/{'_'.join(re.findall('[a-z0-9]+', self._name.lower())) or 'bundle'}"

    def orphans(self, controllers: list[Controller]) -> list[str]:
        """The kinds that look in this source's bundle for a controller that it lacks."""
        names = {each.name for each in controllers}
        return [
            _name(definition)
            for definition in self._of_kind("Telo.Definition")
            if any(
                unquote(each[1]) in self._folders and unquote(each[2]) not in names
                for each in _bridged(definition)
            )
        ]


def _settle_capability(data: dict[str, Any], controller: Controller) -> str:
    possible = controller.capabilities()
    if "extends" in data and "capability" not in data:
        return possible[0]
    if data.get("capability") not in possible:
        data["capability"] = possible[0]
    if data["capability"] == "Telo.Sink":
        data.setdefault("extends", "Telo.LogSink")
    return str(data["capability"])


def _merge(definition: Document, derived: dict[str, Any]) -> None:
    data, merge = definition.data, Merge(definition.marked)
    merge.notes(map_at(data, "metadata"), derived["metadata"], ("metadata",))
    if data.get("capability") == "Telo.Sink" and "properties" in derived["schema"]:
        for key in map_at(data, "schema").get("properties", {}).keys() & SINKS_KEYS:
            derived["schema"]["properties"].setdefault(key, {})
    data["schema"] = merge.schema(data.get("schema"), derived["schema"], ("schema",))
    for key in ("status", "inputType", "outputType"):
        _merge_type(data, key, derived.get(key, {}), merge)
    if "params" in derived:
        written = {
            each.get("name"): each for each in _list_at(data, "params") if isinstance(each, dict)
        }
        data["params"] = []
        for index, each in enumerate(derived["params"]):
            old = {k: v for k, v in written.get(each["name"], {}).items() if k != "optional"}
            schema = merge.schema(old.get("schema"), each["schema"], ("params", index, "schema"))
            data["params"].append(old | each | {"schema": schema})
        returns = map_at(data, "returns")
        returns["schema"] = merge.schema(
            returns.get("schema"), derived["returns"], ("returns", "schema")
        )
    merge.throws(data, derived["throws"])
    definition.to_mark = merge.to_mark


def _merge_type(data: dict[str, Any], key: str, derived: Schema, merge: Merge) -> None:
    """It goes once nothing is left of it."""
    stated = data.get(key, {} if key == "status" else {"kind": "Telo.JsonSchema"})
    # A type that is named, here or in another module, is the author's own choice.
    if not isinstance(stated, dict) or ("kind" in stated and "name" in stated):
        return
    if "kind" in stated:
        before = stated.get("schema")
        after = merge.schema(before, derived, (key, "schema"))
        stated = stated | {"schema": after}
    else:
        # Without a keyword that Telo knows, it is a map of fields' schemas.
        before = stated if key == "status" or not derived or "type" in stated else {}
        stated = after = merge.schema(before, derived, (key,))
    if after:
        data[key] = stated
    elif before:
        del data[key]
