"""Everything that we ask of the kernel, typed. No body of a request is built anywhere else."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, cast

from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.errors import Body, Error
from telo_abi.runtime.exchange.records import Fulfilment, Handle, Identity, Resolution, ZoneEntry
from telo_abi.runtime.exchange.sender import Attachments, OnReply, Sender
from telo_abi.values.plain_json import with_doubles

SpanOutcome = Literal["ok", "failed", "rejected", "cancelled", "parked"]
FileRequest = Literal["Module.File", "Module.ControllerFile"]


def _given(**members: Any) -> Body:
    return {name: value for name, value in members.items() if value is not None}


class Client:
    """One instance's requests. The coroutines wait in a task or, under `run_blocking`, a thread."""

    def __init__(self, sender: Sender) -> None:
        self.sender = sender

    def _in_call(self, member: str, **body: Any) -> Body:
        """The body, with the current invocation's context if there is one."""
        context = live_scope(self.sender.owner).context
        return body if context is None else {**body, member: context}

    async def _open(self, type: str, body: Body, undo: Callable[[Body], tuple[str, Body]]) -> Body:
        """A request for a handle, which `undo` releases if its caller has been cancelled."""
        sender = self.sender
        return await sender.ask_async(
            type, body, on_abandoned=lambda answer: sender.post_soon(*undo(answer))
        )

    async def _release(self, type: str, body: Body) -> None:
        try:
            await self.sender.ask_async(type, body, shield=True)
        except Error:
            if not self.sender.is_cut_off:
                raise

    # Effects, holds, status and events (§5.4, §5.5).

    async def register_effect(self, reason: str, inverse: str) -> str:
        body = {"reason": reason, "inverse": inverse}
        return str((await self.sender.ask_async("Effect.Register", body, shield=True))["effect"])

    async def dispose_effect(self, effect: str) -> None:
        await self.sender.ask_async("Effect.Dispose", {"effect": effect}, shield=True)

    async def run_chain(self, chain: Body, on_over: Callable[[], object]) -> None:
        """The kernel may go on performing steps after we stop waiting, until `on_over`."""
        await self.sender.ask_async(
            "Effect.Run", {"chain": chain}, on_reply=lambda _: on_over(), on_unsent=on_over
        )

    async def acquire_hold(self, reason: str | None) -> str:
        body = _given(reason=reason)
        return str(
            (await self._open("Hold.Acquire", body, lambda it: ("Hold.Release", it)))["hold"]
        )

    async def release_hold(self, hold: str) -> None:
        await self._release("Hold.Release", {"hold": hold})

    async def set_status(self, status: Any) -> None:
        await self.sender.ask_async("Status.Set", {"status": status})

    async def emit(self, event: str, payload: Any) -> None:
        await self.sender.ask_async("Event.Emit", _given(event=event, payload=payload))

    # Dispatch (§6.1, §6.6).

    async def invoke(
        self, target: Handle | tuple[str, str], inputs: Any, streams: Attachments
    ) -> Any:
        """The result. `target` is a resolved resource, or a kind and a name."""
        if isinstance(target, tuple):
            type, body = "Dispatch.Invoke", self._in_call("context", kind=target[0], name=target[1])
        else:
            type, body = "Dispatch.InvokeResolved", self._in_call("context", target=target)
        answer = await self.sender.ask_async(type, {**body, "inputs": inputs}, attachments=streams)
        return answer.get("result")

    def methods_of(self, target: Handle, names: list[str]) -> list[str]:
        """Those of these methods that it has."""
        return list(self.sender.ask("Ref.Methods", {"target": target, "names": names})["methods"])

    async def call_method(self, request: Body, streams: Attachments) -> Any:
        body = self._in_call("context", **request)
        answer = await self.sender.ask_async("Dispatch.Method", body, attachments=streams)
        return answer.get("result")

    async def run(self, kind: str, name: str) -> None:
        await self.sender.ask_async("Dispatch.Run", self._in_call("context", kind=kind, name=name))

    async def detach(self) -> tuple[str, Body]:
        """The task's handle and its context."""
        answer = await self._open(
            "Dispatch.Detach",
            {},
            lambda it: ("Dispatch.DetachSettle", {"task": it["task"], "outcome": "ok"}),
        )
        return answer["task"], answer["context"]

    def settle_detached(self, task: str, failure: Body | None) -> None:
        outcome = "ok" if failure is None else "failed"
        self.sender.post("Dispatch.DetachSettle", _given(task=task, outcome=outcome, error=failure))

    # Cancellation, zones and spans (§6.3 to §6.5). Opening one gives its handle and its context.

    async def create_source(self) -> tuple[str, Body]:
        answer = await self._open(
            "Cancellation.Create", {}, lambda it: ("Cancellation.Dispose", {"source": it["source"]})
        )
        return answer["source"], answer["context"]

    async def cancel_source(
        self, source: str, reason: str | None = None, at_epoch_ms: int | None = None
    ) -> None:
        body = _given(source=source, reason=reason, atEpochMs=at_epoch_ms)
        await self._release("Cancellation.Cancel", body)

    async def dispose_source(self, source: str) -> None:
        await self._release("Cancellation.Dispose", {"source": source})

    async def open_zone(self, slot: str) -> tuple[ZoneEntry, Body]:
        answer = await self._open(
            "Zone.Open",
            self._in_call("base", slot=slot),
            lambda it: ("Zone.Close", {"slot": slot, "entry": it["entry"], "outcome": "failed"}),
        )
        return answer["entry"], answer["context"]

    async def close_zone(self, slot: str, entry: ZoneEntry, *, failed: bool) -> None:
        outcome = "failed" if failed else "ok"
        await self._release("Zone.Close", {"slot": slot, "entry": entry, "outcome": outcome})

    def require_zone(self, field: str) -> ZoneEntry:
        answer = self.sender.ask("Zone.Require", self._in_call("context", field=field))
        return cast(ZoneEntry, answer["entry"])

    def find_zone(self, field: str) -> ZoneEntry | None:
        return self.sender.ask("Zone.Find", self._in_call("context", field=field)).get("entry")

    def list_zones(self, correlated_on: Handle) -> list[ZoneEntry]:
        body = self._in_call("context", correlatedOn=correlated_on)
        return list(self.sender.ask("Zone.List", body)["entries"])

    def zone_attributes(self) -> list[tuple[ZoneEntry, dict[str, str]]]:
        zones = self.sender.ask("Zone.Attributes", self._in_call("context"))["zones"]
        return [(each["entry"], each["attributes"]) for each in zones]

    async def open_span(
        self,
        ref: Identity,
        label: str | None,
        attributes: Mapping[str, Any] | None,
        traceparent: str | None,
        tracestate: str | None,
    ) -> tuple[str, Body]:
        inbound = _given(traceparent=traceparent, tracestate=tracestate) if traceparent else None
        body = _given(ref=ref, label=label, attributes=attributes, inbound=inbound)
        answer = await self._open(
            "Span.Open",
            self._in_call("base", **body),
            lambda it: ("Span.Settle", {"span": it["span"], "outcome": "cancelled"}),
        )
        return answer["span"], answer["context"]

    async def settle_span(
        self, span: str, outcome: SpanOutcome, attributes: Mapping[str, Any] | None = None
    ) -> None:
        body = _given(span=span, outcome=outcome, attributes=attributes or None)
        await self._release("Span.Settle", body)

    # References, schemas, expressions and needs (§7).

    def resolve(self, value: Any, expects: str | None) -> Resolution:
        body = {"value": value, **_given(expects=expects)}
        return cast(Resolution, self.sender.ask("Ref.Resolve", body))

    async def ensure(self, value: Any, name: str | None) -> Identity:
        body = {"value": value, **_given(resourceName=name)}
        return cast(Identity, (await self.sender.ask_async("Ref.Ensure", body))["ref"])

    def declaration(self, name: str, alias: str | None) -> Any:
        return self.sender.ask("Ref.Declaration", _given(name=name, alias=alias)).get("manifest")

    def validate(self, value: Any, schema: Any) -> None:
        self.sender.ask("Schema.Validate", {"value": value, "schema": with_doubles(schema)})

    async def compile_schema(self, schema: Any) -> str:
        answer = await self.sender.ask_async("Schema.Compile", {"schema": with_doubles(schema)})
        return str(answer["validator"])

    def check(self, validator: str, value: Any) -> tuple[bool, list[tuple[str, str]]]:
        """The verdict, and each issue's path and message."""
        answer = self.sender.ask("Schema.Check", {"validator": validator, "value": value})
        return answer["valid"], [(it["path"], it["message"]) for it in answer.get("issues", ())]

    def resolve_schema(self, type: Any) -> Any:
        return self.sender.ask("Schema.Resolve", {"type": with_doubles(type)})["schema"]

    def decode(self, value: Any, schema: Any) -> Any:
        body = {"value": value, "schema": with_doubles(schema)}
        return self.sender.ask("Value.Decode", body)["value"]

    def expand(self, pointer: str, scope: dict[str, Any]) -> Any:
        body = {"pointer": pointer, "scope": scope} if scope else {"pointer": pointer}
        return self.sender.ask("Value.Expand", body)["value"]

    def resolve_need(self, pointer: str) -> Fulfilment:
        return cast(Fulfilment, self.sender.ask("Need.Resolve", {"pointer": pointer}))

    def verify_need(self, pointer: str, version: str | None, features: list[str] | None) -> None:
        observation = _given(version=version, features=features)
        self.sender.ask("Need.Verify", {"pointer": pointer, "observation": observation})

    # Host facilities (§9).

    def log(self, severity: int, message: str, attributes: Body, error: Body | None) -> None:
        body = _given(
            severity=severity, message=message, attributes=attributes or None, error=error
        )
        self.sender.tell("Log.Write", body)

    def level_for(self, level: str | None) -> int:
        return int(self.sender.ask("Log.LevelFor", _given(level=level))["severity"])

    def count_drops(self, sink: str, cause: str, count: int) -> None:
        self.sender.tell("Log.Drop", {"sinkId": sink, "cause": cause, "count": count})

    def read_env(self, name: str) -> str | None:
        return self.sender.ask("Env.Read", {"name": name}).get("value")

    async def locate_file(self, type: FileRequest, relative: str) -> str:
        return str((await self.sender.ask_async(type, {"relative": relative}))["uri"])

    async def locate_native_file(self, name: str) -> str:
        return str((await self.sender.ask_async("Native.File", {"name": name}))["uri"])

    async def run_child(
        self,
        source: str,
        inputs: Mapping[str, Mapping[str, Any] | None],
        env: Mapping[str, str | None] | None,
        *,
        on_reply: OnReply,
        on_unsent: Callable[[], object],
        on_abandoned: Callable[[], object],
    ) -> None:
        """`inputs` has the child's `variables`, `secrets` and `ports`."""

        def cancel(answer: Body) -> None:
            on_abandoned()
            body = {"run": answer["run"], "reason": "its caller was cancelled"}
            self.sender.post_soon("Runtime.Cancel", body)

        given = {name: dict(each) for name, each in inputs.items() if each is not None}
        body = _given(source=source, inputs=given or None, env=None if env is None else dict(env))
        await self.sender.ask_async(
            "Runtime.Run", body, on_reply=on_reply, on_unsent=on_unsent, on_abandoned=cancel
        )

    async def cancel_child(self, run: str, reason: str | None) -> None:
        await self.sender.ask_async("Runtime.Cancel", _given(run=run, reason=reason), shield=True)

    async def check_manifest(
        self, source: str, desugar_imports: bool | None
    ) -> tuple[list[Body], str | None]:
        """The diagnostics, and why it could not be loaded."""
        body = _given(source=source, desugarImports=desugar_imports)
        answer = await self.sender.ask_async("Runtime.Check", body)
        return answer["diagnostics"], answer.get("loadError") or None
