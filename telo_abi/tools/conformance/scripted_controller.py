"""The SOURCE that acts a row's controller, on the real dispatcher.

A script has a turn for each request that reaches the controller's own code. A turn says what to
send meanwhile, and what to answer. It never states a failure: that has to be one which it met.
"""

import functools
from collections.abc import Callable
from typing import Any

from telo_abi.authoring.context import Context
from telo_abi.authoring.decorators import controller
from telo_abi.protocol.messages import MESSAGES
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.concurrency.waiting import run_blocking
from telo_abi.runtime.dispatch.instances import ChildRequest
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.effects.chains import Chain
from telo_abi.runtime.errors import Body, Error, failure
from telo_abi.runtime.streams.channels import Inbound, Outbound
from telo_abi.runtime.streams.stream import Stream, reading
from telo_abi.values._codec import decode

_wait: Callable[[Any], Any] = functools.partial(run_blocking, what="a row", instead="a thread")

_script: Body = {}
_heard: list[Any] = []
_invocations: list[bytes] = []
_writing: dict[str, Outbound] = {}
_children: dict[str, Run] = {}
_received: dict[str, Inbound] = {}


def _keep_stream(stream: Stream) -> str:
    channel: Inbound = Stream._from_telo(stream, "")._source.channel
    _received[channel.id] = channel
    return channel.id


class _Scripted:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._instance = ctx._instance

    def init(self) -> Chain:
        return self._chain(self._take_turn("Controller.Init"))

    def run(self) -> Chain:
        return self._chain(self._take_turn("Controller.Run"))

    def invoke(self, inputs: Any) -> Any:
        if inputs == "report":
            return self._report()
        scope = live_scope(self._instance)
        # The report reads its streams after this call has ended.
        scope.owns_streams = False
        body = {"instance": self._instance.id, "inputs": inputs, "context": scope.context}
        _invocations.append(MESSAGES["Controller.Invoke"].request.encode(body, _keep_stream))
        return self._take_turn("Controller.Invoke").get("result")

    def call(self, **arguments: Any) -> Any:
        return self._take_turn("Callable.Call").get("result")

    def _chain(self, answer: Body) -> Chain:
        chain = Chain()
        for step in answer.get("chain", {}).get("steps", []):
            chain = chain.step(step["reason"], lambda: self._take_turn("Effect.Perform"))
        return chain

    def _take_turn(self, type: str) -> Body:
        turn = _script["turns"][type].pop(0)
        for act in turn["acts"]:
            body = MESSAGES[act["type"]].request.decode(act["payload"])
            try:
                outcome = self._act(act["type"], body, act["chunk"])
            except BaseException as error:
                _heard.append({"error": failure(error)["code"]})
                # A signal is swallowed on purpose, since the dispatcher has to raise it again.
                if isinstance(error, Exception):
                    raise
            else:
                _heard.extend([] if outcome is None else [{"ok": outcome}])
        answer: Body = decode(turn["answer"]).get("ok", {})
        return answer

    def _act(self, type: str, body: Body, chunk: bytes) -> Body | None:
        instance = self._instance
        if type.startswith("Channel."):
            self._write(type, body, chunk)
        elif type == "Effect.Register":
            return {"effect": self._ctx.sync.defer(lambda: None, body["reason"])._inverse.effect}
        elif type == "Runtime.Run":
            request = ChildRequest(body["source"], body.get("inputs", {}), body.get("env"))
            run = _wait(
                instance.carrier.start_child(instance.shared.session, instance.client, request)
            )
            _children[run.session] = run
        elif MESSAGES[type].reply is None:
            instance.client.sender.tell(type, body)
        elif MESSAGES[type].synchronous:
            return instance.client.sender.ask(type, body)
        else:
            answer: Body = _wait(instance.client.sender.ask_async(type, body))
            return answer
        return None

    def _write(self, type: str, body: Body, chunk: bytes) -> None:
        id, token = body["channelId"], live_scope(self._instance).token
        if type == "Channel.Open":
            _writing[id] = Outbound(self._instance.shared.channels, id, body)
            _writing[id].open()
        elif type == "Channel.Close":
            _writing[id].finish(body.get("error"))
        else:
            # With less credit than that, the chunk would be sent in two.
            _wait(_writing[id].wait_for_credit(len(chunk), token))
            _wait(_writing[id].write(chunk, token))

    def _report(self) -> Body:
        """All that the kernel's frames have brought."""
        channels: dict[str, Inbound] = _received | self._instance.shared.channels.unclaimed
        for run in _children.values():
            channels |= {each.id: each for each in run.outputs.values() if each.opened}
        return {
            "heard": _heard,
            "invocations": _invocations,
            "channels": {id: self._drain(channel) for id, channel in channels.items()},
            "runs": {run.id: [run.started, run.exit_code] for run in _children.values()},
        }

    def _drain(self, channel: Inbound) -> list[Any]:
        data, code = b"", None
        try:
            for piece in reading(channel, self._instance):
                data += piece.encode() if isinstance(piece, str) else piece
        except Error as error:
            code = error.code
        return [data, code]


def _set_script(inputs: Body) -> None:
    _script.update(inputs)


class _Catalog:
    def select(self, purl: str, kind: str) -> Any:
        if kind.startswith("Peer."):
            return _set_script if kind == "Peer.ScriptSetter" else _Scripted
        absent = {"init", "run", "invoke", "call"}.difference(_script["entryPoints"])
        return controller(requires=_script["requires"])(
            type("Scripted", (_Scripted,), dict.fromkeys(absent))
        )


_telo_catalog = _Catalog()
