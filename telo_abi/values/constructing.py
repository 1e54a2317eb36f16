"""A record's loader, written out as source. It is on the path of every typed call.

Names and keys reach the source only through `repr`, or as the names of a real function's
parameters.
"""

import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from telo_abi.values import forms
from telo_abi.values._codec import plain_loader
from telo_abi.values.forms import Form
from telo_abi.values.hint_errors import Load, Place, fail, mismatch, unquoted
from telo_abi.values.leaves import keep
from telo_abi.values.records import is_named_tuple, is_typed_dict, library_of


def _refuse(error: Exception, value: Any, place: Place) -> NoReturn:
    """The class's own validation has spoken. attrs adds the attribute and the value to its text."""
    text = error.args[0] if len(error.args) > 1 and isinstance(error.args[0], str) else str(error)
    fail(unquoted(text, value), place)


_HELPERS = {"fail": fail, "mismatch": mismatch, "refuse": _refuse, "new": object.__new__}


def define(title: str, parameters: str, lines: list[str], names: dict[str, Any]) -> Any:
    """A function with this body, which sees `names`."""
    source = "\n    ".join([f"def function({parameters}):", *lines])
    exec(compile(source, f"<telo_abi: {title}>", "exec"), names)
    return names["function"]


def unchanged_type(form: Form) -> type | None:
    """A value of this very type needs no call."""
    while isinstance(form, forms.Alias):
        form = form.inner
    if isinstance(form, forms.Union):
        hints = [member.hint for member in form.members if isinstance(member, forms.Scalar)]
        return next((each for each in hints if each is not float or int not in hints), None)
    return form.hint if isinstance(form, forms.Scalar) else None


def record_loader(record: forms.Record, loader_of: Callable[[Form], Load]) -> Load:
    kind = record.kind
    fields = [(field, form) for field, form in record.fields if field.parameter is not None]
    parameters = [field.name if library_of(kind) else field.parameter for field, _ in fields]
    function = _constructor(kind, parameters)
    defaults = _defaults(function) if function else {}
    if any(not field.required and field.parameter not in defaults for field, _ in fields):
        function = None
    names: dict[str, Any] = {**_HELPERS, "kind": kind, "init": function}
    lines = ["if type(value) is not dict: mismatch('a map', value, place)"]
    lines += [] if function else ["given = {}"]
    for index, (field, form) in enumerate(fields):
        target = f"v{index}" if function else f"given[{parameters[index]!r}]"
        load = names[f"load{index}"] = loader_of(form)
        same = names[f"same{index}"] = unchanged_type(form)
        for position, key in enumerate(field.keys):
            lines += [f"{'elif' if position else 'if'} {key!r} in value:"]
            lines += [f"    {target} = value[{key!r}]"]
            if load is not keep:
                test = f"if type({target}) is not same{index}: " if same else ""
                lines += [f"    {test}{target} = load{index}({target}, (place, {key!r}))"]
        if field.required:
            lines += [f"else: fail({f'the field {field.key!r} is missing'!r}, place)"]
        elif function:
            names[f"default{index}"] = defaults[field.parameter]
            lines += [f"else: {target} = default{index}"]
    if is_typed_dict(kind):
        names["taken"] = {key for field, _ in fields for key in field.keys}
        lines += ["if len(value) > len(given):"]
        lines += ["    given |= {key: each for key, each in value.items() if key not in taken}"]
        lines += ["return given"]
    else:
        lines += ["try:", *(f"    {line}" for line in _construction(kind, function, parameters))]
        lines += ["except (TypeError, ValueError) as error: refuse(error, value, place)"]
    made: Load = define(f"load {kind.__qualname__}", "value, place=None", lines, names)
    is_flat = all(names[f"same{n}"] or names[f"load{n}"] is keep for n in range(len(fields)))
    if not (function and is_flat and _only_stores(function) and _sets_plainly(kind, parameters)):
        return made
    stores = [
        (field.key, sys.intern(str(field.parameter)), names[f"same{n}"])
        + (() if field.required else (defaults[field.parameter],))
        for n, (field, _) in enumerate(fields)
    ]
    return plain_loader(kind, made, tuple(stores))


def _sets_plainly(kind: Any, names: list[str | None]) -> bool:
    """No code of the author's, which might refuse a value, runs when these are set."""
    held = [getattr(kind, str(name), None) for name in names]
    setters = [each for each in held if hasattr(type(each), "__set__")]
    is_slots = all(isinstance(each, types.MemberDescriptorType) for each in setters)
    return is_slots and kind.__setattr__ is object.__setattr__


def _constructor(kind: Any, parameters: list[str | None]) -> types.FunctionType | None:
    """The one Python function that calling the class runs, if it takes just these."""
    if is_named_tuple(kind) and kind.__init__ is object.__init__:
        function = kind.__new__
    elif kind.__new__ is object.__new__:
        function = kind.__init__
    else:
        return None
    if type(kind).__call__ is not type.__call__ or not isinstance(function, types.FunctionType):
        return None
    code = function.__code__
    taken = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return function if set(taken) == set(parameters) else None


def _defaults(function: types.FunctionType) -> dict[str | None, Any]:
    """Passing one of these is the same as leaving it out, for a default factory too."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return dict([*defaults, *(function.__kwdefaults__ or {}).items()])


def _only_stores(function: types.FunctionType) -> bool:
    """Whether it is `self.a = a` for each parameter and no more, as most dataclasses' are."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    stores = [f"{names[0]}.{name} = {name}" for name in names[1:]]
    plain = define("a plain constructor", ", ".join(names), stores or ["pass"], {}).__code__
    return bool((code.co_code, code.co_names) == (plain.co_code, plain.co_names))


def _construction(
    kind: Any, function: types.FunctionType | None, parameters: list[str | None]
) -> list[str]:
    if function is None:
        return ["return kind(**given)"]
    code = function.__code__
    taken = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    arguments = ", ".join(
        ("" if position < code.co_argcount else f"{name}=") + f"v{parameters.index(name)}"
        for position, name in enumerate(taken)
        if position
    )
    if is_named_tuple(kind):
        return [f"return init(kind, {arguments})"]
    if _only_stores(function):
        stores = [f"made.{name} = v{parameters.index(name)}" for name in taken[1:]]
        return ["made = new(kind)", *stores, "return made"]
    # The interpreter inlines this call, as it cannot one that goes through the class.
    return ["made = new(kind)", f"init(made, {arguments})", "return made"]
