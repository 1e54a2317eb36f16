"""What an interface declares, and how a method's arguments and result cross at either end."""

import functools
import inspect
import itertools
import typing
from collections import OrderedDict, abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from telo_abi import codes
from telo_abi.runtime.errors import Body, Error, refusal_of, summary
from telo_abi.runtime.loading.arguments import Argument, MethodArguments, MethodResult
from telo_abi.runtime.loading.signatures import Signature
from telo_abi.values import forms
from telo_abi.values.convert import camel
from telo_abi.values.declared import Dump, declared_dumper
from telo_abi.values.errors import FrameError
from telo_abi.values.forms import Form
from telo_abi.values.hint_errors import Load, Place, mismatch
from telo_abi.values.hint_parser import read
from telo_abi.values.leaves import by_hook, keep
from telo_abi.values.loaders import loader

# An argument's position, or that and a key inside the argument.
Position = int | tuple[int, str]

_ITERATORS = (abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator, abc.Iterator, abc.Generator)


class Options(NamedTuple):
    """The arguments of `telo.method`."""

    required: bool = True
    signal_at: Position | None = None
    context_at: Position | None = None
    prepare: Callable[..., Sequence[Any]] | None = None


class Parameter(NamedTuple):
    name: str
    position: int
    default: Any
    form: forms.Form
    load: Load
    dump: Dump


class InterfaceMethod:
    def __init__(self, owner: str, name: str, function: Any, stream: Any) -> None:
        self.name = name
        self.key: str = camel(name)
        self.label: str = f"{owner}.{name}"
        self.function = function
        self.options: Options = getattr(function, "_telo_options", Options())
        self.required: bool = self.options.required
        self._stream = stream
        self._signature = signature = Signature(function, is_method=True)
        stated = list(inspect.signature(function).parameters.values())[1:]
        if len(stated) != len(signature.values):
            raise signature.invalid("may not declare `config`, `ctx`, `*args` or `**kwargs`")
        self._binder = inspect.Signature(stated)
        self._takes_positions = all(each.kind is not each.KEYWORD_ONLY for each in stated)
        if name == "invoke" and len(stated) != 1:
            raise signature.invalid("is the entry point, so it takes just its inputs")
        taken = (self.options.signal_at, self.options.context_at)
        positions = (each for each in itertools.count() if each not in taken)
        self.result_form: Form = self._with_streams(signature.result_form())
        self.returns_stream: bool = self._is_stream(self.result_form)
        # Its caller gets such a stream at once, and has nothing to await.
        self.is_stream: bool = self.returns_stream and (
            signature.is_generator or not signature.is_async
        )
        self.returns_nothing: bool = self.result_form.hint is type(None)
        try:
            self.parameters: list[Parameter] = list(
                map(self._parameter, signature.values, positions)
            )
            result = (self.result_form, "the result", codes.ERR_OUTPUT_INVALID)
            self._load_result, dump = self._loader(*result), self._dumper(*result, trims=True)
        except TypeError as error:
            raise signature.invalid(f"has a hint that cannot be used: {summary(error)}") from None
        # The implementation's end.
        self.load_arguments: Callable[[Any], list[Any]] = MethodArguments(
            list(map(self._argument, self.parameters))
        ).run
        self.dump_result: Callable[[Any], Any] = MethodResult(
            None if self.returns_nothing else dump, self._bad_result
        ).run

    def _argument(self, parameter: Parameter) -> Argument:
        default = parameter.default
        if default is inspect.Parameter.empty and isinstance(parameter.form, forms.Anything):
            default = None
        refusal = functools.partial(self._bad_argument, parameter)
        return parameter.position, parameter.load, default, refusal

    def _parameter(self, stated: inspect.Parameter, position: int) -> Parameter:
        form = self._with_streams(self._signature.form(stated))
        how = (form, f"the argument `{stated.name}`", codes.ERR_INPUT_INVALID)
        load, dump = self._loader(*how), self._dumper(*how)
        return Parameter(stated.name, position, stated.default, form, load, dump)

    def _with_streams(self, form: forms.Form) -> forms.Form:
        """An iterator is declared as Python spells it, and crosses as a stream."""
        if (typing.get_origin(form.hint) or form.hint) not in _ITERATORS:
            return form
        item = (*typing.get_args(form.hint), Any)[0]
        return self._signature.read(self._stream[item])

    def _is_stream(self, form: forms.Form) -> bool:
        return isinstance(form, forms.Hooked) and form.kind is self._stream

    def _naming_refusals(self, convert: Load, what: str, code: str) -> Load:
        """For a stream's items, which are converted long after the call has returned."""

        def convert_item(value: Any, place: Place = None) -> Any:
            try:
                return convert(value, place)
            except FrameError as error:
                raise self._refusal(error, f"an item of {what}", code) from None

        return convert_item

    def _loader(self, form: forms.Form, what: str, code: str) -> Load:
        if not isinstance(form, forms.Streamed) or (item := loader(form.item)) is keep:
            return loader(form)
        take, item = by_hook(form), self._naming_refusals(item, what, code)
        return lambda value, place: take(value, place)._load_items(item, form.item_hint, place)

    def _dumper(self, form: forms.Form, what: str, code: str, trims: bool = False) -> Dump:
        def special(form: forms.Form, compile: Callable[[forms.Form], Dump]) -> Dump | None:
            if not self._is_stream(form):
                return None
            hint, item = getattr(form, "item_hint", Any), None
            if hint is not Any:
                item = self._naming_refusals(compile(form.parts()[0]), what, code)

            def dump(value: Any, place: Place) -> Any:
                is_iterable = isinstance(value, abc.Iterable | abc.AsyncIterable)
                if not is_iterable or isinstance(value, abc.Mapping):
                    mismatch("a stream or an iterable", value, place)
                return self._stream._dump_items(item, hint, value)

            return dump

        return declared_dumper(form, special, trims=trims)

    def _refusal(self, error: FrameError, what: str, code: str) -> Error:
        refusal = refusal_of(error, f"{what} of {self.label}")
        return Error(code, refusal.message, refusal.data)

    def _bad_argument(self, parameter: Parameter, error: FrameError) -> Error:
        refusal = self._refusal(error, f"the argument `{parameter.name}`", codes.ERR_INPUT_INVALID)
        start = "" if self.name == "invoke" else f"/{parameter.position}"
        return Error(refusal.code, refusal.message, {"path": start + error.path})

    # The caller's end.

    def dump_arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        """One value for each parameter. A default is sent too, as the callee may have another."""
        if keywords or len(args) != len(self.parameters) or not self._takes_positions:
            try:
                bound = self._binder.bind(*args, **keywords)
            except TypeError as error:
                raise TypeError(f"{self.label}(): {error}") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        dumped = []
        for each, value in zip(self.parameters, args, strict=True):
            try:
                is_left_out = value is None and each.default is None
                dumped.append(None if is_left_out else each.dump(value, None))
            except FrameError as error:
                raise self._bad_argument(each, error) from None
        return dumped

    def request(self, dumped: list[Any]) -> Body:
        """The `method`, `args` and `absent` of a message."""
        given = {
            each.position: value
            for each, value in zip(self.parameters, dumped, strict=True)
            if value is not None or each.default is not None
        }
        positions = range(max(given, default=-1) + 1)
        body: Body = {"method": self.key, "args": [given.get(each) for each in positions]}
        if len(given) < len(positions):
            body["absent"] = [each for each in positions if each not in given]
        return body

    @functools.cached_property
    def pointers(self) -> Body:
        """The `signalAt` and `contextAt` of a message."""
        stated = {"signalAt": self.options.signal_at, "contextAt": self.options.context_at}
        return {
            member: f"/args/{at}" if isinstance(at, int) else f"/args/{at[0]}/{at[1]}"
            for member, at in stated.items()
            if at is not None
        }

    def load_result(self, value: Any) -> Any:
        try:
            return None if self.returns_nothing else self._load_result(value, None)
        except FrameError as error:
            raise self._bad_result(error) from None

    def bind(self, values: list[Any]) -> inspect.BoundArguments:
        """Those values, as the interface's own signature would be given them."""
        names = (each.name for each in self.parameters)
        return inspect.BoundArguments(self._binder, OrderedDict(zip(names, values, strict=True)))

    def _bad_result(self, error: FrameError) -> Error:
        return self._refusal(error, "the result", codes.ERR_OUTPUT_INVALID)


