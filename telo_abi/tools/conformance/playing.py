"""Playing an exchange against the real dispatcher: we send the kernel's frames, and check the rest.

Ids that the controller mints are mapped.
docs/kernels/conformance.md lists what else may differ, and why.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from telo_abi.protocol.framing import Frame
from telo_abi.protocol.messages import MESSAGES
from telo_abi.runtime.errors import CANCELLED, Body, Error
from telo_abi.tools.conformance.peer import ROUTES, Peer
from telo_abi.tools.conformance.rows import Mismatch, expect
from telo_abi.values._codec import decode

# In place of an answer's payload, where a row states none: any `ok` will do.
ANY_OK = b"{}"

_SCRIPTED = Path(__file__).with_name("scripted_controller.py")
_ACTED = {"Controller.Init", "Controller.Run", "Controller.Invoke", "Callable.Call"}
_ACTED |= {"Effect.Perform"}
_OUR_SESSION = "scripting"


class Line(NamedTuple):
    from_kernel: bool
    frame: Frame

    @property
    def is_response(self) -> bool:
        return self.from_kernel == bool(self.frame.id & 1)

    @property
    def body(self) -> Body:
        body: Body = decode(self.frame.payload)
        return body


class _Script:
    """The controller's part. What it sends inside no request is prompted by an invocation."""

    def __init__(self, lines: list[Line]) -> None:
        self.turns: defaultdict[str, list[Body]] = defaultdict(list)
        self.prompt_at: int | None = None
        self.bound: Body = {}
        prompted: Body = {"acts": [], "answer": ANY_OK}
        begun: dict[int, Body] = {}
        for index, line in enumerate(lines):
            id, type, _, payload, chunk = line.frame
            if line.from_kernel:
                if not line.is_response and type in _ACTED:
                    self.turns[type].append(begun.setdefault(id, {"acts": [], "answer": ANY_OK}))
            elif line.is_response:
                begun.pop(id, {})["answer"] = payload
                self.bound = line.body["ok"] if type == "Controller.Bind" else self.bound
            else:
                if not begun and self.prompt_at is None:
                    self.prompt_at = index
                    self.turns["Controller.Invoke"].append(prompted)
                act = {"type": type, "payload": payload, "chunk": bytes(chunk or b"")}
                [prompted, *begun.values()][-1]["acts"].append(act)

    def inputs(self) -> Body:
        bound = {name: self.bound.get(name, []) for name in ("entryPoints", "requires")}
        return {"turns": dict(self.turns), **bound}


def _assumed_instances(lines: list[Line]) -> list[str]:
    """Those that the frames name and do not create. There is always one, to prompt and to ask."""
    named = [line.body.get("instance") for line in lines]
    created = {each["id"] for each in named if isinstance(each, dict)}
    return [
        *dict.fromkeys(it for it in named if isinstance(it, str) and it not in created),
        "extra",
    ]


def _comparable(type: str, payload: bytes) -> Any:
    reply = decode(payload)
    if type == "Session.Hello" and "ok" in reply:
        MESSAGES[type].reply.decode(payload)  # type: ignore[union-attr]
        return reply["ok"]["generation"]
    return CANCELLED if reply.get("error", {}).get("code") == CANCELLED else payload


def _check(found: Frame, line: Line) -> None:
    wanted = line.frame
    expect((found.type, found.session), (wanted.type, wanted.session), "the controller's frame")
    expect(
        found.id if line.is_response else found.id & 1, wanted.id if line.is_response else 1, "id"
    )
    expect(bytes(found.chunk or b""), bytes(wanted.chunk or b""), "the chunk")
    if wanted.payload == ANY_OK:
        return expect(list(decode(found.payload)), ["ok"], f"the answer to {found.type}")
    payloads = [_comparable(wanted.type, each.payload) for each in (found, wanted)]
    expect(payloads[0], payloads[1], f"the payload of {found.type}")


def _to_be_reported(lines: list[Line]) -> Body:
    """What the controller's own code should have learnt from the kernel's frames."""
    report: Body = {"heard": [], "channels": {}, "runs": {}}
    for line in filter(lambda line: line.from_kernel, lines):
        type, body = line.frame.type, line.body
        if line.is_response and "error" in body:
            report["heard"].append({"error": body["error"]["code"]})
        elif line.is_response and type == "Runtime.Run":
            report["runs"][body["ok"]["run"]] = [False, None]
        elif line.is_response:
            report["heard"].append(MESSAGES[type].reply.decode(line.frame.payload))  # type: ignore[union-attr]
        elif type == "Channel.Open":
            report["channels"][body["channelId"]] = [b"", None]
        elif type == "Channel.Data":
            report["channels"][body["channelId"]][0] += bytes(line.frame.chunk or b"")
        elif type == "Channel.Close":
            report["channels"][body["channelId"]][1] = body.get("error", {}).get("code")
        elif type == "Runtime.Started":
            report["runs"][body["run"]][0] = True
        elif type == "Runtime.Exited":
            report["runs"][body["run"]][1] = body["exitCode"]
    return report


def _play(peer: Peer, sessions: list[str], lines: list[Line]) -> None:
    script, instances = _Script(lines), _assumed_instances(lines)
    if sessions:
        peer.greet(_OUR_SESSION, *sessions)
        peer.create(_OUR_SESSION, "ScriptSetter", "setter")
        peer.answer_to(peer.invoke(_OUR_SESSION, "setter", script.inputs()))
        # In their own session, a row's Bind must get the first handle.
        binds = any(line.frame.type == "Controller.Bind" for line in lines)
        within = _OUR_SESSION if binds else sessions[0]
        for id in instances:
            peer.create(within, "Scripted", id)
    minted: dict[int, int] = {}
    prompt = None
    for index, line in enumerate(lines):
        if index == script.prompt_at:
            prompt = peer.invoke(sessions[0], instances[0], "prompt")
        if line.from_kernel:
            peer.send(line.frame._replace(id=minted.get(line.frame.id, line.frame.id)))
        else:
            _check(found := peer.take(lambda frame, skip=prompt: frame.id != skip), line)  # type: ignore[misc]
            minted[line.frame.id] = found.id
    if prompt is not None:
        peer.take(lambda frame: frame.id == prompt)
    if sessions:
        report = peer.answer_to(peer.invoke(within, "extra", "report"))["result"]
        for line in lines:
            sent = line.from_kernel and line.frame.type == "Controller.Invoke"
            if sent and line.frame.payload not in report["invocations"]:
                raise Mismatch(f"the controller was invoked with {report['invocations']}")
        wanted = _to_be_reported(lines)
        expect({name: report[name] for name in wanted}, wanted, "what the controller learnt")
    peer.ask("Session.Open", "afterwards", session="afterwards")
    expect(peer.inbox, [], "frames that the row does not have")


def play(sessions: list[str], lines: list[Line]) -> None:
    """On each route, in a new process. `sessions` are open when the first frame is sent."""
    for route in ROUTES:
        with Peer(route, _SCRIPTED) as peer:
            try:
                _play(peer, sessions, lines)
            except (Mismatch, Error, TimeoutError) as error:
                raise Mismatch(f"on {route}: {error}") from None
