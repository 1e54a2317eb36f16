"""Annotations as they were written, and the names that they use."""

import builtins
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any


def own_annotations(kind: Any) -> dict[str, Any]:
    """Those of the class alone, unevaluated where a name is missing."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(kind, format=Format.FORWARDREF)
    else:
        return dict(vars(kind).get("__annotations__", {}))


def return_annotation(function: Any) -> Any:
    """Unevaluated where a name is missing."""
    if not isinstance(function, types.FunctionType | types.MethodType):
        return Any
    stated = own_annotations(function) if sys.version_info >= (3, 14) else function.__annotations__
    return stated.get("return", Any)


def is_alias(hint: Any) -> bool:
    """Made by a `type` statement, or by typing_extensions."""
    return type(hint).__name__ == "TypeAliasType"


class Missing(type):
    """Stands for a name that is not defined, which may not matter, as in `Ref[Pool]`."""

    why: str

    def __getitem__(cls, arguments: Any) -> "Missing":
        # It is no longer the class of that name.
        return Missing("[...]", (), {"why": cls.why})

    def __getattr__(cls, name: str) -> "Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return cls[name]


class Namespace:
    """Where a hint was written: its module, its nearer names, and its type variables' values."""

    def __init__(
        self,
        module: dict[str, Any],
        near: Mapping[str, Any] | None = None,
        variables: Mapping[Any, Any] | None = None,
    ) -> None:
        self.module = module
        self.near: Mapping[str, Any] = near or {}
        self.variables: Mapping[Any, Any] = variables or {}

    @classmethod
    def of(cls, owner: Any, variables: Mapping[Any, Any] | None = None) -> "Namespace":
        """That of a class, a function or an alias."""
        near = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
        if isinstance(owner, type):
            # `date: date = None` must not hide the module's `date`.
            members = {name: each for name, each in vars(owner).items() if _is_hint(each)}
            members = {name: members[name] for name in members.keys() - own_annotations(owner)}
            near = {owner.__name__: owner, **members, **near}
        module = getattr(owner, "__globals__", None) or _module(getattr(owner, "__module__", None))
        return cls(module, near, variables)

    def home_of(self, reference: Any) -> "Namespace":
        """A TypedDict's inherited annotation remembers the module that it came from."""
        module = _module(getattr(reference, "__forward_module__", None))
        extra = getattr(reference, "__extra_names__", None) or {}
        return Namespace(module or self.module, {**self.near, **extra}, self.variables)

    def evaluate(self, text: str) -> Any:
        """The hint that an annotation's text stands for."""
        return eval(text.strip(), {}, typing.cast(Mapping[str, Any], self))

    def __getitem__(self, name: str) -> Any:
        for names in (self.near, self.module, vars(builtins)):
            if name in names:
                return names[name]
        try:
            return _import_for_type_checking(self.module, name)
        except Exception as error:
            return Missing(name, (), {"why": f"the name {name!r} is not defined: {error}"})


def _is_hint(value: Any) -> bool:
    return isinstance(value, type) or is_alias(value) or typing.get_origin(value) is not None


def _module(name: Any) -> dict[str, Any]:
    module = sys.modules.get(name) if isinstance(name, str) else name
    return vars(module) if isinstance(module, types.ModuleType) else {}


def _import_for_type_checking(module: dict[str, Any], name: str) -> Any:
    """Runs the author's one import of this name, leaving the module's own names as they are."""
    import ast
    import linecache

    path = module.get("__file__") or ""
    guarded = [
        statement
        for node in ast.walk(ast.parse("".join(linecache.getlines(path, module))))
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
        for statement in node.body
    ]
    found: dict[str, Any] = {}
    for statement in guarded:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [
                each
                for each in statement.names
                if (each.asname or each.name.partition(".")[0]) == name
            ]
            if statement.names:
                exec(compile(ast.Module([statement], []), path, "exec"), module, found)
    if name not in found:
        raise NameError("define or import it at the top of its module")
    return found[name]


def annotated(hint: Any, notes: Iterable[Any]) -> Any:
    """`Annotated[hint, *notes]`."""
    special: Any = typing.Annotated
    return special[hint, *notes]


def variables_of(generic: Any, arguments: Iterable[Any]) -> dict[Any, Any]:
    """What each of its type variables stands for."""
    parameters = getattr(generic, "__parameters__", None)
    parameters = parameters or getattr(generic, "__type_params__", ())
    if not parameters:
        # `class Index(dict[str, T])` keeps no list of its own.
        bases = filter(
            typing.get_origin, getattr(generic, "__dict__", {}).get("__orig_bases__", ())
        )
        parameters = dict.fromkeys(each for base in bases for each in base.__parameters__)
    return dict(zip(parameters, arguments, strict=False))


def substitute(hint: Any, variables: Mapping[Any, Any]) -> Any:
    """The hint with these type variables filled in."""
    if isinstance(hint, typing.TypeVar):
        return variables.get(hint, hint)
    parameters = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    if not any(each in variables for each in parameters):
        return hint
    return hint[tuple(variables.get(each, each) for each in parameters)]
