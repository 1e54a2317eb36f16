"""What a controller implements, learnt at Bind, and how one instance of it is built."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from telo_abi.protocol.messages import KERNEL, MESSAGES
from telo_abi.runtime.errors import INVALID, Error
from telo_abi.runtime.loading.arguments import KeywordCall, in_turn, parameters_of
from telo_abi.runtime.loading.entries import Batch, Entry, Injectables
from telo_abi.runtime.loading.options import (
    Batching,
    Limits,
    Listing,
    Replication,
    SettingError,
    batching_of,
    interfaces_of,
    limits_of,
    listing_of,
    replication_of,
    settled,
)
from telo_abi.runtime.loading.signatures import Convert, Signature, is_method, place_of
from telo_abi.values.forms import Form

if TYPE_CHECKING:
    from telo_abi.runtime.loading.implementations import Implementation

_CAPABILITIES = ("init", "snapshot", "run", "invoke", "provide", "call")
_SINK_METHODS = ("write", "write_batch", "flush", "flush_sync", "close")
_SINK_ENTRY_POINTS = ["sink.write", "sink.flush", "sink.flushSync", "sink.close"]
_TAKES_A_VALUE = {"invoke": "its inputs", "write": "a record", "write_batch": "a list of records"}
_ANSWERS_WITH_A_VALUE = ("invoke", "provide", "call", "snapshot")
_NOT_IN_REPLICAS = {
    "run": "it has `run`, whose work each of them would do; move `invoke` to a class of its own",
    "call": "it is a callable, for which the kernel waits and can do nothing else",
    "sink.write": "it is a sink, whose records must stay in one order",
}
# A resource may state these for the kernel, whatever its controller reads.
_KERNELS_KEYS = ("inputType", "outputType")
SINKS_KEYS = ("level", "buffer", "on_full", "flush_interval")
_MAY_SEND = [name for name, message in MESSAGES.items() if message.direction != KERNEL]


class Constructed(NamedTuple):
    """One instance: the author's object, its entry points, and the limits on its calls."""

    object: Any
    entries: dict[str, Entry]
    limits: Limits


class Method:
    def __init__(self, name: str, function: Callable[..., Any], *, is_method: bool) -> None:
        signature = Signature(function, is_method=is_method)
        self.signature: Signature = signature
        self.convert: Convert | None = None
        self.convert_result: Convert | None = None
        self.batching: Batching | None = batching_of(function)
        self._name = name
        if name == "call":
            if signature.is_async:
                raise signature.invalid("is `async def`, but a callable is synchronous")
            self._parameters = parameters_of(signature)
        elif name in _TAKES_A_VALUE:
            signature.require_at_most(1, f"{_TAKES_A_VALUE[name]}, `config` and `ctx`")
            if signature.values and self.batching is None:
                self.convert = signature.converter(signature.values[0])
        else:
            signature.require_at_most(0, "`config` and `ctx`")
        if signature.is_generator and name not in ("init", "run"):
            raise signature.invalid("yields; to answer piece by piece, return a telo.Stream")
        if self.batching is not None and (name != "invoke" or not signature.values):
            raise signature.invalid("is batched, which is for an `invoke` that takes a list")
        if self.batching is not None:
            self.convert, self.convert_result = signature.element_converters()
        elif name in _ANSWERS_WITH_A_VALUE:
            self.convert_result = signature.result_converter()
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        self._reason = summary or getattr(function, "__qualname__", name)

    def bind(
        self, function: Callable[..., Any], injectables: Injectables, config: Callable[[], Any]
    ) -> Entry:
        signature = self.signature
        if signature.supplied:
            function = functools.partial(function, **injectables.to(signature))
        if self._name == "call":
            run: Convert = KeywordCall(function, self._parameters, signature.takes_any).run
        elif self._name not in _TAKES_A_VALUE or not signature.values:
            run = _ignoring(function)
        elif signature.positional:
            run = function
        else:
            run = _naming(function, signature.values[0].name)
        contract = injectables.contract if self._name == "invoke" else None
        entry = Entry(run, signature.is_async, signature.is_generator, self._reason)
        if self.batching is None:
            run = in_turn(contract, self.convert, run) or run
            return entry._replace(run=run, convert_result=self.convert_result)
        convert = in_turn(contract, self.convert)
        settings = settled(self.batching, config)
        return entry._replace(batch=Batch(settings, convert, self.convert_result))


