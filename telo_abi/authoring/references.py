"""References to other resources, and dispatch, which always goes through the kernel (§6.1)."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NoReturn, TypeVar, cast, overload

from telo_abi import codes
from telo_abi.protocol.attachments import Referenced, attach_resource
from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import CURRENT, live_scope
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.errors import Error, refusal_of
from telo_abi.runtime.exchange.records import Handle, Resolution
from telo_abi.runtime.streams.outgoing import Outgoing
from telo_abi.values import Hintable
from telo_abi.values.convert import Convert, converter
from telo_abi.values.errors import FrameError

R = TypeVar("R")
if TYPE_CHECKING:
    # Type checkers carry this module; Python's own TypeVar takes a default only from 3.13.
    import typing_extensions

    Local = typing_extensions.TypeVar("Local", default=Any, covariant=True)
else:
    Local = TypeVar("Local", covariant=True)

_NOT_LOCAL = codes.ERR_REF_NOT_LOCAL

_converter = functools.lru_cache(maxsize=256)(converter)


def converting_instance() -> Instance:
    """The instance whose configuration or inputs are being converted."""
    scope = CURRENT.get()
    if scope is None or not isinstance(scope.owner, Instance):
        raise TypeError("this value can be made only inside a controller")
    return scope.owner


def converter_for(returns: Any) -> Convert | None:
    return None if returns is None else _converter(returns)


async def dispatch(
    instance: Instance, target: Handle | tuple[str, str], inputs: Any, convert: Convert | None
) -> Any:
    check_for_deadlock(instance, target)
    inputs = {} if inputs is None else inputs
    streams = Outgoing(instance.shared.channels, instance)
    result = await instance.client.invoke(target, inputs, streams)
    # Off a call, as on a thread of the author's own, a reference in the result needs an owner.
    outer = CURRENT.set(CURRENT.get() or instance.root)
    try:
        return result if convert is None else convert(result)
    except FrameError as error:
        refusal = refusal_of(error, "the result of the dispatch")
        raise Error(codes.ERR_OUTPUT_INVALID, refusal.message, refusal.data) from None
    finally:
        CURRENT.reset(outer)


def check_for_deadlock(instance: Instance, target: Handle | tuple[str, str]) -> None:
    """Law 6, for a resource at its limit that one of its own running calls would wait for."""
    scope, own = live_scope(instance), instance.handle
    if isinstance(target, tuple):
        kinds = {kind.rpartition(".")[2] for kind in (target[0], own["ref"]["kind"])}
        is_itself = target[1] == own["ref"]["name"] and len(kinds) == 1
    else:
        is_itself = target["id"] == own["id"]
    if is_itself and (limiter := instance.part(Limiter)) is not None:
        limiter.refuse_dispatch_from(scope)
    # It may also come back through other resources, and is then known by its ancestors.
    parents = instance.shared.dispatching
    for around in reversed(scope.lineage()):
        context = around.context or {}
        id, parent = context.get("invocationId"), context.get("parentInvocationId")
        if id is not None and parent is not None and id not in parents:
            parents[id] = parent
            around.on_end(functools.partial(parents.pop, id, None))


class Ref(Hintable, Generic[Local]):
    """Another resource. It is resolved when first used, since at Create it may not exist yet.

    `Ref[Pool]` tells a type checker, and the manifest, that its controller is `Pool`.
    """

    def __init__(self, instance: Instance, value: Any, expects: str | None = None) -> None:
        self._instance = instance
        self._value = value
        self._expects = expects
        self._resolved: Resolution | None = None

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Ref":
        if value is None:
            raise ValueError("expected a reference")
        return cls(converting_instance(), value)

    def _to_telo(self) -> Any:
        return self._value

    def _resource(self) -> Handle:
        return self._resolve()["target"]

    def _resolve(self) -> Resolution:
        if self._resolved is None:
            value = self._value
            value = attach_resource(value) if isinstance(value, Referenced) else value
            self._resolved = self._instance.client.resolve(value, self._expects)
        return self._resolved

    def _identity(self, member: Literal["kind", "name"]) -> str:
        stated = self._value if isinstance(self._value, dict) else {}
        if self._resolved is None and stated.keys() - {"origin"} == {"kind", "name"}:
            return str(stated[member])
        return str(self._resolve()["target"]["ref"][member])

    @property
    def kind(self) -> str:
        """Its kind, such as `Http.Server`."""
        return self._identity("kind")

    @property
    def name(self) -> str:
        """Its name."""
        return self._identity("name")

    @property
    def entry_points(self) -> frozenset[str]:
        """What it implements, such as `invoke` and `run`."""
        return frozenset(self._resolve()["entryPoints"])

    @property
    def is_local(self) -> bool:
        """Whether `local` can give its Python object."""
        resolved = self._resolve()
        target = self._instance.shared.instances.get(resolved["target"]["id"])
        return resolved["local"] and target is not None and target.pool is None

    @property
    def local(self) -> Local:
        """The live Python object, for its domain methods. Dispatch to reach its entry points."""
        resolved = self._resolve()
        target = self._instance.shared.instances.get(resolved["target"]["id"])
        if target is not None and target.pool is not None:
            raise Error(
                _NOT_LOCAL,
                f"{self.kind} {self.name!r} has `replicas`, so its objects are in other processes;"
                " use `invoke`, or the methods of an interface",
            )
        if target is None or not resolved["local"]:
            raise Error(
                _NOT_LOCAL,
                f"{self.kind} {self.name!r} is a proxy: its controller is not in this bundle and"
                " process, and domain methods do not cross realms; use `invoke` or `run`",
            )
        return cast(Local, target.object)

    @property
    def sync(self) -> "_BlockingRef":
        """`invoke` and `run`, as plain calls for a `def`."""
        return _BlockingRef(self)

    @overload
    async def invoke(self, inputs: Any = None, *, returns: type[R]) -> R: ...
    @overload
    async def invoke(self, inputs: Any = None, *, returns: Any = None) -> Any: ...
    @operation
    async def invoke(self, inputs: Any = None, *, returns: Any = None) -> Any:
        """Dispatch to it. `returns` is a type hint that converts the result."""
        return await dispatch(
            self._instance, self._resolve()["target"], inputs, converter_for(returns)
        )

    @operation
    async def run(self) -> None:
        """Run it, or start it if it is a service."""
        await self._instance.client.run(self.kind, self.name)

    def provide(self) -> NoReturn:
        """Raises: no message reaches another resource's `provide`."""
        raise self._unreachable("provide")

    def call(self, **arguments: Any) -> NoReturn:
        """Raises: no message reaches another resource's `call`."""
        raise self._unreachable("call")

    def _unreachable(self, entry: str) -> Error:
        return Error(
            _NOT_LOCAL,
            f"no message of the protocol reaches another resource's `{entry}`; read it in an"
            " expression and expand that, or use a domain method of `ref.local`",
        )

    def __repr__(self) -> str:
        ref = None if self._resolved is None else self._resolved["target"]["ref"]
        return f"Ref({ref['kind']} {ref['name']!r})" if ref else "Ref(unresolved)"


class _BlockingRef(Blocking):
    if TYPE_CHECKING:  # `blocking` keeps only the first of several overloads.

        @overload
        def invoke(self, inputs: Any = None, *, returns: type[R]) -> R: ...
        @overload
        def invoke(self, inputs: Any = None, *, returns: Any = None) -> Any: ...
        def invoke(self, inputs: Any = None, *, returns: Any = None) -> Any: ...
    else:
        invoke = blocking(Ref.invoke)

    run: ClassVar[Callable[[Any], None]] = blocking(Ref.run)
