"""Calling the methods of another resource, as an interface declares them."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Self

from telo_abi import codes
from telo_abi.authoring.references import Ref, check_for_deadlock, dispatch
from telo_abi.runtime.concurrency.operations import Blocking, operation
from telo_abi.runtime.concurrency.scopes import CURRENT, Scope, live_scope
from telo_abi.runtime.concurrency.waiting import run_blocking
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.errors import INVALID, Error
from telo_abi.runtime.exchange.records import Handle
from telo_abi.runtime.loading.entries import METHOD
from telo_abi.runtime.loading.interfaces import InterfaceDescription, InterfaceMethod
from telo_abi.runtime.streams.outgoing import Outgoing
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values.errors import FrameError


class Callee:
    """The resource in a field, and which of the interface's methods it has."""

    def __init__(self, ref: Ref, interface: InterfaceDescription) -> None:
        self.ref = ref
        self._interface = interface
        self._instance = instance = ref._instance
        self._found: tuple[Handle, set[str] | None] | None = None
        if instance.start_checks is not None:
            instance.start_checks.append(self._check_at_start)

    def _check_at_start(self) -> None:
        """The resource may not exist yet, or may have been made again since the last check."""
        self.ref._resolved = self._found = None
        try:
            self.ref._resolve()
        except Error:
            return  # The first call that needs it says why.
        self._find()

    def _find(self) -> tuple[Handle, set[str] | None]:
        """Its handle, and the names of its methods if they can be known."""
        if self._found is None:
            target, interface = self.ref._resolve()["target"], self._interface
            present = self._methods_of(target)
            if present is not None and (lacking := interface.lacking(present)):
                names = ", ".join(f"`{each.key}`" for each in lacking)
                needs = f"{self._instance.label} needs a {interface.kind}"
                raise Error(INVALID, f"{needs}, but {_label(target)} lacks {names}")
            self._found = target, present
        return self._found

    def _methods_of(self, target: Handle) -> set[str] | None:
        instance, declared = self._instance, self._interface.methods.values()
        if instance.client.sender.extended:
            keys = instance.client.methods_of(target, [each.key for each in declared])
        elif self.ref.is_local:
            entries = instance.shared.instances[target["id"]].entries
            keys = [name.removeprefix(METHOD) for name in entries if name.startswith(METHOD)]
        else:
            return None
        keys += self.ref.entry_points & {"invoke"}
        return {each.name for each in declared if each.key in keys}

    async def call(self, method: InterfaceMethod, arguments: list[Any]) -> Any:
        instance, (target, present) = self._instance, self._find()
        extended = instance.client.sender.extended
        if present is not None and method.name not in present:
            raise Error(INVALID, f"{_label(target)} lacks `{method.key}`, which is optional")
        scope = live_scope(instance)
        if scope.context is None:
            _refuse_to_escape_zone(instance, target, method)
        if method.name == "invoke" and not (extended and method.pointers):
            return await dispatch(instance, target, arguments[0], method.load_result)
        if present is None:
            raise Error(
                codes.ERR_CONTROLLER_HOST_INCOMPATIBLE,
                f"{method.label} cannot be called on {_label(target)}: it is not in this bundle,"
                " and this kernel does not have telo-abi's extension for methods",
            )
        check_for_deadlock(instance, target)
        request = method.request(arguments)
        try:
            if extended:
                streams = Outgoing(instance.shared.channels, instance)
                body = {"target": target, **request, **method.pointers}
                result = await instance.client.call_method(body, streams)
            else:
                from telo_abi.runtime.dispatch.local_calls import call_locally

                result = await call_locally(instance, target["id"], request)
        except FrameError as error:
            raise Error(error.code, f"{method.label}: {error}", {"path": error.path}) from None
        # Off a call, as on a thread of the author's own, a reference in the result needs an owner.
        outer = CURRENT.set(CURRENT.get() or instance.root)
        try:
            return method.load_result(result)
        finally:
            CURRENT.reset(outer)


def _label(target: Handle) -> str:
    return f"{target['ref']['kind']} {target['ref']['name']!r}"


def _refuse_to_escape_zone(instance: Instance, target: Handle, method: InterfaceMethod) -> None:
    """Code that belongs to no call may still be working for one that has a transaction open."""
    suspects: list[Scope] = [
        each for each in instance.activity.unfinished() if isinstance(each, Scope)
    ]
    ended = CURRENT.get()
    while ended is not None:
        suspects.append(ended)
        ended = ended.parent
    zones = [zone for each in suspects for zone in (each.context or {}).get("zones", ())]
    for zone in zones:
        # By name, since the Node kernel gives a zone's key a handle of its own.
        if "key" in zone and zone["key"]["ref"]["name"] == target["ref"]["name"]:
            raise Error(
                codes.ERR_ZONE_REQUIRED,
                f"{method.label} would run outside the {zone['kind']} that a call of"
                f" {instance.label} has open on {_label(target)}, because it comes from a batch,"
                " a thread of your own or a call that has ended; call it from the handler or"
                " through asyncio.to_thread, or use ctx.detach to run outside on purpose",
            )


class _CallOnFirstRead:
    """The items of a method that answers with a stream."""

    def __init__(self, call: Callable[[], Awaitable[Stream[Any]]]) -> None:
        self._call = call
        self._items: Stream[Any] | None = None

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Any]:
        return self._first() if self._items is None else anext(self._items)

    async def _first(self) -> Any:
        self._items = Stream(())
        self._items = await self._call()
        return await anext(self._items)

    def close(self) -> None:
        items, self._items = self._items, self._items or Stream(())
        if items is not None:
            items.close()

    async def aclose(self) -> None:
        self.close()


def _starter(method: InterfaceMethod) -> Callable[..., Any]:
    def start(callee: Callee, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = functools.partial(callee.call, method, method.dump_arguments(args, keywords))
        return Stream(_CallOnFirstRead(call)) if method.is_stream else call()

    return start


def caller(method: InterfaceMethod) -> Callable[..., Any]:
    """The method of a field's object."""
    start = _starter(method)

    @functools.wraps(method.function, updated=())
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        return start(self._callee, args, keywords)

    return call if method.is_stream else operation(call)


def _blocking_caller(method: InterfaceMethod) -> Callable[..., Any]:
    start, name = _starter(method), method.name
    what, instead = f"`.sync.{name}(...)`", f"`await ....{name}(...)` without `.sync`"

    def call(view: Blocking, /, *args: Any, **keywords: Any) -> Any:
        started = start(view._owner, args, keywords)
        return started if method.is_stream else run_blocking(started, what, instead)

    return call


@functools.cache
def blocking_view(interface: InterfaceDescription) -> type[Blocking]:
    """The class of `.sync`."""
    members = {name: _blocking_caller(each) for name, each in interface.methods.items()}
    return type(f"{interface.target.__name__}.sync", (Blocking,), members)
