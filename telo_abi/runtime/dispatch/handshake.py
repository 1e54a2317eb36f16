"""The requests that arrive in no open session (§4)."""

import sys
from collections.abc import Callable
from typing import Any

from telo_abi.protocol.link import INCOMPATIBLE
from telo_abi.protocol.messages import EXTEND, EXTENSION_VERSION, GENERATION
from telo_abi.protocol.version import VERSION
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import Body, Violation


def _mismatch(generation: int) -> Body:
    message = (
        f"the kernel speaks generation {generation} of the controller protocol,"
        f" and telo-abi {VERSION} speaks generation {GENERATION}"
    )
    return {"error": {"code": INCOMPATIBLE, "message": message}}


def hello(state: CarrierState, session: str | None, body: Body) -> Body:
    if session is not None:
        raise Violation("it precedes every session, so its session must be null")
    state.generation = body["generation"]
    if body["generation"] != GENERATION:
        return _mismatch(body["generation"])
    runtime = {"name": "python", "version": ".".join(map(str, sys.version_info[:3]))}
    return {"ok": {"generation": GENERATION, "controller": {"telo": VERSION, "runtime": runtime}}}


def extend(state: CarrierState, session: str | None, body: Body) -> Body:
    """Answers with the one version that we speak, which a later kernel must then speak too."""
    if session is not None or state.generation != GENERATION or state.sessions:
        raise Violation("it comes after Session.Hello and before every session, with none named")
    if state.exchange.extended:
        raise Violation("it has been sent already")
    state.exchange.extended = True
    return {"ok": {"version": EXTENSION_VERSION}}


def open_session(state: CarrierState, id: str | None, body: Body) -> Body:
    if state.generation is None:
        raise Violation("Session.Hello must come first")
    if id != body["session"]:
        raise Violation(f"its envelope names session {id!r}, and its body {body['session']!r}")
    if state.generation != GENERATION:
        return _mismatch(state.generation)
    session = state.new_session(body["session"])
    if state.sessions.setdefault(session.id, session) is not session:
        raise Violation(f"session {id!r} is open already")
    state.children.note_opened(session)
    return {"ok": {}}


HANDSHAKES: dict[str, Callable[..., Any]] = {
    "Session.Hello": hello,
    EXTEND: extend,
    "Session.Open": open_session,
}
