"""`ctx`: everything that a controller can ask of its kernel."""

import functools
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, overload

from telo_abi.authoring import effects
from telo_abi.authoring.children import Analysis, Child, Diagnostic
from telo_abi.authoring.effects import Effect
from telo_abi.authoring.fields import Module
from telo_abi.authoring.files import File
from telo_abi.authoring.needs import Need
from telo_abi.authoring.references import R, Ref, converter_for, dispatch
from telo_abi.authoring.regions import (
    CancellationSource,
    Hold,
    Region,
    Span,
    Zone,
    ZoneRegion,
)
from telo_abi.authoring.tokens import CancellationToken
from telo_abi.authoring.validation import Validator
from telo_abi.authoring.writers import Writer
from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.dispatch.instances import ChildRequest, Instance
from telo_abi.runtime.effects.chains import Chain
from telo_abi.runtime.streams.stream import Stream, reading
from telo_abi.values import Secret, Timestamp

T = TypeVar("T")
_Manager = AbstractAsyncContextManager[T] | AbstractContextManager[T]


class Context:
    """One resource's door to the kernel. What is awaitable here is also on `.sync`, for threads."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._client = instance.client

    @property
    def sync(self) -> "_BlockingContext":
        """The awaitable operations, as plain calls for a `def`."""
        return _BlockingContext(self)

    # What the resource was created with (§5.1).

    @property
    def kind(self) -> str:
        """The resource's kind, such as `Http.Server`."""
        return str(self._instance.handle["ref"]["kind"])

    @property
    def name(self) -> str:
        """The resource's name."""
        return str(self._instance.handle["ref"]["name"])

    @property
    def replica(self) -> int:
        """Which of the resource's replicas this is, from 0. It is 0 if the resource has none."""
        return self._instance.carrier.replica or 0

    @property
    def manifest(self) -> Any:
        """The resource's whole document, with a placeholder where an expression stands."""
        return self._instance.creation["manifest"]

    @property
    def owner_prefix(self) -> str:
        """What the names of any resources that it makes should begin with."""
        return str(self._instance.creation["ownerPrefix"])

    @property
    def entry_url(self) -> str | None:
        """Where the kernel found the controller's code, if it says."""
        return self._instance.creation.get("entryUrl")

    @property
    def module(self) -> Module:
        """The module that declared the resource."""
        module = self._instance.creation["module"]
        return Module(module["name"], *map(module.get, ("source", "alias", "controllerModule")))

    @property
    def input_type(self) -> Any:
        """The JSON Schema that the kernel holds inputs to, if there is one."""
        return self._instance.creation.get("inputType")

    @property
    def output_type(self) -> Any:
        """The JSON Schema that the kernel holds results to, if there is one."""
        return self._instance.creation.get("outputType")

    # The current call (§6.2).

    @property
    def token(self) -> CancellationToken:
        """The current call's cancellation token."""
        return CancellationToken(live_scope(self._instance))

    def _of_call(self, member: str) -> Any:
        return (live_scope(self._instance).context or {}).get(member)

    @property
    def invocation_id(self) -> int | None:
        """The current call's number, if the kernel gave one."""
        id: int | None = self._of_call("invocationId")
        return id

    @property
    def trace_id(self) -> str | None:
        """The current call's trace, as 32 hex digits, if it has one."""
        id: str | None = self._of_call("traceId")
        return id

    # Effects, holds, status and events (§5.4, §5.5).

    @operation
    async def enter(self, manager: _Manager[T], reason: str | None = None) -> T:
        """Enter a context manager, which exits when the resource is torn down."""
        value: T = (await effects.enter(self._instance, manager, reason)).value
        return value

    @operation
    async def effect(self, manager: _Manager[T], reason: str | None = None) -> Effect[T]:
        """Like `enter`, but it can be disposed early."""
        return await effects.enter(self._instance, manager, reason)

    @operation
    async def defer(self, undo: Callable[[], Any], reason: str | None = None) -> Effect[None]:
        """Call a function, sync or async, when the resource is torn down."""
        return await effects.defer(self._instance, undo, reason)

    @operation
    async def perform(self, chain: Chain) -> Any:
        """Run a chain now, and return its last step's result."""
        return await effects.perform(self._instance, chain)

    def hold(self, reason: str | None = None) -> Region[None]:
        """Keep the application running while the block does."""
        return Hold(self._instance, reason)

    @operation
    async def set_status(self, status: Any) -> None:
        """Replace the resource's observed state."""
        await self._client.set_status(status)

    @operation
    async def emit(self, event: str, payload: Any = None) -> None:
        """Put an event on the kernel's bus."""
        await self._client.emit(event, payload)

    # Dispatch (§6).

    @overload
    async def invoke(self, kind: str, name: str, inputs: Any = None, *, returns: type[R]) -> R: ...
    @overload
    async def invoke(
        self, kind: str, name: str, inputs: Any = None, *, returns: Any = None
    ) -> Any: ...
    @operation
    async def invoke(self, kind: str, name: str, inputs: Any = None, *, returns: Any = None) -> Any:
        """Invoke a resource by name. `returns` is a type hint that converts the result."""
        return await dispatch(self._instance, (kind, name), inputs, converter_for(returns))

    @operation
    async def run(self, kind: str, name: str) -> None:
        """Run a runnable, or start a service, by name."""
        await self._client.run(kind, name)

    @operation
    async def detach(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """Start a function, sync or async, that outlives this call and is drained at teardown."""
        if not callable(work):
            raise TypeError("ctx.detach takes a function and its arguments; do not call it")
        await effects.detach(self._instance, functools.partial(work, *args, **kwargs))

    def cancellation(
        self, *, timeout: float | None = None, deadline: Timestamp | datetime | None = None
    ) -> CancellationSource:
        """A block that can be cancelled by itself, along with what it dispatches."""
        return CancellationSource(self._instance, timeout, deadline)

    def span(
        self,
        label: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        *,
        traceparent: str | None = None,
        tracestate: str | None = None,
    ) -> Span:
        """Trace a block. Pass an inbound request's W3C headers as they arrived."""
        return Span(self._instance, label, attributes, traceparent, tracestate)

    # Zones (§6.4).

    def zone(self, slot: str) -> Region[Zone]:
        """Open the zone that this slot of the manifest declares, around a block."""
        return ZoneRegion(self._instance, slot)

    def require_zone(self, field: str) -> Zone:
        """The open zone that this field of the manifest requires, or `ERR_ZONE_REQUIRED`."""
        return Zone(self._client.require_zone(field))

    def find_zone(self, field: str) -> Zone | None:
        """The open zone that this field of the manifest requires, if there is one."""
        entry = self._client.find_zone(field)
        return None if entry is None else Zone(entry)

    def zones_on(self, resource: Ref) -> list[Zone]:
        """The open zones keyed on a resource, innermost first."""
        return [Zone(each) for each in self._client.list_zones(resource._resolve()["target"])]

    def zones(self) -> list[Zone]:
        """Every open zone with its attributes, innermost first."""
        return [Zone(*each) for each in self._client.zone_attributes()]

    # References, schemas, expressions and needs (§7).

    def resolve(self, value: Any, *, expects: str | None = None) -> Ref:
        """The live resource that a reference slot's value names."""
        ref = Ref(self._instance, value, expects)
        ref._resolve()
        return ref

    @operation
    async def ensure(self, value: Any, *, name: str | None = None) -> Ref:
        """A reference for a slot's value. An inline definition is registered, as `name`."""
        return Ref(self._instance, await self._client.ensure(value, name))

    def declaration(self, name: str, *, alias: str | None = None) -> Any:
        """The manifest that a name was declared with, or None. It need not be built yet."""
        return self._client.declaration(name, alias)

    def validate(self, value: Any, schema: Any) -> None:
        """Raise `ERR_INPUT_INVALID` unless the value satisfies the JSON Schema."""
        self._client.validate(value, schema)

    @operation
    async def compile_schema(self, schema: Any) -> Validator:
        """Compile a JSON Schema once, to check many values against it."""
        return Validator(self._client, await self._client.compile_schema(schema))

    def resolve_schema(self, type: Any) -> Any:
        """The JSON Schema of a named, referenced or inline type."""
        return self._client.resolve_schema(type)

    def decode(self, value: Any, schema: Any) -> Any:
        """Read a value from outside Telo, such as a request's body, as its schema declares it."""
        return self._client.decode(value, schema)

    def expand(self, pointer: str, /, **scope: Any) -> Any:
        """Evaluate what stands at a JSON Pointer in the manifest, with these names in scope."""
        return self._client.expand(pointer, scope)

    def need(self, pointer: str) -> Need:
        """The fulfilment that the slot at this JSON Pointer of the manifest holds."""
        need = Need(self._instance, pointer)
        need._resolve()
        return need

    # Host facilities (§3.6, §9).

    @property
    def log(self) -> logging.Logger:
        """A logger for this resource, even on a thread that the author started."""
        return self._instance.log.logger

    @functools.cached_property
    def stdin(self) -> Stream:
        """The resource's own standard input."""
        return reading(self._instance.standard.input(), self._instance)

    @property
    def stdout(self) -> Writer:
        """The resource's own standard output. `print` stays the process's."""
        return Writer(self._instance, lambda: self._instance.standard.output("stdout"))

    @property
    def stderr(self) -> Writer:
        """The resource's own standard error, for data. Diagnostics belong in `log`."""
        return Writer(self._instance, lambda: self._instance.standard.output("stderr"))

    def env(self, name: str, default: str | None = None) -> str | None:
        """One entry of the module's environment. A declared variable or secret reads as absent."""
        value = self._client.read_env(name)
        return default if value is None else value

    @operation
    async def module_file(self, relative: str) -> File:
        """A file of the module that declared this resource."""
        return File(await self._client.locate_file("Module.File", relative))

    @operation
    async def controller_file(self, relative: str) -> File:
        """A file that ships with this controller's module."""
        return File(await self._client.locate_file("Module.ControllerFile", relative))

    @operation
    async def native_file(self, name: str) -> File:
        """The file that a `native:` entry names for this platform."""
        return File(await self._client.locate_native_file(name))

    @operation
    async def run_manifest(
        self,
        source: str,
        *,
        variables: Mapping[str, Any] | None = None,
        secrets: Mapping[str, Any] | None = None,
        ports: Mapping[str, int] | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> Child:
        """Start a child manifest. Its inputs go by the names that it declares."""
        revealed = secrets and {
            name: value.reveal() if isinstance(value, Secret) else value
            for name, value in secrets.items()
        }
        inputs = {"variables": variables, "secrets": revealed, "ports": ports}
        instance, request = self._instance, ChildRequest(source, inputs, env)
        run = await instance.carrier.start_child(instance.shared.session, self._client, request)
        return Child(instance, run)

    @operation
    async def check_manifest(self, source: str, *, desugar_imports: bool | None = None) -> Analysis:
        """Analyse a manifest without running it."""
        diagnostics, load_error = await self._client.check_manifest(source, desugar_imports)
        return Analysis([Diagnostic(**each) for each in diagnostics], load_error)


class _BlockingContext(Blocking):
    if TYPE_CHECKING:  # `blocking` keeps only the first of several overloads.

        @overload
        def invoke(self, kind: str, name: str, inputs: Any = None, *, returns: type[R]) -> R: ...
        @overload
        def invoke(
            self, kind: str, name: str, inputs: Any = None, *, returns: Any = None
        ) -> Any: ...
        def invoke(
            self, kind: str, name: str, inputs: Any = None, *, returns: Any = None
        ) -> Any: ...
    else:
        invoke = blocking(Context.invoke)

    enter = blocking(Context.enter)
    effect = blocking(Context.effect)
    defer = blocking(Context.defer)
    perform = blocking(Context.perform)
    set_status = blocking(Context.set_status)
    emit = blocking(Context.emit)
    run = blocking(Context.run)
    detach = blocking(Context.detach)
    ensure = blocking(Context.ensure)
    compile_schema = blocking(Context.compile_schema)
    module_file = blocking(Context.module_file)
    controller_file = blocking(Context.controller_file)
    native_file = blocking(Context.native_file)
    run_manifest = blocking(Context.run_manifest)
    check_manifest = blocking(Context.check_manifest)