class InterfaceDescription:
    """`source` is where a manifest imports the kind's module from, unless the kind is one's own.

    `config` is a hint for the fields that the kind declares, which every implementation inherits.
    `stream` is `telo.Stream`, which is in a higher layer.
    """

    def __init__(
        self,
        target: type,
        functions: dict[str, Any],
        stream: Any,
        kind: str,
        source: str | None,
        capability: str,
        config: Any,
    ) -> None:
        self.target = target
        self.functions = functions
        self.kind = kind
        self.source = source
        self.capability = capability
        self.config = config
        self._stream = stream

    @functools.cached_property
    def methods(self) -> dict[str, InterfaceMethod]:
        """Read on first use, since a hint may name a class that is defined later."""
        return {
            name: InterfaceMethod(self.kind, name, function, self._stream)
            for name, function in self.functions.items()
        }

    @functools.cached_property
    def config_form(self) -> forms.Form:
        return read(self.config or Any)

    @property
    def config_keys(self) -> list[str]:
        record = forms.bare(self.config_form)
        fields = record.fields if isinstance(record, forms.Record) else []
        return [key for field, _ in fields for key in field.keys]

    def lacking(self, present: abc.Container[str]) -> list[InterfaceMethod]:
        """What something that has the methods of these names still needs."""
        absent = [each for each in self.methods.values() if each.name not in present]
        required = [each for each in absent if each.required]
        return required or (absent if len(absent) == len(self.methods) else [])


def interface_of(hint: Any) -> InterfaceDescription | None:
    return getattr(hint, "_telo_interface", None) if isinstance(hint, type) else None
