"""Generation 3's slots, mapped onto the same dispatcher.

That kernel has no sessions, effects or logs, so this adapter plays those parts of a kernel itself.
"""

import itertools
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from telo_abi import codes
from telo_abi.carriers.telo3.plain import from_json, to_json
from telo_abi.interpreter import stderr
from telo_abi.protocol.link import INCOMPATIBLE, MAX_FRAME_LENGTH, VIOLATION, Chunk, Link, Severed
from telo_abi.protocol.messages import GENERATION, MESSAGES
from telo_abi.protocol.shapes import as_name
from telo_abi.runtime.concurrency.waiting import Waiter
from telo_abi.runtime.concurrency.workers import Job, Lane
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.errors import INVALID, LIMIT, Body, Error, failure
from telo_abi.runtime.exchange.exchange import fits, too_large
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.runtime.logs.records import ORIGIN
from telo_abi.runtime.logs.routing import level_name
from telo_abi.values._codec import encode
from telo_abi.values.errors import INPUT_INVALID, FrameError

Serve = Callable[[Link], Dispatcher]

_SESSION = "telo3"
_POLL_SECONDS = 0.02


class Answer(NamedTuple):
    ok: bool
    text: bytes | None = None
    handle: int = 0


def _lacking(operation: str) -> Error:
    return Error(
        INCOMPATIBLE,
        f"generation 3 has no {operation}; this controller needs a kernel that loads telo-6",
    )


class _Resource:
    def __init__(self, name: str) -> None:
        self.name = name
        self.effects: dict[str, str] = {}  # each effect's inverse, oldest first


class _Adapter:
    """The dispatcher's `Link`, and the kernel behind it."""

    def __init__(self, serve: Serve) -> None:
        self._resources: dict[str, _Resource] = {}
        self._pending: dict[int, Waiter] = {}
        self._numbers = itertools.count(1)
        self.dispatcher = serve(self)
        self._lane = Lane(1024)
        kernel = {"telo": "0.0.0", "runtime": {"name": "telo-3", "version": "3"}}
        self._ask("Session.Hello", generation=GENERATION, kernel=kernel)
        self._ask("Session.Open", session=_SESSION)

    def number(self) -> int:
        return next(self._numbers)

    def submit(self, job: Job) -> None:
        self.dispatcher.scheduler.workers.submit(self._lane, job)

    def _tell(self, type: str, **body: Any) -> None:
        payload = MESSAGES[type].request.encode({**body, "session": _SESSION})
        self.dispatcher.notify(2 * self.number(), type, _SESSION, payload, None)

    def _refuse_stdin(self, instance: str) -> None:
        """A reader would otherwise wait for ever for a channel that never opens."""
        lacking, id = _lacking("Channel.Open, and so no stdin"), f"stdin{instance}"
        self._tell("Channel.Open", channelId=id, purpose="stdin", credit=0, instance=instance)
        self._tell("Channel.Close", channelId=id, error=failure(lacking))

    def _ask(self, type: str, /, **body: Any) -> Body:
        id, message = 2 * self.number(), MESSAGES[type]
        try:
            payload = message.request.encode(body)
        except FrameError as error:
            code = LIMIT if error.code == LIMIT else INPUT_INVALID
            raise Error(code, f"the kernel's JSON is not a Telo value: {error}") from None
        session = None if type == "Session.Hello" else _SESSION
        if not fits(id, type, session, payload):
            raise too_large("the kernel's message", payload)
        waiter = self._pending[id] = Waiter()
        if (inline := self.dispatcher.request(id, type, session, payload, False)) is not None:
            self.respond(id, type, session, inline)
        if type == "Controller.Create":
            self._refuse_stdin(body["instance"]["id"])
        waiter.block()
        assert message.reply is not None
        reply = message.reply.decode(waiter.value)
        if "error" in reply:
            raise Error(**reply["error"])
        answer: Body = reply["ok"]
        return answer

    def respond(self, id: int, type: str, session: str | None, payload: bytes, /) -> None:
        self._pending.pop(id).settle(payload)

    def refuse(self, account: str, /) -> Severed:
        for id in self._pending.copy():
            self.respond(id, "", None, encode({"error": {"code": VIOLATION, "message": account}}))
        return Severed(VIOLATION, account)

    def notify(
        self, id: int, type: str, session: str | None, payload: bytes, chunk: Chunk | None, /
    ) -> None:
        body = MESSAGES[type].request.decode(payload)
        if type == "Channel.Open":
            raise _lacking("Channel.Open, and so no streams")
        if type == "Log.Write":
            name = self._resources[body["instance"]].name
            line = f"{level_name(body['severity'])} {name}: {body['message']}"
            given = body.get("attributes", {})
            if attributes := {key: given[key] for key in given if key not in ORIGIN}:
                line += " " + json.dumps(attributes, default=str, ensure_ascii=False)
            stack = body.get("error", {}).get("stack", "")
            stderr.write(f"{line}\n{stack}")

    def request(
        self, id: int, type: str, session: str | None, payload: bytes, lent: bool, /
    ) -> bytes | None:
        body = MESSAGES[type].request.decode(payload)
        if type == "Effect.Register":
            effect = f"e{self.number()}"
            self._resources[body["instance"]].effects[effect] = body["inverse"]
            return encode({"ok": {"effect": effect}})
        if type not in ("Effect.Run", "Effect.Dispose"):
            return encode({"error": failure(_lacking(type))})

        def drive() -> None:
            reply: Body = {"ok": {}}
            try:
                if type == "Effect.Run":
                    self._perform(body["instance"], body["chain"])
                else:
                    self._revert(body["instance"], body["effect"])
            except Error as error:
                reply = {"error": failure(error)}
            self.dispatcher.respond(id, type, session, encode(reply))

        self.submit(drive)
        return None

    def _perform(self, instance: str, chain: Body | None) -> None:
        for step in range(len(chain["steps"]) if chain else 0):
            self._ask("Effect.Perform", instance=instance, chain=chain and chain["id"], step=step)

    def _revert(self, instance: str, effect: str) -> None:
        if (inverse := self._resources[instance].effects.pop(effect, None)) is not None:
            self._ask("Effect.Revert", instance=instance, effect=effect, inverse=inverse)

    def create(self, manifest: Any, fragment: str) -> int:
        kind = manifest.get("kind") if isinstance(manifest, dict) else None
        if not isinstance(kind, str):
            raise Error(INVALID, "the manifest has no `kind`, by which its controller is chosen")
        metadata = manifest.get("metadata")
        name = str(metadata.get("name", "resource")) if isinstance(metadata, dict) else "resource"
        *_, module, own = ["Self", *map(as_name, kind.split("."))]
        ref = {"kind": f"{module}.{own}", "name": as_name(name)}
        purl = f"pkg:telo/local/dylib#{fragment}".removesuffix("#")
        bound = self._ask("Controller.Bind", controller=purl, kind=ref["kind"])
        if "invoke" not in bound["entryPoints"]:
            raise _lacking(f"capability but Telo.Invocable, and {kind} has no `invoke`")
        if "run" in bound["entryPoints"]:
            raise _lacking(f"Controller.Run, so the `run` of {kind} would never start")
        handle = self.number()
        self._resources[str(handle)] = _Resource(name)
        try:
            self._ask(
                "Controller.Create",
                controller=bound["controller"],
                instance={"id": str(handle), "ref": ref},
                manifest=manifest,
                ownerPrefix=name,
                module={"name": module},
            )
        except BaseException as error:
            if isinstance(error, Error) and error.code != LIMIT:
                self.destroy(handle)
            self._resources.pop(str(handle), None)
            raise
        try:
            chain = self._ask("Controller.Init", instance=str(handle)).get("chain")
            self._perform(str(handle), chain)
        except Error:
            with suppress(Error):
                self.destroy(handle)
            raise
        return handle

    def _instance(self, handle: int) -> str:
        if str(handle) not in self._resources:
            raise Error(INVALID, "that handle names no live instance")
        return str(handle)

    def invoke(self, handle: int, inputs: Any, source: str) -> Any:
        context = {"cancellation": {"source": source}}
        instance = self._instance(handle)
        answer = self._ask("Controller.Invoke", instance=instance, inputs=inputs, context=context)
        return answer.get("result")

    def cancel(self, source: str) -> None:
        self._tell("Cancellation.Signal", source=source)

    def snapshot(self, handle: int) -> Any:
        return self._ask("Controller.Snapshot", instance=self._instance(handle))["state"]

    def destroy(self, handle: int) -> None:
        instance, errors = self._instance(handle), []
        effects = self._resources[instance].effects
        while effects:
            try:
                self._revert(instance, list(effects)[-1])
            except Error as error:
                errors.append(str(error))
        try:
            self._ask("Controller.Destroy", instance=instance)
        finally:
            del self._resources[instance]
        if errors:
            raise Error(codes.ERR_EFFECT_RECOVERY_FAILED, "; ".join(errors))


