"""A controller's Telo.Definition in telo.yaml, read as a contract."""

import functools
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from telo_abi.protocol.shapes import as_name
from telo_abi.runtime.errors import Body, Error
from telo_abi.testing.contracts import Contract
from telo_abi.testing.projects import Listing, spelling
from telo_abi.testing.schemas import UNRESOLVABLE, UNSEEN, issues_of

__tracebackhide__ = True

_FULL_SCHEMA = {"type", "allOf", "anyOf", "oneOf", "$ref"}


@functools.lru_cache(16)
def _parse(content: bytes) -> list[Body]:
    from telo_abi.testing.yaml_documents import read_yaml

    # What `!ref` marks is a name, and what any other tag marks is not ours to evaluate.
    documents = read_yaml(content, lambda tag, value, line: value)
    return [each for each in documents if isinstance(each, dict)]


def _name_of(document: Body) -> str:
    metadata = document.get("metadata")
    return str(metadata.get("name", "")) if isinstance(metadata, dict) else ""


def _fragments(definition: Body) -> set[str]:
    """The controllers that its candidates name. One that names none is chosen by the kind."""
    candidates = definition.get("controllers")
    listed = candidates if isinstance(candidates, list) else []
    return {unquote(str(each).partition("#")[2]) for each in listed}


class _Manifest:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.documents = _parse(path.read_bytes())
        except (OSError, ValueError) as error:
            raise Error(UNRESOLVABLE, f"cannot read {path}: {error}") from None
        modules = self._of_kind("Telo.Library", "Telo.Application")
        self.module = as_name(next(map(_name_of, modules), "") or "Self")
        self.by_name = {_name_of(each): each for each in self.documents if each not in modules}

    def _of_kind(self, *kinds: str) -> list[Body]:
        return [each for each in self.documents if each.get("kind") in kinds]

    def definitions_of(self, listing: Listing, kind: str | None) -> list[Body]:
        """The likeliest definitions whose controller this is."""
        everything = self._of_kind("Telo.Definition")
        if kind is not None:
            return [each for each in everything if _name_of(each) == kind.rpartition(".")[2]]
        spellings = set(map(spelling, listing.names))
        alike = [each for each in everything if spelling(_name_of(each)) in spellings]
        naming = [each for each in everything if _fragments(each) & {*listing.names}]
        unnamed = [each for each in everything if _fragments(each) & {"", "default"}]
        both = [each for each in naming if each in alike]
        return both or naming or alike or (unnamed if listing.is_only and listing.names else [])

    def _local(self, reference: str) -> Body | None:
        module, _, name = reference.rpartition(".")
        return self.by_name.get(name) if module in ("", "Self", self.module) else None

    def _inherited(self, definition: Body | None, key: str, otherwise: Any = None) -> Any:
        """The nearest along `extends`. It is `otherwise` if that leads to another module."""
        for _ in self.documents:
            if definition is None:
                return otherwise
            if key in definition or "extends" not in definition:
                return definition.get(key)
            definition = self._local(str(definition["extends"]))
        return None

    def _type(self, stated: Any) -> Any:
        """The schema of an `inputType` or `outputType`. None for another module's."""
        if isinstance(stated, dict) and {"kind", "name"} <= stated.keys() - {"schema"}:
            stated = stated["name"] if isinstance(stated["name"], str) else stated
        if isinstance(stated, str):
            if (found := self._local(stated)) is None and "." not in stated:
                raise Error(UNRESOLVABLE, f"{self.path} has no type named {stated!r}")
            stated = found and found.get("schema")
        elif isinstance(stated, dict) and isinstance(stated.get("kind"), str):
            stated = stated.get("schema")
        is_map = isinstance(stated, dict) and stated and not _FULL_SCHEMA & stated.keys()
        if is_map and all(isinstance(each, dict) for each in stated.values()):
            closed = {"required": list(stated), "additionalProperties": False}
            return {"type": "object", "properties": stated, **closed}
        return stated

    def _named(self) -> Body:
        """Its own types, by URI."""
        named: Body = {}
        for name, document in self.by_name.items():
            if isinstance(document.get("schema"), dict):
                for module in ("Self", self.module):
                    named[f"telo://{module}/{name}"] = document["schema"]
        return named

    def _seen(self, schema: Any, named: Body) -> Any:
        """Without its references to other modules' types, which then accept anything."""
        if isinstance(schema, list):
            return [self._seen(each, named) for each in schema]
        if not isinstance(schema, dict):
            return schema
        uri = str(schema.get("$ref", "")).partition("#")[0]
        foreign = (
            uri.startswith("telo:") and not uri.startswith("telo://Self/") and uri not in named
        )
        return {k: self._seen(v, named) for k, v in schema.items() if k != "$ref" or not foreign}

    def contract(self, definition: Body) -> Contract:
        """What a kernel would hold a resource of that kind to."""
        kind, named = f"{self.module}.{as_name(_name_of(definition))}", self._named()
        config = definition.get("schema")
        needs_one = "extends" not in definition and definition.get("capability") != "Telo.Callable"
        if needs_one and not (isinstance(config, dict) and config.get("type")):
            raise Error(UNRESOLVABLE, f"{kind} in {self.path} needs a `schema` that has a `type`")
        schemas = {
            "config": config,
            "input_type": self._type(self._inherited(definition, "inputType")),
            "output_type": self._type(self._inherited(definition, "outputType")),
            "status": self._inherited(definition, "status", {}),
            "parameters": _parameters(definition.get("params")),
            "returns": _slot(definition["returns"]) if "returns" in definition else None,
        }
        for schema in filter(None, schemas.values()):
            try:
                issues_of(UNSEEN, schema)
            except Error as error:
                message = f"{kind} in {self.path} has a faulty schema: {error.message}"
                raise Error(UNRESOLVABLE, message) from None
        return Contract(
            **self._seen(schemas, named),
            capability=self._inherited(definition, "capability"),
            kind=kind,
            folder=self.path.parent,
            named=self._seen(named, named),
        )


def _slot(stated: Any) -> Any:
    """The schema of a function's parameter or result."""
    if not isinstance(stated, dict):
        return {}
    schema = stated.get("schema", {})
    if not stated.get("nullable") or not isinstance(schema, dict):
        return schema
    return {
        "anyOf": [schema, {"type": "null"}],
        **{k: v for k, v in schema.items() if k == "$defs"},
    }


def _parameters(stated: Any) -> Body | None:
    if not isinstance(stated, list):
        return None
    named = {str(each.get("name")): each for each in stated if isinstance(each, dict)}
    members = {name: _slot(each) for name, each in named.items()}
    shared = [each.get("$defs", {}) for each in members.values() if isinstance(each, dict)]
    return {
        "type": "object",
        "properties": members,
        "required": [name for name, each in named.items() if not each.get("optional")],
        "additionalProperties": False,
        "$defs": {name: each for defined in shared for name, each in defined.items()},
    }


def contract_of(listing: Listing, kind: str | None) -> Contract | None:
    """None if there is no telo.yaml, or no definition in it for that controller."""
    if listing.manifest is None:
        return None
    manifest = _Manifest(listing.manifest)
    found = manifest.definitions_of(listing, kind) or manifest.definitions_of(listing, None)
    if len(found) > 1:
        kinds = ", ".join(map(_name_of, found))
        message = f"{listing.names[0]} serves several kinds in {manifest.path}; give the `kind`"
        raise Error(UNRESOLVABLE, f"{message}, one of {kinds}")
    return manifest.contract(found[0]) if found else None
