"""A source's telo.yaml, brought into line with its controllers."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from telo_abi.authoring.json_schemas.keywords import Schema
from telo_abi.runtime.loading.interfaces import InterfaceDescription, interface_of
from telo_abi.runtime.loading.sources import load_source
from telo_abi.runtime.loading.static_analysis import MANIFEST
from telo_abi.testing.projects import folder_of
from telo_abi.tools.bundle.bridge import node_candidate
from telo_abi.tools.manifest.candidates import BRIDGED, NATIVE, bridged, candidates_of
from telo_abi.tools.manifest.definitions import Controller, derive_abstract
from telo_abi.tools.manifest.documents import Document, split
from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.kind_documents import merge_into, settle_capability, settle_parent
from telo_abi.tools.manifest.library import Library, list_at, name_of
from telo_abi.tools.manifest.merging import map_at


class Update(NamedTuple):
    """A manifest as it is and as it should be, and what is left for its author to do."""

    path: Path
    before: str
    after: str
    notes: list[str]
    # The kinds whose controllers have left the source.
    orphans: list[str]


def manifest_path_for(source: Path) -> Path:
    """Where its telo.yaml belongs."""
    return folder_of(source) / MANIFEST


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
    path = manifest_path_for(source)
    try:
        before = path.read_bytes().decode() if path.exists() else ""
    except UnicodeError:
        raise ManifestError(f"{path} is not UTF-8; save it as UTF-8") from None
    mark = "\ufeff" if before.startswith("\ufeff") else ""
    text = before.removeprefix(mark).replace("\r\n", "\n")
    try:
        module = _Module(documents := split(text), source, controllers, bundle)
        notes = module.update(functions)
        parts = [each.rewritten() for each in documents]
    except ManifestError as error:
        raise ManifestError(f"{path}: {error}") from None
    after = "".join(part.removesuffix("\n") + "\n" for part in parts if part)
    if after.removesuffix("\n") == text.removesuffix("\n"):
        after = before
    else:
        after = mark + (after.replace("\n", "\r\n") if "\r\n" in before else after)
    return Update(path, before, after, notes, module.orphans())


class _Module:
    def __init__(
        self,
        documents: list[Document],
        source: Path,
        controllers: list[Controller],
        bundle: str | None,
    ) -> None:
        self._source = source
        settings = source / "pyproject.toml"
        table = tomllib.loads(settings.read_text("utf-8-sig")) if settings.is_file() else {}
        project = table.get("project", {})
        self._name = str(project.get("name", source.stem))
        kinds = [each.kind for each in controllers]
        kinds += [
            it.kind.partition(".")[2]
            for each in controllers
            for it in each.interfaces
            if not it.source
        ]
        self._library = Library(documents, self._name, str(project.get("version")), kinds)
        self._controllers = controllers
        self._bundle = bundle
        self._folders: dict[str, None] = {}
        self._slots: dict[Any, Schema] = {}
        # Where each alias that an interface needs is imported from.
        self._sources: dict[str, str] = {}
        self._abstracts: dict[str, InterfaceDescription] = {}

    def _serving(self, controller: Controller, names: set[str]) -> list[Document]:
        """The definitions that name it, or else the one that is named after it."""
        definitions = self._library.of_kind("Telo.Definition")
        named = {
            each: {unquote(it.partition("#")[2]) for it in candidates_of(each.data)}
            for each in definitions
        }
        found = [each for each in definitions if controller.name in named[each]]
        alike = [each for each in definitions if name_of(each) == controller.kind]
        if not found and alike and named[alike[0]] & names:
            raise ManifestError(
                f"the kind {controller.kind} has another controller; give {controller.name}"
                " a kind of its own with @telo.definition(name=...)"
            )
        unnamed = [each for each in definitions if named[each] & {"", "default"}]
        return found or alike or (unnamed if len(names) == len(definitions) == 1 else [])

    def update(self, functions: bool) -> list[str]:
        """Changes the documents' data, and gives what the author should know."""
        names, notes = {each.name for each in self._controllers}, []
        served = {each: self._serving(each, names) for each in self._controllers}
        # A project has one bundle. Files beside each other may each have their own.
        ours = [definition for each in served.values() for definition in each]
        ours += self._library.of_kind("Telo.Definition") if self._source.is_dir() else []
        sample: list[re.Match[str]] = next(filter(None, (bridged(it.data) for it in ours)), [])
        for controller, definitions in served.items():
            capability = controller.capabilities()[0]
            if not definitions and capability == "Telo.Callable" and not functions:
                notes.append(
                    f"{controller.name} is left out, since Telo 0.81 refuses a Telo.Callable;"
                    " --functions adds it"
                )
                continue
            if not definitions:
                definitions.append(self._new_definition(controller, controller.kind))
            if len(definitions) == 1 and (name := controller.declared.name):
                self._library.export(name, instead_of=name_of(definitions[0]))
                map_at(definitions[0].data, "metadata")["name"] = name
            use = "call" if capability == "Telo.Invocable" else "dependency"
            self._slots[controller.target] = {"kind": f"Self.{name_of(definitions[0])}", "use": use}
        for controller, definitions in served.items():
            for definition, interface in self._with_interfaces(controller, definitions):
                self._library.export(name_of(definition))
                capability = settle_capability(definition, controller, interface)
                parent = "Telo.LogSink" if capability == "Telo.Sink" else None
                settle_parent(definition, self._kind_of(interface) if interface else parent)
                self._locate(definition, controller, sample)
                merge_into(definition, controller.derive(capability, self._slot_of))
            notes += controller.notes
        self._library.settle_imports(self._sources)
        for folder in self._folders:
            self._library.ship(folder)
        return list(dict.fromkeys(notes))

    def _new_definition(self, controller: Controller, name: str) -> Document:
        if self._library.has(name):
            raise ManifestError(
                f"the name {name} is taken; give {controller.name} another"
                " with @telo.definition(name=...)"
            )
        return self._library.add("Telo.Definition", name)

    def _with_interfaces(
        self, controller: Controller, definitions: list[Document]
    ) -> Iterator[tuple[Document, InterfaceDescription | None]]:
        """A definition extends one kind, so each further interface gets a definition of its own."""
        kinds = {self._kind_of(each): each for each in controller.interfaces}
        stated = [str(each.data.get("extends")) for each in definitions]
        left = [interface for kind, interface in kinds.items() if kind not in stated]
        for definition, parent in zip(definitions, stated, strict=True):
            usual = next(iter(controller.interfaces), None)
            yield definition, kinds.get(parent) or (left.pop(0) if left else usual)
        for each in left:
            name = name_of(definitions[0]) + each.kind.replace(".", "")
            yield self._new_definition(controller, name), each

    def _slot_of(self, target: Any) -> Schema | None:
        if interface := interface_of(target):
            return {"kind": self._kind_of(interface), "use": "dependency"}
        return self._slots.get(target)

    def _kind_of(self, interface: InterfaceDescription) -> str:
        """As this module names it, which then imports it or declares it."""
        alias, _, name = interface.kind.partition(".")
        if interface.source is not None:
            # An import is a resource of the module, so a kind named Cache leaves it no room.
            alias += "Kinds" * self._library.has(alias)
            alias = self._library.alias_for(interface.source, alias)
            self._sources[alias] = interface.source
        elif alias not in self._library.imports and alias != "Telo":
            alias = "Self"
            self._declare(name, interface)
        return f"{alias}.{name}"

    def _declare(self, name: str, interface: InterfaceDescription) -> None:
        if name in self._abstracts and self._abstracts[name].kind == interface.kind:
            return
        found = [each for each in self._library.of_kind("Telo.Abstract") if name_of(each) == name]
        if name in self._abstracts or (not found and self._library.has(name)):
            raise ManifestError(
                f"the name {name} is taken; give the interface {interface.target.__name__} another"
                " `kind`, or its implementation another name with @telo.definition(name=...)"
            )
        self._abstracts[name] = interface
        abstract = found[0] if found else self._library.add("Telo.Abstract", name)
        abstract.data["capability"] = interface.capability
        self._library.export(name)
        merge_into(abstract, derive_abstract(interface, self._slot_of))

    def _locate(
        self, definition: Document, controller: Controller, sample: list[re.Match[str]]
    ) -> None:
        """A candidate that is there stays, since it may be for one platform or another kernel."""
        listed = list_at(definition.data, "controllers")
        own = [each for each in bridged(definition.data) if unquote(each[2]) == controller.name]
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
        listed[:] = [each for each in listed if each in wanted or not BRIDGED.fullmatch(str(each))]
        listed += [each for each in wanted if each not in listed]
        self._folders |= dict.fromkeys(folders)

    def _default_folder(self) -> str:
        """A bundle that is listed for a native kernel serves the Node kernel too."""
        listed = [
            each
            for it in self._library.of_kind("Telo.Definition")
            for each in candidates_of(it.data)
        ]
        if found := next(filter(None, map(NATIVE.match, listed)), None):
            return unquote(found[1])
        return f"./native/{'_'.join(re.findall('[a-z0-9]+', self._name.lower())) or 'bundle'}"

    def orphans(self) -> list[str]:
        """The kinds that look in this source's bundle for a controller that it lacks."""
        names = {each.name for each in self._controllers}
        return [
            name_of(definition)
            for definition in self._library.of_kind("Telo.Definition")
            if any(
                unquote(each[1]) in self._folders and unquote(each[2]) not in names
                for each in bridged(definition.data)
            )
        ]
