"""The JSON and YAML that `telo-py run` is given."""

import functools
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

Need = Callable[..., object]

_INLINE = re.compile(r'\s*([{["]|(-?[0-9][0-9.eE+-]*|true|false|null|NaN|-?Infinity)\s*$)')
_NEED = {
    "fields": dict,
    "sensitive": list,
    "version": str,
    "features": list,
    "parameters": dict,
    "port": int,
}


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is given twice")
        members[key] = value
    return members


def _json(content: bytes | str) -> Any:
    unbounded: list[str] = []

    def number(text: str) -> float:
        unbounded.extend([] if math.isfinite(float(text)) else [text])
        return float(text)

    # It is refused only once the whole has parsed, since YAML may begin with such a word.
    value = json.loads(
        content, object_pairs_hook=_without_repeats, parse_constant=number, parse_float=number
    )
    if unbounded:
        raise ValueError(f"it is not valid JSON, whose numbers are finite: it has {unbounded[0]}")
    return value


def _tagged(need: Need | None, tag: str, members: Any, line: int) -> object:
    if tag != "!need":
        raise ValueError(f"line {line} has the tag {tag}; write a literal value instead")
    if need is None:
        raise ValueError("!need belongs in the configuration")
    members = members if isinstance(members, dict) else {}
    for key in ("fields", *members):
        if not isinstance(members.get(key), _NEED.get(key, ())):
            forms = ", ".join(f"{name} ({kind.__name__})" for name, kind in _NEED.items())
            raise ValueError(f"a !need has a wrong or missing `{key}`; it takes {forms}")
    if unknown := [it for it in members.get("sensitive", ()) if it not in [*members["fields"]]]:
        raise ValueError(f"a !need marks {unknown[0]!r} as sensitive, and has no such field")
    return need(**members)


@functools.cache
def _stdin() -> bytes:
    """Kept, so that `--reload` has it again."""
    return sys.stdin.buffer.read()


def _parse(given: str, need: Need | None) -> Any:
    if _INLINE.match(given) and not os.path.isfile(given):
        return _json(given)
    content = _stdin() if given == "-" else Path(given).read_bytes()
    try:
        # The YAML library refuses some JSON, and is far slower.
        return _json(content)
    except json.JSONDecodeError:
        if given.lower().endswith(".json"):
            raise
    from telo_abi.testing.yaml_documents import read_yaml

    documents = read_yaml(content, functools.partial(_tagged, need)) or [{}]
    if len(documents) > 1:
        raise ValueError(f"it holds {len(documents)} YAML documents; give one")
    return documents[0]


def read_document(option: str, given: str, need: Need | None = None) -> Any:
    """`given` is a file's path, JSON, or `-` for stdin."""
    try:
        return _parse(given, need)
    except OSError as error:
        why = f"{error.strerror}: {given}"
    except UnicodeError:
        why = f"{given} is not UTF-8; save it as UTF-8"
    except RecursionError:
        why = "it is nested too deeply"
    except json.JSONDecodeError as error:
        why = f"it is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
    except ValueError as error:
        why = str(error).partition("\n")[0]
    raise click.BadParameter(why, param_hint=option)