def _ignoring(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda _: function()


def _naming(function: Callable[..., Any], name: str) -> Callable[[Any], Any]:
    return lambda value: function(**{name: value})


class ControllerDescription:
    def __init__(self, target: Any) -> None:
        if not callable(target):
            raise Error(INVALID, f"a controller is a class or a function, not {target!r}")
        self.target = target
        self.name: str = getattr(target, "__qualname__", repr(target))
        listing = listing_of(target) or Listing("invoke", None)
        self.requires: list[str] = _MAY_SEND if listing.requires is None else list(listing.requires)
        self.limits: Limits = limits_of(target)
        self.replication: Replication = replication_of(target)
        # The kernel's Controller.Bind, which its replicas are sent too.
        self.binding: dict[str, str] = {}
        self.warnings: list[str] = []
        self.constructor: Signature | None = None
        self.interfaces: tuple[Any, ...] = interfaces_of(target)
        # The methods of its interfaces, by their names in Python. One may be `invoke`.
        self.implemented: dict[str, Implementation] = {}
        if self.interfaces or hasattr(target, "_telo_interface"):
            from telo_abi.runtime.loading.implementations import implementations

            self.implemented = implementations(target, self.interfaces)
        if not inspect.isclass(target):
            names = [] if self.implemented else [listing.entry]
            self.methods: dict[str, Method] = {
                name: Method(name, target, is_method=False) for name in names
            }
            return
        names = [name for name in _CAPABILITIES if callable(getattr(target, name, None))]
        # `write` and `close` are common names, so they make a sink only of what is nothing else.
        may_be_sink = listing.may_be_sink and not self.interfaces
        if may_be_sink and set(names) <= {"init", "snapshot"} and _writes_records(target):
            names += [name for name in _SINK_METHODS if callable(getattr(target, name, None))]
        self.methods = {it: _method_of(target, it) for it in names if it not in self.implemented}
        self.constructor = Signature(target.__init__, is_method=True)
        self.constructor.require_at_most(0, "`config` and `ctx`")
        _refuse_stray_batching(target, ["invoke", *self.implemented])
        self.warnings = _misspellings(target, [*names, *self.implemented])
        if self.warnings and not names and not self.interfaces:
            raise Error(INVALID, f"{self.name} has no entry point: {'; '.join(self.warnings)}")

    def entry_points(self, entries: dict[str, Any] | None = None) -> list[str]:
        present = {*self.methods, *self.implemented} if entries is None else entries
        points = [name for name in _CAPABILITIES if name in present]
        sink = _SINK_ENTRY_POINTS if "write" in present or "write_batch" in present else []
        return [*(["create"] if entries is None else []), *points, "destroy", *sink]

    def build(self, injectables: Injectables) -> Constructed:
        """Run the author's constructor. An instance drops an entry point by setting it to None."""
        injectables.config(self._refuse_unknown_keys)
        names = [*self.methods, *self.implemented]
        if self.constructor is None:
            built, functions = self.target, dict.fromkeys(names, self.target)
        else:
            built = self.target(**injectables.to(self.constructor))
            functions = {name: getattr(built, name, None) for name in names}
        config = functools.cache(lambda: injectables.config(self._convert_config()))
        try:
            entries = {
                name: method.bind(functions[name], injectables, config)
                for name, method in self.methods.items()
                if callable(functions[name])
            }
            for name, each in self.implemented.items():
                if callable(functions[name]) or each.declared.required:
                    entries[each.entry] = each.bind(functions[name], injectables, config)
            return Constructed(built, entries, settled(self.limits, config))
        except SettingError as error:
            raise Error(INVALID, f"the limits of {injectables.label}: {error}") from None

    def check_replication(self) -> None:
        """Refuse replicas for what cannot have them."""
        stated = [name for name, it in self.replication._asdict().items() if it is not None]
        if stated and stated[0] != "replicas":
            raise Error(INVALID, f"{self.name} has `{stated[0]}`, which needs `replicas`")
        for entry in self.entry_points() if stated else ():
            is_dropped = entry == "run" and hasattr(self.target, "_telo_may_drop_run")
            if entry in _NOT_IN_REPLICAS and not is_dropped:
                why = _NOT_IN_REPLICAS[entry]
                raise Error(INVALID, f"{self.name} cannot have `replicas`, since {why}")

    def settle_replication(self, injectables: Injectables) -> tuple[Replication, Limits] | None:
        """For one resource, without constructing it. None if that is to have no replicas."""
        if self.replication.replicas is None:
            return None
        config = functools.cache(lambda: injectables.config(self._convert_config()))
        try:
            replication = settled(self.replication, config)
            if replication.replicas is None and replication.placement is not None:
                raise SettingError("`placement` needs `replicas`, whose function gave None")
            return replication.replicas and (replication, settled(self.limits, config))
        except SettingError as error:
            raise Error(INVALID, f"the limits of {injectables.label}: {error}") from None

    def config_forms(self) -> list[Form]:
        """What each `config` parameter's hint means."""
        return [each.config_form for each in self._signatures() if each.config_form is not None]

    def _refuse_unknown_keys(self, config: Any) -> None:
        forms = self.config_forms()
        if not config or (not forms and self._may_read_any_key()):
            return
        from telo_abi.values.unknown_keys import refuse_unknown_keys

        if isinstance(config, dict):
            kernels = _KERNELS_KEYS + (SINKS_KEYS if "sink.write" in self.entry_points() else ())
            kernels += tuple(key for each in self.interfaces for key in each.config_keys)
            config = {key: config[key] for key in config if key not in kernels}
        refuse_unknown_keys(forms, config)

    def _may_read_any_key(self) -> bool:
        """With no `config`: through `ctx.manifest`, or in a function that gives a setting."""
        signatures = self._signatures()
        settings = [*self.limits, *self.replication]
        settings += [it for each in signatures for it in batching_of(each.function) or ()]
        return any("ctx" in each.supplied for each in signatures) or any(map(callable, settings))

    def _signatures(self) -> list[Signature]:
        methods = [each.signature for each in self.methods.values()]
        methods += [each.signature for each in self.implemented.values()]
        return methods if self.constructor is None else [self.constructor, *methods]

    def _convert_config(self) -> Convert | None:
        """By the first hint on a `config`."""
        return next((it.convert_config for it in self._signatures() if it.convert_config), None)


def _method_of(target: type, name: str) -> Method:
    return Method(name, getattr(target, name), is_method=is_method(target, name))


def _writes_records(target: type) -> bool:
    """Whether all its methods that are named as a sink's could be called as one's."""
    names = [name for name in _SINK_METHODS if callable(getattr(target, name, None))]
    for name in names:
        values = Signature(getattr(target, name), is_method=is_method(target, name)).values
        given = int(name in _TAKES_A_VALUE)
        if len(values) < given or any(each.default is each.empty for each in values[given:]):
            return False
    return "write" in names or "write_batch" in names


def _refuse_stray_batching(target: type, names: list[str]) -> None:
    allowed = [getattr(target, name, None) for name in names]
    for name, method in inspect.getmembers_static(target, inspect.isfunction):
        if name not in names and batching_of(method) and method not in allowed:
            why = "is batched, but only `invoke` can be, or a method of an interface"
            raise Error(INVALID, f"{place_of(method)} {why}")


def _misspellings(target: type, present: list[str]) -> list[str]:
    found = []
    absent = [name for name in _CAPABILITIES if name not in present]
    for name, method in vars(target).items():
        if name in present or name.startswith("_") or not inspect.isfunction(method):
            continue
        if name in ("teardown", "destroy"):
            found.append(f"{place_of(method)} is never called; undo after a `yield` in `init`")
        elif near := [entry for entry in absent if _is_typo_of(name.lower(), entry)]:
            found.append(f"{place_of(method)} is not an entry point; did you mean `{near[0]}`?")
    return found


def _is_typo_of(name: str, entry: str) -> bool:
    """The same letters, or one letter dropped, added or changed."""

    def shortened(word: str) -> list[str]:
        return [word[:index] + word[index + 1 :] for index in range(len(word))]

    changed = len(entry) > 4 and any(map(str.__eq__, shortened(name), shortened(entry)))
    return (
        sorted(name) == sorted(entry)
        or changed
        or entry in shortened(name)
        or (len(entry) > 4 and name in shortened(entry))
    )
