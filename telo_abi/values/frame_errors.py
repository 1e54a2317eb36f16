"""Which fault of a frame is the one to report, and where it is.

The codec has read the frame as plain JSON, and found its syntax good and no member repeated.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

from telo_abi.values.errors import UNDECODABLE, FrameError, pointer_of

# Each visit yields the nodes inside it, in order, each with the steps that lead there.
_Visit = Iterator[tuple[tuple[object, ...], Any]]


class _Fault(Exception):
    """A reason, and the steps from the node being visited."""


def explain(tree: Any) -> NoReturn:
    stack: list[tuple[tuple[object, ...], _Visit]] = [((), _visit(tree))]
    try:
        while stack:
            inner = next(stack[-1][1], None)
            if inner is None:
                stack.pop()
            else:
                stack.append((inner[0], _visit(inner[1])))
    except _Fault as fault:
        path = [step for steps, _ in stack for step in steps] + list(fault.args[1:])
        raise FrameError(UNDECODABLE, fault.args[0], pointer_of(path)) from None
    raise AssertionError("the codec refused a frame in which there is no fault")


def _visit(node: Any) -> _Visit:
    if isinstance(node, float) and abs(node) == float("inf"):
        raise _Fault("this number is too large for a double")
    if isinstance(node, str):
        _check_text(node)
    elif isinstance(node, list):
        yield from (((index,), item) for index, item in enumerate(node))
    elif isinstance(node, dict) and "$telo" not in node:
        for key in sorted(node, key=_javascript_order):
            _check_text(key, key)
            yield (key,), node[key]
    elif isinstance(node, dict):
        if not isinstance(node["$telo"], str) or node.keys() != {"$telo", "value"}:
            raise _Fault("a tagged value has exactly a string `$telo` and a `value`")
        if node["$telo"] == "map":
            yield from _visit_pairs(node["value"])
        else:
            _scalar(node)


def _javascript_order(key: str) -> float:
    is_index = key.isascii() and key.isdigit() and len(key) <= 10 and str(int(key)) == key
    return int(key) if is_index and int(key) < 2**32 - 1 else float("inf")


def _check_text(text: str, *steps: object) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _Fault("a lone surrogate is not text", *steps) from None


def _scalar(node: dict[str, Any]) -> Any:
    from telo_abi.values._codec import decode_tagged

    # No tag has this payload, so the tag is still checked first.
    text = node["value"] if isinstance(node["value"], str) else "?"
    try:
        return decode_tagged(*(each.encode(errors="replace") for each in (node["$telo"], text)))
    except LookupError as error:
        raise _Fault(str(error), "$telo") from None
    except ValueError as error:
        raise _Fault(str(error) if text is node["value"] else "expected text", "value") from None


def _visit_pairs(pairs: Any) -> _Visit:
    if not isinstance(pairs, list):
        raise _Fault("expected a list of pairs", "value")
    seen = set()
    for index, pair in enumerate(pairs):
        if not isinstance(pair, list) or len(pair) != 2:
            raise _Fault("expected a key and a value", "value", index)
        key = pair[0]
        yield ("value", index, 0), key
        if isinstance(key, dict) and key.get("$telo") in ("int", "uint"):
            key = _scalar(key)
        if not isinstance(key, str | int):
            raise _Fault("a key is a string, a bool, an int or a uint", "value", index, 0)
        if (isinstance(key, bool), key) in seen:
            raise _Fault("this key is repeated", "value", index, 0)
        seen.add((isinstance(key, bool), key))
        yield ("value", index, 1), pair[1]
    if all(isinstance(key, str) and key != "$telo" for _, key in seen):
        raise _Fault("a map with only ordinary string keys is written as an object", "value")
