"""How to call an author's function: decided once, at Bind, from its parameters and hints."""

import inspect
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from telo_abi.errors import INVALID, Error, summary
from telo_abi.values.convert import camel, converter
from telo_abi.values.errors import INPUT_INVALID, FrameError

Convert = Callable[[Any], Any]

_SUPPLIED = ("config", "ctx")
_EMPTY = inspect.Parameter.empty
_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def place_of(function: Any) -> str:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", repr(function))
    return name if code is None else f"{name} ({code.co_filename}:{code.co_firstlineno})"


class Signature:
    """`config` and `ctx` are supplied by name. The other parameters take the call's values."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        inner = inspect.unwrap(function)
        self.is_generator = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        parameters = list(_inspect(function).parameters.values())
        if is_method and parameters and parameters[0].kind not in _STARRED:
            del parameters[0]
        named = [each for each in parameters if each.kind not in _STARRED]
        self.supplied = {each.name: each for each in named if each.name in _SUPPLIED}
        self.values = [each for each in named if each.name not in _SUPPLIED]
        self.takes_any = any(each.kind is inspect.Parameter.VAR_KEYWORD for each in parameters)
        self.positional = bool(self.values) and parameters[0] is self.values[0]
        self.positional = self.positional and parameters[0].kind is not parameters[0].KEYWORD_ONLY
        config = self.supplied.get("config")
        self.convert_config = None if config is None else self.converter(config)

    def invalid(self, why: str) -> Error:
        return Error(INVALID, f"{place_of(self.function)} {why}")

    def converter(self, parameter: inspect.Parameter) -> Convert | None:
        if parameter.annotation is _EMPTY:
            return None
        # One hint at a time, since another may name something imported only for type checking.
        holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
        names = getattr(inspect.unwrap(self.function), "__globals__", {})
        try:
            return converter(typing.get_type_hints(holder, names, include_extras=True)["it"])
        except Exception as error:
            why = f"has a hint for `{parameter.name}` that cannot be used: {summary(error)}"
            raise self.invalid(why) from None

    def require_at_most(self, count: int, what: str) -> None:
        for extra in self.values[count:]:
            if extra.default is _EMPTY:
                raise self.invalid(f"has a parameter `{extra.name}`, but is given only {what}")


def _inspect(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        return inspect.signature(function)


class Arguments:
    """Turns a callable's map of arguments into keywords."""

    def __init__(self, signature: Signature) -> None:
        self._takes_any = signature.takes_any
        self._required = [each.name for each in signature.values if each.default is _EMPTY]
        self._by_key = {}
        for each in signature.values:
            if each.kind is each.POSITIONAL_ONLY:
                raise signature.invalid(f"takes `{each.name}` by position, but is called by name")
            how = (each.name, signature.converter(each), each.default is not _EMPTY)
            self._by_key[camel(each.name)] = self._by_key[each.name] = how

    def __call__(self, args: Any) -> dict[str, Any]:
        if not isinstance(args, dict):
            raise FrameError(INPUT_INVALID, "expected a map of arguments", "")
        keywords = {}
        for key, value in args.items():
            if key not in self._by_key:
                if not (self._takes_any and isinstance(key, str)):
                    raise FrameError(INPUT_INVALID, "there is no such parameter", _pointer(key))
                keywords[key] = value
                continue
            name, convert, has_default = self._by_key[key]
            try:
                keywords[name] = value if convert is None else convert(value)
            except FrameError as error:
                # The kernel sends null for an optional argument that was left out.
                if value is not None or not has_default:
                    raise FrameError(error.code, error.reason, _pointer(key) + error.path) from None
        for name in self._required:
            if name not in keywords:
                raise FrameError(INPUT_INVALID, f"the argument {camel(name)!r} is missing", "")
        return keywords


def _pointer(key: object) -> str:
    return "/" + str(key).replace("~", "~0").replace("/", "~1")
