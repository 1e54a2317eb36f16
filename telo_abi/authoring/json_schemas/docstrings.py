"""Descriptions, out of docstrings."""

import ast
import functools
import inspect
import textwrap
from itertools import pairwise
from typing import Any


def description_of(target: Any) -> dict[str, str]:
    """`{"description": ...}` if it has a docstring that its author wrote."""
    text = vars(target).get("__doc__") if isinstance(target, type) else target.__doc__
    # A dataclass or a named tuple that has none is given its signature.
    if not text or text.startswith(f"{getattr(target, '__name__', '')}("):
        return {}
    return {"description": inspect.cleandoc(text)}


@functools.cache
def field_docstrings(kind: type) -> dict[str, str]:
    """The string that follows a field, by the field's name."""
    try:
        statement = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}
    return {
        field.target.id: inspect.cleandoc(after.value.value)
        for field, after in pairwise(getattr(statement, "body", []))
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
        if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
        if isinstance(after.value.value, str)
    }
