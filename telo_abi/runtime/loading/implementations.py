"""The functions by which a controller implements its interfaces, checked at Bind."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from telo_abi.runtime.errors import INVALID, Body, Error
from telo_abi.runtime.loading.arguments import Composed, PositionalCall, in_turn
from telo_abi.runtime.loading.entries import METHOD, Batch, Entry, Injectables
from telo_abi.runtime.loading.interfaces import InterfaceDescription, InterfaceMethod, interface_of
from telo_abi.runtime.loading.options import batching_of, settled
from telo_abi.runtime.loading.signatures import Convert, Signature, is_method
from telo_abi.values.convert import converter_of
from telo_abi.values.forms import holds_fields


class Implementation:
    """One method. The interface's hints convert its values, and its own can only limit a result
    of which those name no fields."""

    def __init__(
        self, interface: InterfaceDescription, declared: InterfaceMethod, signature: Signature
    ) -> None:
        self.interface = interface
        self.declared = declared
        self.signature = signature
        self.entry: str = "invoke" if declared.name == "invoke" else METHOD + declared.key
        self._batching = batching_of(signature.function)
        if signature.is_generator and (self._batching or not declared.returns_stream):
            raise signature.invalid(f"yields, but {declared.label} does not answer with a stream")
        self._dump_result = self._result_dumper()
        names = [each.name for each in declared.parameters]
        self._keywords = self._match(["a list of calls"] if self._batching else names)

    def _result_dumper(self) -> Convert:
        signature, declared = self.signature, self.declared
        if declared.returns_nothing or holds_fields(declared.result_form):
            return declared.dump_result
        is_itemized = self._batching is not None or declared.returns_stream
        own = signature.result_item_converter() if is_itemized else signature.result_converter()
        if own is None:
            return declared.dump_result
        if self._batching is not None or not declared.returns_stream:
            return Composed(own, declared.dump_result).run

        def dump_stream(result: Any) -> Any:
            stream = declared.dump_result(result)
            stream._dump = in_turn(own, stream._dump)
            return stream

        return dump_stream

    def _match(self, names: list[str]) -> list[str]:
        """The names by which the last values are passed. The others go by position."""
        signature = self.signature
        leading = signature.leading_positions
        count = len(names) if leading is None else min(leading, len(names))
        by_name = [each.name for each in signature.values[count : len(names)]]
        if set(by_name) == set(names[count:]) or (signature.takes_any and not by_name):
            by_name = names[count:]
        if count + len(by_name) < len(names):
            given = ", ".join(names)
            raise signature.invalid(f"must take what {self.declared.label} is given: {given}")
        signature.require_at_most(len(names), f"the arguments of {self.declared.label}")
        return by_name

    def bind(self, function: Any, injectables: Injectables, config: Callable[[], Any]) -> Entry:
        declared, signature = self.declared, self.signature
        if not callable(function):
            raise Error(
                INVALID, f"{injectables.label} lacks `{declared.name}`, of {declared.label}"
            )
        if signature.supplied:
            function = functools.partial(function, **injectables.to(signature))
        load: Convert = declared.load_arguments
        if self.entry == "invoke":
            load = in_turn(injectables.contract, _as_arguments, load) or load
        if (prepare := declared.options.prepare) is not None:
            inherited = injectables.config(converter_of(self.interface.config_form))
            load = Composed(load, lambda values: prepare(inherited, *values)).run
        call = _calling(function, self._keywords)
        entry = Entry(call, signature.is_async, False, declared.label, is_stream=declared.is_stream)
        if self._batching is None:
            run = Composed(load, call).run
            return entry._replace(run=run, convert_result=self._dump_result)
        load = Composed(load, _only if len(declared.parameters) == 1 else tuple).run
        batch = Batch(settled(self._batching, config), load, self._dump_result)
        return entry._replace(run=lambda calls: call([calls]), batch=batch)


def _as_arguments(inputs: Any) -> Body:
    return {"args": [inputs]}


def _only(values: Any) -> Any:
    return values[0]


def _calling(function: Callable[..., Any], keywords: list[str]) -> Convert:
    if not keywords:
        return PositionalCall(function).run
    split = -len(keywords)
    return lambda it: function(*it[:split], **dict(zip(keywords, it[split:], strict=True)))


def implementations(
    target: Any, interfaces: Iterable[InterfaceDescription]
) -> dict[str, Implementation]:
    """Refuses a controller that lacks a method, or that could not be given its arguments."""
    if (base := interface_of(target)) is not None:
        advice = f"write @telo.controller(implements={base.target.__name__}) instead"
        raise Error(INVALID, f"{target.__qualname__} inherits from an interface; {advice}")
    found: dict[str, Implementation] = {}
    for interface in interfaces:
        signatures = _signatures(target, interface.methods)
        if lacking := interface.lacking(signatures):
            names = ", ".join(f"`{each.name}`" for each in lacking)
            message = f"{target.__qualname__} implements {interface.kind}, but lacks {names}"
            raise Error(INVALID, message)
        for name, signature in signatures.items():
            declared = interface.methods[name]
            if name in found and found[name].declared.function is not declared.function:
                both = f"{found[name].declared.label} and {declared.label}"
                raise signature.invalid(f"cannot be both {both}; use two controllers")
            found[name] = Implementation(interface, declared, signature)
    return found


def _signatures(target: Any, names: Iterable[str]) -> dict[str, Signature]:
    if not inspect.isclass(target):
        return {"invoke": Signature(target, is_method=False)} if "invoke" in names else {}
    return {
        name: Signature(getattr(target, name), is_method=is_method(target, name))
        for name in names
        if callable(getattr(target, name, None))
    }
