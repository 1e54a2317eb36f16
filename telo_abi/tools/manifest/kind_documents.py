"""The document of one kind, brought into line with what the code says of it."""

from typing import Any

from telo_abi.authoring.json_schemas.keywords import Schema
from telo_abi.runtime.loading.descriptions import SINKS_KEYS
from telo_abi.runtime.loading.interfaces import InterfaceDescription
from telo_abi.tools.manifest.definitions import Controller
from telo_abi.tools.manifest.documents import Document
from telo_abi.tools.manifest.library import list_at
from telo_abi.tools.manifest.merging import Merge, map_at


def settle_capability(
    definition: Document, controller: Controller, interface: InterfaceDescription | None
) -> str:
    data = definition.data
    possible = [interface.capability] if interface else controller.capabilities()
    if "extends" in data and "capability" not in data:
        return possible[0]
    if data.get("capability") not in possible:
        data["capability"] = possible[0]
    return str(data["capability"])


def settle_parent(definition: Document, parent: str | None) -> None:
    """One that the author wrote may be a narrower kind, or the same one under another alias."""
    if "extends" in definition.data and ("extends",) not in definition.marked:
        return
    if parent is None:
        definition.data.pop("extends", None)
    else:
        definition.data["extends"] = parent
        definition.to_mark.add(("extends",))


def merge_into(definition: Document, derived: dict[str, Any]) -> None:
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
            each.get("name"): each for each in list_at(data, "params") if isinstance(each, dict)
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
    definition.to_mark |= merge.to_mark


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