# Invariant: each source has one adapter.
_lock = threading.Lock()
_adapters: dict[str, _Adapter] = {}


def _serve(adapter: _Adapter, slot: str, handle: int, text: memoryview, source: str) -> Answer:
    if len(text) > MAX_FRAME_LENGTH:
        raise Error(LIMIT, "a message must fit 16 MiB")
    slot, _, fragment = slot.partition("#")
    if slot == "create":
        return Answer(True, handle=adapter.create(from_json(bytes(text)), fragment))
    if slot == "invoke":
        return Answer(True, to_json(adapter.invoke(handle, from_json(bytes(text)), source)))
    if slot == "snapshot":
        return Answer(True, to_json(adapter.snapshot(handle)))
    if slot == "destroy":
        adapter.destroy(handle)
    return Answer(True)


def _failed(error: BaseException) -> Answer:
    body = failure(Error(INVALID, str(error)) if isinstance(error, SourceError) else error)
    data = body.get("data")
    if isinstance(data, dict) and isinstance(data.get("traceback"), str):
        # A later Rust kernel prints `hostStack`. 0.81's reads only the code and the message.
        body["hostStack"] = data["traceback"]
        stderr.write(data["traceback"])
    try:
        return Answer(False, to_json(body))
    except Error:
        return Answer(False, to_json({"code": body["code"], "message": body["message"]}))


def call(
    source: str,
    serve: Serve,
    slot: str,
    handle: int,
    text: memoryview,
    is_cancelled: Callable[[], bool],
) -> Answer:
    """The work is a worker's. The kernel's thread, whose stack may be small, only polls."""
    answers: list[Answer] = []
    done = threading.Event()

    def work() -> None:
        try:
            answers.append(_serve(adapter, slot, handle, text, cancellation))
        except BaseException as error:
            answers.append(_failed(error))
        finally:
            done.set()

    try:
        with _lock:
            adapter = _adapters[source] = _adapters.get(source) or _Adapter(serve)
        cancellation = f"c{adapter.number()}"
        adapter.submit(work)
    except Exception as error:
        return _failed(error)
    while not done.wait(_POLL_SECONDS):
        if is_cancelled():
            adapter.cancel(cancellation)
            done.wait()
    return answers[0]
