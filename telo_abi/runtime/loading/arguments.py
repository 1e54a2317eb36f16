"""From a request's value to a call of the author's function. It is on the hot path."""

import inspect
from collections.abc import Callable
from typing import Any

from telo_abi import codes
from telo_abi.runtime.errors import Error
from telo_abi.runtime.loading.signatures import Convert, Signature
from telo_abi.values.convert import camel
from telo_abi.values.errors import INPUT_INVALID, FrameError, pointer_of
from telo_abi.values.hint_errors import Load, fail

# For each spelling of a parameter: its name, its converter, and whether it has a default.
Parameters = dict[str, tuple[str, Convert | None, bool]]

# Of a method: its position, its loader, its default, and what makes the error for a bad value.
Argument = tuple[int, Load, Any, Callable[[FrameError], Error]]

_NO_DEFAULT = inspect.Parameter.empty
_NEVER_AWAITABLE = frozenset([str, float, int, bool, dict, list, type(None)])


class Composed:
    def __init__(self, first: Convert, then: Convert) -> None:
        self._first = first
        self._then = then

    def run(self, value: Any) -> Any:
        return self._then(self._first(value))


def in_turn(*steps: Convert | None) -> Convert | None:
    """One function that applies those which are there."""
    joined = None
    for step in filter(None, steps):
        joined = step if joined is None else Composed(joined, step).run
    return joined


def parameters_of(signature: Signature) -> Parameters:
    """Refuses a function that could not be called by name."""
    parameters: Parameters = {}
    for each in signature.values:
        if each.kind is each.POSITIONAL_ONLY:
            raise signature.invalid(f"takes `{each.name}` by position, but is called by name")
        how = (each.name, signature.converter(each), each.default is not each.empty)
        parameters[camel(each.name)] = parameters[each.name] = how
    return parameters


class KeywordCall:
    """Calls a callable with its map of arguments as keywords."""

    def __init__(self, function: Callable[..., Any], parameters: Parameters, takes_any: bool):
        self._function = function
        self._by_key = parameters
        self._required = tuple(
            {name: 0 for name, _, optional in parameters.values() if not optional}
        )
        self._takes_any = takes_any

    def run(self, args: Any) -> Any:
        result = self._function(**self._keywords(args))
        if type(result) not in _NEVER_AWAITABLE and hasattr(type(result), "__await__"):
            if inspect.iscoroutine(result):
                result.close()
            message = "the callable returned something to await, but a callable is synchronous"
            raise Error(codes.ERR_FUNCTION_ASYNC, message)
        return result

    def _keywords(self, args: Any) -> dict[str, Any]:
        if not isinstance(args, dict):
            raise FrameError(INPUT_INVALID, "expected a map of arguments", "")
        keywords = {}
        for key, value in args.items():
            how = self._by_key.get(key)
            if how is None:
                if not (self._takes_any and isinstance(key, str)):
                    raise FrameError(INPUT_INVALID, "there is no such parameter", pointer_of([key]))
                keywords[key] = value
                continue
            name, load, has_default = how
            try:
                keywords[name] = value if load is None else load(value)
            except FrameError as error:
                # The kernel sends null for an optional argument that was left out.
                if value is not None or not has_default:
                    path = pointer_of([key]) + error.path
                    raise FrameError(error.code, error.reason, path) from None
        for name in self._required:
            if name not in keywords:
                raise FrameError(INPUT_INVALID, f"the argument {camel(name)!r} is missing", "")
        return keywords


class MethodArguments:
    """One value for each parameter. As in JavaScript, arguments past those are ignored."""

    def __init__(self, arguments: list[Argument]) -> None:
        self._arguments = arguments

    def run(self, body: Any) -> list[Any]:
        args, absent = body["args"], body.get("absent")
        loaded = []
        for argument in self._arguments:
            position, load, default, refusal = argument
            try:
                if position < len(args) and (absent is None or position not in absent):
                    loaded.append(load(args[position], None))
                elif default is not _NO_DEFAULT:
                    loaded.append(default)
                else:
                    fail("it is missing")
            except FrameError as error:
                raise refusal(error) from None
        return loaded


class PositionalCall:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def run(self, values: Any) -> Any:
        return self._function(*values)


class MethodResult:
    """With no `dump`, the method returns nothing."""

    def __init__(self, dump: Load | None, refusal: Callable[[FrameError], Error]) -> None:
        self._dump = dump
        self._refusal = refusal

    def run(self, value: Any) -> Any:
        try:
            return None if self._dump is None else self._dump(value, None)
        except FrameError as error:
            raise self._refusal(error) from None
