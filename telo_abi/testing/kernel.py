"""The development kernel, as a test holds it."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn, Self
from urllib.parse import quote

from telo_abi.kernel.sessions import shake_hands
from telo_abi.protocol.link import Chunk
from telo_abi.protocol.messages import EITHER, Message
from telo_abi.protocol.shapes import as_name
from telo_abi.runtime.errors import SUSPENDED, TRUNCATED, Body, Error, Violation
from telo_abi.runtime.loading.options import interfaces_of
from telo_abi.testing.bindings import CARRIERS, Binding, bind
from telo_abi.testing.catalog import purl_of
from telo_abi.testing.children import ChildRun
from telo_abi.testing.contracts import Contract
from telo_abi.testing.controls import Controls
from telo_abi.testing.debugging import prompted
from telo_abi.testing.definitions import contract_of
from telo_abi.testing.methods import ObjectStub
from telo_abi.testing.projects import Listing, listing_in, listing_of
from telo_abi.testing.resources import Resource
from telo_abi.testing.schemas import UNRESOLVABLE
from telo_abi.testing.services import SERVICES
from telo_abi.testing.standins import Expression, Fulfilment, Stub
from telo_abi.testing.state import State

__tracebackhide__ = True

_MUST_BE_RELEASED = ("hold", "task", "span", "zone", "source", "run")
_SETTLING_SECONDS = 2


class Kernel(Controls):
    """The protocol's other end: strict about the protocol, with Python stand-ins for the rest.

    With a `source`, controllers are given by name; without, as the class or function itself.
    With `check_manifest`, each is held to its definition in the project's telo.yaml.
    """

    def __init__(
        self,
        carrier: str = "direct",
        source: str | os.PathLike[str] | None = None,
        *,
        check_manifest: bool = False,
    ) -> None:
        if carrier not in CARRIERS:
            raise ValueError(f"the carrier is one of {', '.join(CARRIERS)}, not {carrier!r}")
        super().__init__()
        self.carrier = carrier
        """How it reaches controllers."""
        self.check_manifest = check_manifest
        """Whether resources created from now on are checked against the project's telo.yaml."""
        self._resources: dict[str, Resource] = {}
        self._source = None if source is None else Path(source).absolute()
        self._state = State(self, self._serve)
        self._binding: Binding | None = None
        self._options: dict[str, Any] = {}
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve(self, message: Message, session: str, body: Body, chunk: Chunk | None) -> Any:
        if message.direction == EITHER:
            return self._state.channels.serve(message.name, session, body, chunk)
        if (resource := self._resources.get(body.get("instance", ""))) is None:
            raise Violation(f"there is no instance {body.get('instance')!r}")
        if message.name == "Log.Write" and self._binding is not None:
            self._binding.tracebacks.note_log(body)
        return SERVICES[message.name](self._state, resource, body)

    def _is_debugging(self) -> bool:
        assert self._binding is not None
        return prompted.is_set() or self._binding.has_prompted()

    def _connect(self) -> None:
        if self._binding is not None:
            return
        state = self._state
        self._binding = bind(self.carrier, self._source, state.endpoint, **self._options)
        state.endpoint.link = self._binding.link
        state.endpoint.explain = self._binding.tracebacks.explain
        state.waits.is_debugging = self._is_debugging
        shake_hands(state.endpoint, state.waits, extend=self.extension and self.carrier != "telo3")
        state.session.open()

    def create(
        self,
        controller: Any,
        config: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        kind: str | None = None,
        schema: Any = None,
        input_type: Any = None,
        output_type: Any = None,
        status_schema: Any = None,
    ) -> Resource:
        """Bind and create a resource, without starting it."""
        if isinstance(controller, str) != (self._source is not None):
            raise TypeError("give a controller by name exactly when the Kernel has a `source`")
        if isinstance(controller, str):
            purl, own_name = f"pkg:telo/local/python#{quote(controller)}", controller
        else:
            purl, own_name = purl_of(controller), controller.__name__
        listing, defined = None, None
        if self.check_manifest:
            source = self._source
            listing = listing_of(controller) if source is None else listing_in(source, controller)
            defined = contract_of(listing, kind)
        contract = (defined or Contract()).overridden(
            schema, input_type, output_type, status_schema
        )
        kind = kind or contract.kind or f"Test.{as_name(own_name or 'Controller')}"
        self._connect()
        state = self._state
        bound = state.session.call("Controller.Bind", controller=purl, kind=kind)
        # A manifest may have to leave a function out, since released kernels refuse its kind.
        if listing is not None and defined is None and "call" not in bound["entryPoints"]:
            self._on_undefined(listing)
        resource = Resource(state, self._resources, kind, name, dict(config or {}), contract)
        resource._interfaces = interfaces_of(controller)
        resource._create(bound["controller"])
        return resource

    def _on_undefined(self, listing: Listing) -> None:
        """A controller that a test made for its own use needs no definition."""
        if listing.is_entry_point and listing.names:
            manifest, name = listing.manifest, listing.names[0]
            lack = f"{manifest} has no definition" if manifest else "there is no telo.yaml"
            raise Error(UNRESOLVABLE, f"{lack} for {name}; `telo-py manifest` writes one")

    def start(self, controller: Any, /, **config: Any) -> Resource:
        """Create a resource with this configuration, then init and run it."""
        return self.create(controller, config).start()

    def stub(
        self,
        function: Any,
        *,
        implements: type | tuple[type, ...] = (),
        kind: str | None = None,
        name: str | None = None,
    ) -> Stub:
        """A resource played by a function of its inputs, which may return a Future.

        With `implements`, it is played by an object that has the methods of those interfaces.
        """
        if implements:
            return ObjectStub(self._state, function, implements, kind, name)
        if not callable(function):
            raise TypeError(
                f"a {type(function).__name__} is not a function; to stub its methods, name their"
                " interface with `implements=`"
            )
        return Stub(self._state, function, kind or "Test.Stub", name)

    def suspend(self, message: str = "the run has parked") -> NoReturn:
        """Call it in a stub, to answer that dispatch with the suspension signal."""
        raise Error(SUSPENDED, message)

    def expr(self, function: Callable[..., Any]) -> object:
        """An expression, played by a function that takes its scope as keyword arguments."""
        return Expression(function)

    def need(
        self,
        fields: Mapping[str, Any],
        *,
        sensitive: Iterable[str] = (),
        version: str | None = None,
        features: Iterable[str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        port: int | None = None,
    ) -> object:
        """A need's fulfilment. With a `version` range or `features`, it has to be verified."""

        def given(**members: Any) -> Body:
            return {name: each for name, each in members.items() if each is not None}

        constraints = given(version=version, features=None if features is None else list(features))
        extras = given(parameters=parameters and dict(parameters), port=port)
        return Fulfilment(dict(fields), list(sensitive), constraints, extras)

    def manifest(
        self,
        source: str,
        run: Callable[[ChildRun], int | None] | None = None,
        *,
        diagnostics: Iterable[Mapping[str, Any]] = (),
    ) -> None:
        """A child manifest: the function that plays it, and what checking it finds."""
        self._state.manifests[source] = (run, [dict(each) for each in diagnostics])

    @property
    def holds(self) -> list[str]:
        """The reasons of the holds that are held now."""
        return [reason for _, reason in self._state.handles["hold"].copy().values()]

    def _leaks(self) -> list[str]:
        state = self._state
        leaks = [
            f"a {kind} of {owner.name!r}"
            for kind in _MUST_BE_RELEASED
            for owner, _ in state.handles[kind].copy().values()
        ]
        leaks += [
            f"an effect of {it.name!r}" for it in self._resources.copy().values() if it._effects
        ]
        return leaks + [f"the channel {id}" for _, id in state.channels.open.copy()]

    def assert_clean(self) -> None:
        """Fail if the carrier has ended, or a handle or channel is still open."""
        # A release may still be on its way.
        self._state.waits.until(lambda: not self._leaks(), _SETTLING_SECONDS)
        if self._state.endpoint.cause is not None and not self._closed:
            raise AssertionError(f"the carrier has ended: {self._state.endpoint.cause}")
        if leaks := self._leaks():
            raise AssertionError(f"still open: {', '.join(leaks)}")

    def close(self) -> None:
        """Stop every resource, newest first and sinks last, and end the carrier. Idempotent."""
        if self._closed or self._binding is None:
            return
        self._closed = True
        state = self._state
        failures: list[Exception] = []
        left = list(reversed(self._resources.values()))
        try:
            for resource in sorted(left, key=lambda it: it._created.get("teardownPriority", 0)):
                try:
                    resource.stop()
                except Error as error:
                    failures.append(error)
            state.channels.end_all(Error(TRUNCATED, "the session has closed"))
            state.session.close()
        finally:
            failures += map(RuntimeError, self._binding.close())
        if failures:
            raise failures[0]
