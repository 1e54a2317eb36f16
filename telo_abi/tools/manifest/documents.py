"""The documents of a telo.yaml. One whose data does not change keeps every byte."""

import difflib
import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq, TaggedScalar
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from telo_abi.tools.manifest.errors import ManifestError
from telo_abi.tools.manifest.merging import Path, Tagged

MARK = "# derived"
_AT_THE_END = re.compile(rf"[ \t]+{MARK}[ \t]*$")
# What every version of YAML reads as text without quotes.
_PLAIN = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z_$][\w .,;'()/$-]*(?<! )|oci://[\w./@-]+",
    re.ASCII,
)


def split(text: str) -> list["Document"]:
    """YAML lets a line begin with `---` only where a document does."""
    documents, line = [], 0
    for part in re.split(r"(?m)^(?=---(?:\s|$))", text):
        documents.append(Document(part, line))
        line += part.count("\n")
    return documents


def same(left: Any, right: Any) -> bool:
    """Equal, with `true` apart from `1`."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    both_nan = left != left and right != right
    return both_nan or (left == right and isinstance(left, bool) == isinstance(right, bool))


class Document:
    """`data` is plain, and may be changed. `rewritten` then gives the text for it."""

    def __init__(self, text: str, first_line: int = 0) -> None:
        self.text = text
        # Comments after the `---` are kept as they are, which the library would not do.
        head = re.match(r"(?:---[ \t]*(?:#.*)?\n)?(?:[ \t]*(?:[#%].*)?\n)*", text)
        self._head, self._body = text[: head.end()], text[head.end() :]  # type: ignore[union-attr]
        self._yaml = _yaml_like(self._body)
        try:
            self._node = self._yaml.load(self._body)
            self.data: Any = _plain(self._node)
        except MarkedYAMLError as error:
            line = first_line + self._head.count("\n") + getattr(error.problem_mark, "line", 0) + 1
            raise ManifestError(f"it is not valid YAML, at line {line}: {error.problem}") from None
        except (YAMLError, ValueError, RecursionError) as error:
            raise ManifestError(f"it is not valid YAML: {str(error).splitlines()[0]}") from None
        self._unmarked = self._body.split("\n")
        lines = [*_lines(self._node)]
        self.marked: set[Path] = {
            path for path, line in lines if _AT_THE_END.search(self._unmarked[line])
        }
        for _, line in lines:
            self._unmarked[line] = _AT_THE_END.sub("", self._unmarked[line])
        self.to_mark: set[Path] = set()

    def rewritten(self) -> str:
        """The library never sees our marks, since it misplaces them when a shape changes."""
        if same(self.data, _plain(self._node)):
            return self.text
        old = self._unmarked
        node = _synced(self._yaml.load("\n".join(old)), self.data)
        for path in self.to_mark:
            _in_block_style(node, path[:-1])
        output = io.StringIO()
        self._yaml.dump(node, output)
        dumped = output.getvalue().split("\n")
        for as_written in (True, False):
            new = _spaced_like(old, dumped) if as_written else dumped
            lines = list(_with_lost_comments(old, new, indented=as_written))
            for path, line in _lines(self._yaml.load("\n".join(lines))):
                lines[line] += f"  {MARK}" if path in self.to_mark else ""
            if same(_plain(self._yaml.load(body := "\n".join(lines))), self.data):
                return self._head + body
        raise ManifestError("its layout could not be kept; write its anchors out in full")


def _yaml_like(body: str) -> YAML:
    """Set to indent as this text does."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    yaml.explicit_start = body.startswith("---")
    mapping = re.search(r"(?m)^\w.*:\n( +)\w", body)
    sequence = re.search(r"(?m)^( *)\w.*:\n\1( *)- ", body)
    offset = len(sequence[2]) if sequence else 2
    yaml.indent(mapping=len(mapping[1]) if mapping else 2, sequence=offset + 2, offset=offset)
    return yaml


def _plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _plain(each) for key, each in node.items()}
    if isinstance(node, list):
        return [_plain(each) for each in node]
    if isinstance(node, TaggedScalar):
        return Tagged(str(node.tag), node.value)
    return bool(node) if isinstance(node, ScalarBoolean) else node


def _lines(node: Any, path: Path = ()) -> Iterator[tuple[Path, int]]:
    """The line of each key that has one to itself."""
    if isinstance(node, CommentedMap | CommentedSeq) and not node.fa.flow_style():
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(node, dict) and key in (node.lc.data or ()):
                yield (*path, key), node.lc.key(key)[0]
            yield from _lines(each, (*path, key))


def _new(data: Any) -> Any:
    if isinstance(data, dict):
        return CommentedMap((_new(key), _new(each)) for key, each in data.items())
    if isinstance(data, Tagged):
        return TaggedScalar(data.value, '"', data.tag)
    if isinstance(data, list):
        items = CommentedSeq(map(_new, data))
        if len(str(data)) < 70 and not any(isinstance(each, dict | list) for each in data):
            items.fa.set_flow_style()
        return items
    return (
        DoubleQuotedScalarString(data) if type(data) is str and not _PLAIN.fullmatch(data) else data
    )


def _synced(node: Any, data: Any) -> Any:
    """The node changed to hold the data, or a new one if others may share it."""
    if same(_plain(node), data):
        return node
    is_shared = getattr(getattr(node, "anchor", None), "value", None) or getattr(
        node, "merge", None
    )
    if isinstance(node, CommentedMap) and isinstance(data, dict) and node and not is_shared:
        for key in [key for key in node if key not in data]:
            del node[key]
            node.ca.items.pop(key, None)
        for key, each in data.items():
            if key in node:
                node[key] = _synced(node[key], each)
            else:
                node[_new(key)] = _new(each)
        inside = [each for each in node.values() if isinstance(each, CommentedMap | CommentedSeq)]
        if any(each and not each.fa.flow_style() for each in inside):
            node.fa.set_block_style()
        return node
    if (
        isinstance(node, list)
        and isinstance(data, list)
        and 0 < len(node) <= len(data)
        and not is_shared
    ):
        for index, each in enumerate(data[: len(node)]):
            node[index] = _synced(node[index], each)
        node.extend(map(_new, data[len(node) :]))
        return node
    return _new(data)


def _in_block_style(node: Any, path: Path) -> None:
    """A comment cannot stand inside `{...}` on one line."""
    for step in (*path, None):
        node.fa.set_block_style()
        node = node if step is None else node[step]


def _spaced_like(old: list[str], new: list[str]) -> list[str]:
    """The library writes `{ a: b }` as `{a: b}`."""

    def tight(line: str) -> str:
        return re.sub(r"(?<=[{\[]) +|(?<=\S) +(?=[}\]#])", "", line)

    written = {tight(line): line for line in old}
    return [written.get(tight(line), line) for line in new]


def _with_lost_comments(old: list[str], new: list[str], indented: bool) -> Iterator[str]:
    """The library hangs a comment on the key before it, and drops it with that key."""
    kept = {line.strip() for line in new}
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from new[new_start:new_end]
        for line in old[old_start:old_end]:
            if line.lstrip().startswith("#") and line.strip() not in kept:
                yield line if indented else line.lstrip()
