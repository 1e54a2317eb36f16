"""The JSON and YAML that `telo-py run` is given."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import click
import yaml

Need = Callable[..., object]

_YAML = "tag:yaml.org,2002:"
_MOST_VALUES = 16 * 1024 * 1024  # Each takes a byte or more of a message.
_NEED = {
    "fields": dict,
    "sensitive": list,
    "version": str,
    "features": list,
    "parameters": dict,
    "port": int,
}
# YAML 1.2's core schema. PyYAML's own is 1.1's, where `no` is false and `12:30` is 750.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?((\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",  # noqa: E501
    "merge": r"<<",
}


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is given twice")
        members[key] = value
    return members


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    need: Need | None = None

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        _without_repeats((key.value, None) for key in keys)
        for key in keys:
            key.tag = key.tag if key.tag == f"{_YAML}merge" else f"{_YAML}str"
        return node

    def whole_number(self, node: Any) -> int:
        return int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)

    def fulfilment(self, node: Any) -> object:
        if self.need is None:
            raise ValueError("!need belongs in the configuration")
        members = {str(key): each for key, each in self.construct_mapping(node, True).items()}
        for key in ("fields", *members):
            if not isinstance(members.get(key), _NEED.get(key, ())):
                forms = ", ".join(f"{name} ({kind.__name__})" for name, kind in _NEED.items())
                raise ValueError(f"a !need has a wrong or missing `{key}`; it takes {forms}")
        if unknown := [it for it in members.get("sensitive", ()) if it not in [*members["fields"]]]:
            raise ValueError(f"a !need marks {unknown[0]!r} as sensitive, and has no such field")
        return self.need(**members)

    def other_tag(self, node: Any) -> None:
        line = node.start_mark.line + 1
        raise ValueError(f"line {line} has the tag {node.tag}; write a literal value instead")


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_YAML + _name, re.compile(f"(?:{_pattern})\\Z"), None)
_Loader.add_constructor(f"{_YAML}int", _Loader.whole_number)
_Loader.add_constructor("!need", _Loader.fulfilment)
_Loader.add_constructor(None, _Loader.other_tag)


def _json(content: bytes | str) -> Any:
    return json.loads(content, object_pairs_hook=_without_repeats)


def _size(value: Any, known: dict[int, int]) -> int:
    """How many values it holds once its aliases are written out."""
    if isinstance(value, dict | list) and id(value) not in known:
        members = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(each, known) for each in members)
    return known.get(id(value), 1)


def _yaml(content: bytes, need: Need | None) -> Any:
    loader: Any = _Loader(content)
    loader.need = need
    documents = []
    while loader.check_data():
        documents.append(loader.get_data())
    documents = [each for each in documents if each is not None] or [{}]
    if len(documents) > 1:
        raise ValueError(f"it holds {len(documents)} YAML documents; give one")
    if _size(documents[0], {}) > _MOST_VALUES:
        raise ValueError("its aliases expand to more than a message can hold")
    return documents[0]


def _parse(given: str, need: Need | None) -> Any:
    inline = re.match(r'\s*[{["]|(-?[0-9][0-9.eE+-]*|true|false|null)$', given)
    if inline and not os.path.isfile(given):
        return _json(given)
    content = sys.stdin.buffer.read() if given == "-" else Path(given).read_bytes()
    try:
        # PyYAML refuses some JSON, such as the kind that is indented with tabs.
        return _json(content)
    except json.JSONDecodeError:
        if given.lower().endswith(".json"):
            raise
    return _yaml(content, need)


def read_document(option: str, given: str, need: Need | None = None) -> Any:
    """`given` is a file's path, JSON, or `-` for stdin."""
    try:
        return _parse(given, need)
    except OSError as error:
        why = f"{error.strerror}: {given}"
    except UnicodeError:
        why = f"{given} is not UTF-8; save it as UTF-8"
    except RecursionError:
        why = "it is nested too deeply, or holds itself"
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        why = f"it is not valid YAML{place}: {error.problem}"
    except json.JSONDecodeError as error:
        why = f"it is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except (ValueError, LookupError, yaml.YAMLError) as error:
        why = str(error).partition("\n")[0]
    raise click.BadParameter(why, param_hint=option)
