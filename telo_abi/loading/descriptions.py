"""What a controller implements, learnt at Bind, and how one instance of it is built."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from telo_abi.errors import INVALID, Error
from telo_abi.loading.decorators import Mark, mark_of
from telo_abi.loading.signatures import Arguments, Convert, Signature, place_of
from telo_abi.protocol.messages import KERNEL, MESSAGES
from telo_abi.streams.stream import Stream
from telo_abi.values.contract import contract_converter
from telo_abi.values.errors import FrameError

if TYPE_CHECKING:
    from telo_abi.dispatch.instances import Instance

_CAPABILITIES = ("init", "snapshot", "run", "invoke", "provide", "call")
_SINK_METHODS = ("write", "write_batch", "flush", "flush_sync", "close")
_SINK_ENTRY_POINTS = ["sink.write", "sink.flush", "sink.flushSync", "sink.close"]
_TAKES_A_VALUE = {"invoke": "its inputs", "write": "a record", "write_batch": "a list of records"}
_MAY_SEND = [name for name, message in MESSAGES.items() if message.direction != KERNEL]


class Entry(NamedTuple):
    """One entry point of one instance, ready to call with the request's value."""

    work: Callable[[Any], Any]
    is_async: bool
    is_generator: bool
    reason: str


class _Method:
    def __init__(self, name: str, function: Callable[..., Any], *, is_method: bool) -> None:
        self.signature = signature = Signature(function, is_method=is_method)
        self.convert: Convert | None = None
        self._name = name
        if name == "call":
            if signature.is_async:
                raise signature.invalid("is `async def`, but a callable is synchronous")
            self.convert = Arguments(signature)
        elif name in _TAKES_A_VALUE:
            signature.require_at_most(1, f"{_TAKES_A_VALUE[name]}, `config` and `ctx`")
            self.convert = signature.converter(signature.values[0]) if signature.values else None
        else:
            signature.require_at_most(0, "`config` and `ctx`")
        if signature.is_generator and name not in ("init", "run"):
            raise signature.invalid("yields; to answer piece by piece, return a telo.Stream")
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        self._reason = summary or getattr(function, "__qualname__", name)

    def bind(self, function: Callable[..., Any], supplies: "_Supplies") -> Entry:
        signature = self.signature
        if signature.supplied:
            function = functools.partial(function, **supplies.to(signature))
        if self._name == "call":
            work = _spreading(function)
        elif self._name not in _TAKES_A_VALUE or not signature.values:
            work = _ignoring(function)
        elif signature.positional:
            work = function
        else:
            work = _naming(function, signature.values[0].name)
        if self.convert is not None:
            work = _after(self.convert, work)
        if self._name == "invoke" and (contract := supplies.contract()) is not None:
            work = _after(contract, work)
        return Entry(work, signature.is_async, signature.is_generator, self._reason)


def _spreading(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda keywords: function(**keywords)


def _ignoring(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda _: function()


def _naming(function: Callable[..., Any], name: str) -> Callable[[Any], Any]:
    return lambda value: function(**{name: value})


def _after(first: Callable[[Any], Any], then: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: then(first(value))


class _Supplies:
    """What one instance's functions can ask for by name."""

    def __init__(self, instance: "Instance") -> None:
        self._instance = instance
        self._context = instance.dispatcher.make_context(instance)

    def to(self, signature: Signature) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        if "ctx" in signature.supplied:
            keywords["ctx"] = self._context
        if "config" in signature.supplied:
            keywords["config"] = self._config(signature.convert_config)
        return keywords

    def _config(self, convert: Convert | None) -> Any:
        config = self._instance.creation["manifest"]
        if isinstance(config, dict):
            config = {key: config[key] for key in config if key not in ("kind", "metadata")}
        try:
            return config if convert is None else convert(config)
        except FrameError as error:
            reason = f"the configuration of {self._instance.label}: {error.reason}"
            raise FrameError(error.code, reason, error.path) from None

    def contract(self) -> Convert | None:
        schema = self._instance.creation.get("inputType")
        if schema is None:
            return None
        return contract_converter(schema, lambda id: Stream._from_telo(id, ""))


class Plan:
    def __init__(self, target: Any) -> None:
        if not callable(target):
            raise Error(INVALID, f"a controller is a class or a function, not {target!r}")
        self.target = target
        self.name: str = getattr(target, "__qualname__", repr(target))
        mark = mark_of(target) or Mark("invoke", None)
        self.requires = _MAY_SEND if mark.requires is None else list(mark.requires)
        self.warnings: list[str] = []
        self._constructor: Signature | None = None
        if not inspect.isclass(target):
            self._methods = {mark.entry: _Method(mark.entry, target, is_method=False)}
            return
        names = [name for name in _CAPABILITIES if callable(getattr(target, name, None))]
        # `write` and `close` are common names, so they make a sink only of what is nothing else.
        writes = hasattr(target, "write") or hasattr(target, "write_batch")
        if writes and set(names) <= {"init", "snapshot"}:
            names += [name for name in _SINK_METHODS if callable(getattr(target, name, None))]
        self._methods = {name: _method_of(target, name) for name in names}
        self._constructor = Signature(target.__init__, is_method=True)
        self._constructor.require_at_most(0, "`config` and `ctx`")
        self.warnings = _misspellings(target, names)
        if self.warnings and not names:
            raise Error(INVALID, f"{self.name} has no entry point: {'; '.join(self.warnings)}")

    def entry_points(self, entries: dict[str, Any] | None = None) -> list[str]:
        present = self._methods if entries is None else entries
        points = [name for name in _CAPABILITIES if name in present]
        sink = _SINK_ENTRY_POINTS if "write" in present or "write_batch" in present else []
        return [*(["create"] if entries is None else []), *points, "destroy", *sink]

    def build(self, instance: "Instance") -> dict[str, Entry]:
        """Run the author's constructor. An instance drops an entry point by setting it to None."""
        supplies = _Supplies(instance)
        if self._constructor is None:
            instance.object = self.target
            return {name: each.bind(self.target, supplies) for name, each in self._methods.items()}
        instance.object = built = self.target(**supplies.to(self._constructor))
        return {
            name: method.bind(getattr(built, name), supplies)
            for name, method in self._methods.items()
            if callable(getattr(built, name, None))
        }


def _method_of(target: type, name: str) -> _Method:
    is_bound = isinstance(inspect.getattr_static(target, name), staticmethod | classmethod)
    return _Method(name, getattr(target, name), is_method=not is_bound)


def _misspellings(target: type, present: list[str]) -> list[str]:
    found = []
    absent = [name for name in _CAPABILITIES if name not in present]
    for name, method in vars(target).items():
        if name in present or name.startswith("_") or not inspect.isfunction(method):
            continue
        if name in ("teardown", "destroy"):
            found.append(f"{place_of(method)} is never called; undo after a `yield` in `init`")
        elif near := [entry for entry in absent if _is_slip_for(name.lower(), entry)]:
            found.append(f"{place_of(method)} is not an entry point; did you mean `{near[0]}`?")
    return found


def _is_slip_for(name: str, entry: str) -> bool:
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
