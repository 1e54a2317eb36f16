"""`telo.Interface`: a kind's methods, declared once for those who implement and who call them."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

from telo_abi.authoring.definitions import Capability
from telo_abi.authoring.methods import Callee, blocking_view, caller
from telo_abi.authoring.references import Ref
from telo_abi.runtime.exchange.records import Handle
from telo_abi.runtime.loading.interfaces import InterfaceDescription, Options, Position
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values import Hintable

F = TypeVar("F", bound=Callable[..., Any])

# A resource's lifecycle has most of these, and `then` would make it a promise in JavaScript.
_RESERVED = ("init", "run", "provide", "call", "snapshot", "teardown", "destroy", "then", "sync")


def method(
    *,
    required: bool = True,
    signal_at: Position | None = None,
    context_at: Position | None = None,
    prepare: Callable[..., Sequence[Any]] | None = None,
) -> Callable[[F], F]:
    """Say more of an interface's method.

    An implementation may leave out one that is not `required`. `signal_at` and `context_at` say
    where JavaScript takes the call's AbortSignal or its context: `3` is the fourth argument, and
    `(0, "signal")` is that key of the first. `prepare(config, *arguments)` returns the arguments
    that a Python implementation gets, where `config` holds the interface's own fields.
    """
    for at in (signal_at, context_at):
        index, key = at if isinstance(at, tuple) else (0 if at is None else at, "key")
        if type(index) is not int or index < 0 or not str(key).isidentifier():
            raise ValueError(f'a position is like 3 or (0, "signal"), not {at!r}')

    def mark(function: F) -> F:
        options = Options(required, signal_at, context_at, prepare)
        function._telo_options = options  # type: ignore[attr-defined]
        return function

    return mark


class Interface(Hintable):
    """Subclass it to declare the methods of an abstract kind, such as `kind="Books.Ledger"`.

    A configuration's field with that hint holds a resource of the kind, in any language. For a
    kind of another module, `source` is what a manifest imports it from. `config` is a hint for
    the fields that the kind itself has.
    """

    _telo_interface: ClassVar[InterfaceDescription]
    _callee: Callee

    def __init_subclass__(
        cls,
        *,
        kind: str | None = None,
        source: str | None = None,
        capability: Capability = "Telo.Provider",
        config: Any = None,
    ) -> None:
        super().__init_subclass__()
        if kind is None and hasattr(cls, "_telo_interface"):
            return
        if not re.fullmatch(r"[A-Za-z_]\w*\.[A-Za-z_]\w*", kind or "", re.ASCII):
            example = f'class {cls.__name__}(telo.Interface, kind="Module.{cls.__name__}")'
            raise TypeError(f"an interface names its module and its kind, as in `{example}`")
        functions = {
            name: member
            for base in reversed(cls.__mro__)
            if base is not Interface
            for name, member in vars(base).items()
            if inspect.isfunction(member) and not name.startswith("_")
        }
        for name in functions.keys() & _RESERVED:
            raise TypeError(f"an interface cannot have a method named `{name}`")
        cls._telo_interface = InterfaceDescription(
            cls, functions, Stream, str(kind), source, capability, config
        )

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> Self:
        callee = Callee(Ref._from_telo(value, pointer), cls._telo_interface)
        made: Self = object.__new__(_calling_class(cls._telo_interface))
        made._callee = callee
        return made

    def _to_telo(self) -> Any:
        return self._callee.ref._to_telo()

    def _resource(self) -> Handle:
        return self._callee.ref._resource()

    @property
    def sync(self) -> Any:
        """The same methods, as plain calls for a `def`."""
        return blocking_view(self._telo_interface)(self._callee)

    def __repr__(self) -> str:
        return f"<{self._telo_interface.kind}>"


@functools.cache
def _calling_class(interface: InterfaceDescription) -> Any:
    members = {name: caller(each) for name, each in interface.methods.items()}
    return type(interface.target.__name__, (interface.target,), members)
