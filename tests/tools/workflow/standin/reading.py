"""Prints what the stand-in for `telo` needs of an application's manifest."""

import json
import os
import sys
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[4]))
from tests.bridge.support import give_sdk


class Loader(yaml.SafeLoader):
    pass


def evaluated(loader, node):
    """An expression is `ports.NAME` or `variables.NAME`, which the first document declares."""
    group, name = node.value.split(".")
    declared = application[group][name]
    value = os.environ.get(declared["env"], declared.get("default"))
    return int(value) if group == "ports" else value


Loader.add_constructor("!ref", lambda loader, node: node.value)
Loader.add_constructor("!cel", evaluated)
manifest = Path(sys.argv[1])
documents = yaml.load_all(manifest.read_text(), Loader)
application = next(documents)
module = manifest.parent / application["imports"]["Python"]
_, *definitions = yaml.load_all((module / "telo.yaml").read_text(), Loader)
candidates = {each["metadata"]["name"]: each["controllers"][0] for each in definitions}
resources = []
for each in documents:
    path, controller = candidates[each.pop("kind").removeprefix("Python.")].split("#")
    resources.append([controller, {"name": each.pop("metadata")["name"], **each}])
bundle = give_sdk((module / path.partition("path=")[2]).parent.resolve())
print(
    json.dumps({"bundle": str(bundle), "resources": resources, "targets": application["targets"]})
)
