"""A resource from creation to destruction, as a kernel drives it (§5)."""

import functools
from concurrent.futures import Future, wait
from typing import Any, Self

from telo_abi import codes
from telo_abi.kernel.effects import EffectFrames
from telo_abi.kernel.futures import follow
from telo_abi.protocol.link import INCOMPATIBLE
from telo_abi.runtime.errors import Body, Error
from telo_abi.runtime.streams.stream import Stream
from telo_abi.testing.contracts import Contract
from telo_abi.testing.methods import Methods
from telo_abi.testing.standins import Fulfilment
from telo_abi.testing.state import CancellationSource, State
from telo_abi.testing.targets import Target
from telo_abi.values.errors import pointer_of

__tracebackhide__ = True

_DRAIN_SECONDS = 5


class Invocation:
    """A call in flight."""

    def __init__(self, resource: "Resource", inputs: Any) -> None:
        self._state = resource._state
        self._what = f"the invocation of {resource.name!r}"
        self._source = CancellationSource(self._state)
        self._outcome = resource._invoke(inputs, self._source.context())

    def cancel(self, reason: str | None = None) -> None:
        """Cancel it. `result` then says how it ended."""
        self._source.cancel(reason)

    def done(self) -> bool:
        """Whether it has been answered."""
        return self._outcome.done()

    def result(self) -> Any:
        """Wait for the result. A failure, or either signal, is raised as a `telo.Error`."""
        return self._state.waits.result(self._outcome, self._what)


