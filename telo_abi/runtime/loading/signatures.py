"""How to call an author's function: decided once, at Bind, from its parameters and hints."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from telo_abi.runtime.errors import INVALID, Error, summary
from telo_abi.values import convert, forms
from telo_abi.values.annotations import Namespace
from telo_abi.values.dumpers import dumper
from telo_abi.values.forms import Form
from telo_abi.values.hint_parser import read

Convert = Callable[[Any], Any]

_SUPPLIED = ("config", "ctx")
_EMPTY = inspect.Parameter.empty
_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def place_of(function: Any) -> str:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    name = getattr(function, "__qualname__", repr(function))
    return name if code is None else f"{name} ({code.co_filename}:{code.co_firstlineno})"


def is_method(target: type, name: str) -> bool:
    """Whether that function of the class takes `self`."""
    return not isinstance(inspect.getattr_static(target, name), staticmethod | classmethod)


class Signature:
    """`config` and `ctx` are supplied by name. The other parameters take the call's values."""

    def __init__(self, function: Callable[..., Any], *, is_method: bool) -> None:
        self.function = function
        self.is_async: bool = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        inner = inspect.unwrap(function)
        self.is_generator: bool = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(
            inner
        )
        self._stated = _inspect(function)
        self._names = Namespace.of(inner)
        parameters = list(self._stated.parameters.values())
        if is_method and parameters and parameters[0].kind not in _STARRED:
            del parameters[0]
        named = [each for each in parameters if each.kind not in _STARRED]
        self.supplied: dict[str, inspect.Parameter] = {
            each.name: each for each in named if each.name in _SUPPLIED
        }
        self.values: list[inspect.Parameter] = [
            each for each in named if each.name not in _SUPPLIED
        ]
        self.takes_any: bool = any(
            each.kind is inspect.Parameter.VAR_KEYWORD for each in parameters
        )
        # How many values it takes by position, before any `config` or `ctx`. None: any number.
        self.leading_positions: int | None = _leading_positions(parameters)
        self.positional: bool = bool(self.values) and self.values[0] is parameters[0]
        self.positional = self.positional and self.leading_positions != 0
        config = self.supplied.get("config")
        self.config_form: Form | None = None if config is None else self.form(config)
        self.convert_config: Convert | None = None if config is None else self.converter(config)

    def invalid(self, why: str) -> Error:
        """The error that refuses this function, and says where it is."""
        return Error(INVALID, f"{place_of(self.function)} {why}")

    def form(self, parameter: inspect.Parameter) -> forms.Form:
        """What a parameter's hint means."""
        return self.read(parameter.annotation)

    def result_form(self) -> forms.Form:
        """What the return hint means."""
        return self.read(self._stated.return_annotation)

    def result_converter(self) -> Convert | None:
        """What to apply to a result, once awaited, before it is encoded. It never validates."""
        return self._dumper(self.result_form())

    def converter(self, parameter: inspect.Parameter) -> Convert | None:
        """What to apply to a value for this parameter, if anything."""
        return self._converter(parameter.name, self.form(parameter))

    def element_forms(self) -> tuple[forms.Form, forms.Form]:
        """X and Y, for a function hinted `list[X] -> list[Y]`. Either hint may be left out."""
        taken = _element(self.form(self.values[0]))
        if taken is None:
            raise self.invalid("is batched, so hint it with `list[...]`")
        return taken, self.result_item_form()

    def result_item_form(self) -> forms.Form:
        """Y, for a function that returns a list, an iterator or a stream of Y."""
        form = forms.result_shape(self.result_form())
        if isinstance(form, forms.Items | forms.Streamed):
            # In a batch, an exception stands for a call that failed.
            return _without_exceptions(form.item)
        # An array or a frame is a list of results too.
        return form if isinstance(form, forms.Unresolved) else forms.Anything(Any)

    def result_item_converter(self) -> Convert | None:
        """What to apply to each of those."""
        return self._dumper(self.result_item_form())

    def element_converters(self) -> tuple[Convert | None, Convert | None]:
        """What to apply to each input and to each result of such a function."""
        taken, given = self.element_forms()
        return self._converter(self.values[0].name, taken), self._dumper(given)

    def read(self, hint: Any) -> forms.Form:
        """What a hint means, where the function was written."""
        return read(Any if hint is _EMPTY else hint, self._names)

    def _converter(self, name: str, form: forms.Form) -> Convert | None:
        try:
            return convert.converter_of(form)
        except Exception as error:
            why = f"has a hint for `{name}` that cannot be used: {summary(error)}"
            raise self.invalid(why) from None

    def _dumper(self, form: forms.Form) -> Convert | None:
        try:
            return dumper(form)
        except Exception as error:
            raise self.invalid(f"has a return hint that cannot be used: {summary(error)}") from None

    def require_at_most(self, count: int, what: str) -> None:
        """Refuse a function that needs more values than it will be given."""
        for extra in self.values[count:]:
            if extra.default is _EMPTY:
                raise self.invalid(f"has a parameter `{extra.name}`, but is given only {what}")


def _leading_positions(parameters: list[inspect.Parameter]) -> int | None:
    for count, each in enumerate(parameters):
        if each.kind is each.VAR_POSITIONAL:
            return None
        if each.name in _SUPPLIED or each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            return count
    return len(parameters)


def _element(form: forms.Form) -> forms.Form | None:
    form = forms.bare(form)
    if isinstance(form, forms.Items):
        return form.item
    return form if isinstance(form, forms.Anything) else None


def _without_exceptions(form: forms.Form) -> forms.Form:
    if not isinstance(form, forms.Union):
        return form
    members = [
        each
        for each in form.members
        if not (isinstance(each.hint, type) and issubclass(each.hint, BaseException))
    ]
    return members[0] if len(members) == 1 else forms.Union(form.hint, members)


def _inspect(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        return inspect.signature(function)
