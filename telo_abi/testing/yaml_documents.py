"""YAML 1.2, read by ruamel.yaml into the plain values that Telo's own loader gives."""

from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

# Takes a tag that is not YAML's own, the value that it marks, and its line.
OnTag = Callable[[str, Any, int], Any]

_CORE = "tag:yaml.org,2002:"
_MOST_VALUES = 16 * 1024 * 1024  # Each takes a byte or more of a message.


class _Constructor(SafeConstructor):
    on_tag: OnTag

    def flatten_mapping(self, node: Any) -> Any:
        """Every key is text, as in JSON."""
        seen = set()
        for key, _ in node.value if node.merge is None else ():
            if not isinstance(key, ScalarNode):
                raise ValueError(f"line {key.start_mark.line + 1} has a key that is not text")
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"the key {key.value!r} is given twice, at line {line}")
            seen.add(key.value)
            if key.tag != f"{_CORE}merge":
                key.tag = f"{_CORE}str"
        return super().flatten_mapping(node)

    def number(self, node: ScalarNode) -> Any:
        """The library keeps two of version 1.1's spellings, `1_000` and `0b1`, which are text."""
        if "_" in node.value or node.value.lstrip("+-").startswith("0b"):
            return node.value
        return SafeConstructor.yaml_constructors[node.tag](self, node)

    def tagged(self, node: Node) -> Any:
        """Any tag that is not in the core schema."""
        if isinstance(node, ScalarNode):
            value = node.value
        elif isinstance(node, MappingNode):
            value = self.construct_mapping(node, deep=True)
        else:
            value = self.construct_sequence(node, deep=True)
        return self.on_tag(str(node.tag), value, node.start_mark.line + 1)


for _name in ("timestamp", "value", "merge"):
    _Constructor.add_constructor(_CORE + _name, SafeConstructor.construct_yaml_str)
for _name in ("int", "float"):
    _Constructor.add_constructor(_CORE + _name, _Constructor.number)
_Constructor.add_constructor(None, _Constructor.tagged)


def _size(value: Any, known: dict[int, int]) -> int:
    """How many values it holds once its aliases are written out."""
    if isinstance(value, dict | list) and id(value) not in known:
        members = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(each, known) for each in members)
    return known.get(id(value), 1)


def read_yaml(content: bytes, on_tag: OnTag) -> list[Any]:
    """Each document that is not empty. Raises ValueError, with a cause that follows a name."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.composer.warn_double_anchors = False
    constructor = yaml.constructor
    constructor.on_tag = on_tag
    try:
        nodes = [node for node in yaml.compose_all(content) if node.value != "" or node.style]
        documents = list(map(constructor.construct_document, nodes))
        if _size(documents, {}) > _MOST_VALUES:
            raise ValueError("its aliases expand to more than a message can hold")
    except RecursionError:
        raise ValueError("it is nested too deeply, or holds itself") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(f"it is not valid YAML{place}: {error.problem}") from None
    except (YAMLError, LookupError, AssertionError) as error:
        if getattr(error, "encoding", None) == "utf-8":
            raise ValueError("it is not UTF-8; save it as UTF-8") from None
        raise ValueError(f"it is not valid YAML: {str(error).splitlines()[0]}") from None
    return documents