class Resource(Target):
    """One instance of a controller. As a context manager, it stops at the end of the block."""

    def __init__(
        self,
        state: State,
        live: dict[str, "Resource"],
        kind: str,
        name: str | None,
        config: Body,
        contract: Contract,
    ) -> None:
        super().__init__(kind, state.free_name(kind, name), state.mint("h"))
        self.status: Any = None
        """The status that it last set."""
        self.stdout = b""
        """All that it has written to `ctx.stdout`."""
        self.stderr = b""
        """All that it has written to `ctx.stderr`."""
        self._state = state
        self._live = live
        self._config = config
        self._contract = contract
        self._manifest = {**contract.configuration(config), **self._manifest}
        self._entry_points = []
        self._created: Body = {}
        self._interfaces: tuple[Any, ...] = ()
        self._methods: list[str] = []
        self._effects = EffectFrames(state.session, self._id, self.name, state.pool.run)
        self._effects.on_revert = self._note_reverted
        self._boot = CancellationSource(state)
        self._started = self._stopped = False
        self._unobserved = set(_observing_slots(config, ()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _ask(self, type: str, **body: Any) -> Body:
        answer: Body = self._state.waits.result(
            self._send(type, **body), f"{type} of {self.name!r}"
        )
        return answer

    def _require_live(self) -> None:
        if self._id not in self._live:
            raise RuntimeError(f"the resource {self.name!r} has been stopped")

    def _send(self, type: str, **body: Any) -> "Future[Body]":
        self._require_live()
        return self._state.session.ask(type, instance=self._id, **body)

    def _create(self, controller: str) -> None:
        state = self._state
        self._live[self._id] = state.targets[self.name] = self
        for purpose in ("stdout", "stderr"):
            state.channels.consumers[self._id, purpose] = functools.partial(self._keep, purpose)
        try:
            self.set_threshold(state.controls.threshold)
            answer = state.session.ask(
                "Controller.Create",
                controller=controller,
                instance=self._handle,
                manifest=self._manifest,
                ownerPrefix=self.name,
                module={"name": self.kind.partition(".")[0]},
                **self._contract.invocation_types(),
            )
            try:
                self._created = state.waits.result(answer, f"the creation of {self.name!r}")
            except Error:
                self.stop()
                raise
        except BaseException:
            self._forget()
            raise
        self._entry_points = self._created["entryPoints"]
        if state.endpoint.extended:
            self._methods = [each["name"] for each in self._ask("Controller.Methods")["methods"]]

    def _keep(self, purpose: str, chunk: bytes) -> None:
        setattr(self, purpose, getattr(self, purpose) + chunk)

    def _forget(self) -> None:
        self._live.pop(self._id, None)
        self._state.targets.pop(self.name, None)
        for purpose in ("stdout", "stderr"):
            self._state.channels.consumers.pop((self._id, purpose), None)

    def start(self) -> Self:
        """Init and run it. If either fails, what had been done is undone before this raises."""
        try:
            self.init()
            self._started = True
            if "run" in self._entry_points:
                self._enter("Controller.Run", context=self._context(self._boot.context()))
        except BaseException:
            self.stop()
            raise
        if "sink" in self._created and self._contract.capability in (None, "Telo.Sink"):
            self._state.sinks.attach(self._id, self._created["sink"]["level"])
        return self

    def init(self) -> None:
        """Init alone. After a failure the resource is kept, as it is for a deferral."""
        self._enter("Controller.Init")

    def _enter(self, type: str, **body: Any) -> None:
        self._require_live()
        if type == "Controller.Run" or "provide" in self._entry_points:
            return self._effects.enter(type, self._check_observed, **body)
        self._effects.enter(type, **body)

    def _check_observed(self) -> None:
        if self._unobserved:
            message = f"{self.kind} did not verify {', '.join(sorted(self._unobserved))} in time"
            raise Error(codes.ERR_NEED_OBSERVATION_INVALID, message)

    def _note_reverted(self, reason: str) -> None:
        self._state.controls.reverted.append(reason)
        self._state.waits.wake()

    def stop(self) -> None:
        """Unwind its effects, drain its detached work and destroy it. Idempotent."""
        if self._stopped:
            return
        self._stopped = True
        state = self._state
        state.sinks.detach(self._id)
        try:
            try:
                if "sink" in self._created and state.endpoint.cause is None:
                    self._ask("Controller.SinkClose")
            finally:
                self._effects.close()
        finally:
            tasks = state.handles["task"].copy().values()
            if state.endpoint.cause is None:
                wait([settled for owner, settled in tasks if owner is self], _DRAIN_SECONDS)
            try:
                if state.endpoint.cause is None:
                    self._ask("Controller.Destroy")
            finally:
                self._forget()

    def _context(self, outer: Body) -> Body:
        parent = {"parentInvocationId": outer["invocationId"]} if "invocationId" in outer else {}
        id = self._state.number("invocation")
        trace = outer.get("traceId") or self._state.new_trace()
        return {"traceId": trace, **outer, **parent, "invocationId": id}

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        if "invoke" not in self._entry_points:
            raise Error(
                codes.ERR_RESOURCE_NOT_INVOKABLE, f"{self.kind} {self.name!r} has no `invoke`"
            )
        inputs = self._contract.inputs(inputs)
        answer = self._send("Controller.Invoke", inputs=inputs, context=self._context(context))

        def checked(body: Body) -> Any:
            self._check_observed()
            return self._result(body.get("result"))

        return follow(answer, Future(), checked)

    def _method_names(self) -> list[str]:
        return self._methods + ["invoke"] * ("invoke" in self._entry_points)

    def _call_method(self, request: Body, context: Body) -> "Future[Any]":
        if request["method"] == "invoke":
            return self._invoke(next(iter(request["args"]), {}), context)
        answer = self._send("Controller.Method", **request, context=self._context(context))
        return follow(answer, Future(), lambda body: body.get("result"))

    def _result(self, value: Any) -> Any:
        return self._contract.result(self._state.channels.with_streams(value))

    def _run(self, context: Body) -> "Future[Any]":
        def run() -> None:
            self._started = True
            self._enter("Controller.Run", context=self._context(context))

        return self._state.pool.run(run)

    def begin(self, inputs: Any = None) -> Invocation:
        """Invoke it without waiting."""
        return Invocation(self, {} if inputs is None else inputs)

    def invoke(self, inputs: Any = None) -> Any:
        """Invoke it, and return the result. A failure is raised as a `telo.Error`."""
        return self.begin(inputs).result()

    @property
    def methods(self) -> Any:
        """The methods of its interfaces, as in `resource.methods.get("key")`. Each call waits."""
        state = self._state
        if not state.endpoint.extended:
            raise Error(INCOMPATIBLE, "a kernel without the extension cannot call a method")

        def call(request: Body) -> Any:
            source = CancellationSource(state)
            answer = self._call_method(request, source.context())
            return state.waits.result(answer, f"the method {request['method']} of {self.name!r}")

        return Methods(self._interfaces, self._method_names(), call)

    def provide(self) -> Any:
        """The value that it provides."""
        return self._result(self._ask("Controller.Provide")["value"])

    def call(self, /, **arguments: Any) -> Any:
        """Call a function, as an expression would."""
        self._contract.check_arguments(arguments)
        return self._contract.returned(self._ask("Callable.Call", args=arguments)["result"])

    def snapshot(self) -> Any:
        """Its configured state, as its `snapshot` gives it."""
        return self._ask("Controller.Snapshot")["state"]

    def set_threshold(self, severity: int) -> None:
        """The least severity that it should log: 5 is debug, 9 info, 13 warn and 17 error."""
        session = self._state.session
        session.tell("Log.Threshold", session=session.id, instance=self._id, severity=severity)

    def write(self, record: Any) -> None:
        """Give a record to a sink."""
        if "sink" not in self._created or self._stopped:
            raise RuntimeError(f"{self.name!r} is not a running sink")
        self._state.session.tell("Controller.SinkWrite", instance=self._id, record=record)

    def flush(self, *, sync: bool = False) -> None:
        """Drain a sink. With `sync`, as a kernel does that is blocked meanwhile."""
        self._ask("Controller.SinkFlushSync" if sync else "Controller.SinkFlush")

    def feed_stdin(self, source: Any) -> None:
        """Make this, which is anything that a `telo.Stream` wraps, the whole of its stdin."""
        self._feed_stdin(Stream(source), on_demand=False)

    def _feed_stdin(self, stream: Stream, *, on_demand: bool) -> None:
        encoding = "utf-8" if stream.text else "bytes"
        writer = self._state.channels.writer(self._state.session.id)
        writer.open("stdin", on_demand=on_demand, instance=self._id, encoding=encoding)
        self._state.pool.run(writer.pump, stream)


def _observing_slots(value: Any, path: tuple[object, ...]) -> list[str]:
    if isinstance(value, Fulfilment):
        return [pointer_of(path)] if value.constraints else []
    members = value.items() if isinstance(value, dict) else []
    members = enumerate(value) if type(value) is list else members  # type: ignore[assignment]
    return [slot for key, each in members for slot in _observing_slots(each, (*path, key))]
