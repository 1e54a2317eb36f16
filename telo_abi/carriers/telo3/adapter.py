"""Generation 3's slots, mapped onto the same dispatcher.

That kernel has no sessions, effects or logs, so this adapter plays those parts of a kernel itself.
"""

import itertools
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from telo_abi.carriers.telo3.plain import from_json, to_json
from telo_abi.interpreter import stderr
from telo_abi.kernel.effects import EFFECT_REQUESTS, EffectFrames
from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.futures import Threads
from telo_abi.kernel.sessions import Session, shake_hands
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.link import INCOMPATIBLE, MAX_FRAME_LENGTH, Chunk, Link
from telo_abi.protocol.messages import Message
from telo_abi.protocol.shapes import as_name
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.errors import INVALID, LIMIT, Body, Error, failure
from telo_abi.runtime.loading.sources import SourceError
from telo_abi.runtime.logs.records import ROUTINE
from telo_abi.runtime.logs.routing import level_name
from telo_abi.values.errors import INPUT_INVALID

Serve = Callable[[Link], Dispatcher]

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


class _Resource(NamedTuple):
    name: str
    effects: EffectFrames


class _Adapter:
    """The kernel that the dispatcher sees."""

    def __init__(self, serve: Serve) -> None:
        self._resources: dict[str, _Resource] = {}
        self._numbers = itertools.count(1)
        endpoint, waits = Endpoint(self._serve), Waits()
        endpoint.link = dispatcher = serve(endpoint)
        self.threads = Threads(dispatcher.scheduler.start_thread)
        self._session = Session(endpoint, "telo3", waits)
        shake_hands(endpoint, waits)
        self._session.open()

    def number(self) -> int:
        return next(self._numbers)

    def _tell(self, type: str, **body: Any) -> None:
        self._session.tell(type, session=self._session.id, **body)

    def _refuse_stdin(self, instance: str) -> None:
        """A reader would otherwise wait for ever for a channel that never opens."""
        lacking, id = _lacking("Channel.Open, and so no stdin"), f"stdin{instance}"
        self._tell("Channel.Open", channelId=id, purpose="stdin", credit=0, instance=instance)
        self._tell("Channel.Close", channelId=id, error=failure(lacking))

    def _ask(self, type: str, /, **body: Any) -> "Future[Body]":
        """For a request that holds the kernel's JSON."""
        try:
            return self._session.ask(type, **body)
        except Error as error:
            raise Error(LIMIT if error.code == LIMIT else INPUT_INVALID, error.message) from None

    def _serve(self, message: Message, session: str, body: Body, chunk: Chunk | None) -> Any:
        if message.name in EFFECT_REQUESTS:
            return self._resources[body["instance"]].effects.serve(message.name, body)
        if message.name == "Channel.Open":
            raise _lacking("Channel.Open, and so no streams")
        if message.reply is not None:
            raise _lacking(message.name)
        if message.name == "Log.Write":
            name = self._resources[body["instance"]].name
            line = f"{level_name(body['severity'])} {name}: {body['message']}"
            given = body.get("attributes", {})
            if attributes := {key: given[key] for key in given if key not in ROUTINE}:
                line += " " + json.dumps(attributes, default=str, ensure_ascii=False)
            stack = body.get("error", {}).get("stack", "")
            stderr.write(f"{line}\n{stack}")

    def create(self, manifest: Any, fragment: str) -> int:
        kind = manifest.get("kind") if isinstance(manifest, dict) else None
        if not isinstance(kind, str):
            raise Error(INVALID, "the manifest has no `kind`, by which its controller is chosen")
        metadata = manifest.get("metadata")
        name = str(metadata.get("name", "resource")) if isinstance(metadata, dict) else "resource"
        *_, module, own = ["Self", *map(as_name, kind.split("."))]
        ref = {"kind": f"{module}.{own}", "name": as_name(name)}
        purl = f"pkg:telo/local/dylib#{fragment}".removesuffix("#")
        bound = self._session.call("Controller.Bind", controller=purl, kind=ref["kind"])
        if "invoke" not in bound["entryPoints"]:
            raise _lacking(f"capability but Telo.Invocable, and {kind} has no `invoke`")
        if "run" in bound["entryPoints"]:
            raise _lacking(f"Controller.Run, so the `run` of {kind} would never start")
        handle = self.number()
        effects = EffectFrames(self._session, str(handle), name, self.threads.run)
        self._resources[str(handle)] = _Resource(name, effects)
        try:
            created = self._ask(
                "Controller.Create",
                controller=bound["controller"],
                instance={"id": str(handle), "ref": ref},
                manifest=manifest,
                ownerPrefix=name,
                module={"name": module},
            )
        except Error:
            del self._resources[str(handle)]
            raise
        try:
            self._refuse_stdin(str(handle))
            created.result()
            effects.enter("Controller.Init")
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
        return answer.result().get("result")

    def cancel(self, source: str) -> None:
        self._tell("Cancellation.Signal", source=source)

    def snapshot(self, handle: int) -> Any:
        return self._session.call("Controller.Snapshot", instance=self._instance(handle))["state"]

    def destroy(self, handle: int) -> None:
        instance = self._instance(handle)
        try:
            self._resources[instance].effects.close()
        finally:
            try:
                self._session.call("Controller.Destroy", instance=instance)
            finally:
                del self._resources[instance]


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
        adapter.threads.run(work)
    except Exception as error:
        return _failed(error)
    while not done.wait(_POLL_SECONDS):
        if is_cancelled():
            adapter.cancel(cancellation)
            done.wait()
    return answers[0]
