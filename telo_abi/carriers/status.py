"""Answers the bridge, which watches this process from outside (bridge/supervision/supervisor.mjs).

Each question and answer is a line, on a socket of their own. No answer means that the GIL is held.
"""

import contextlib
import sys
import threading
import time

from telo_abi.interpreter import debugger
from telo_abi.runtime.concurrency.locations import is_any_thread_being_debugged
from telo_abi.runtime.dispatch.dispatcher import Dispatcher
from telo_abi.runtime.dispatch.limits import Limiter
from telo_abi.runtime.dispatch.state import CarrierState

_LOOP_SECONDS = 0.25


def answer_on(descriptor: int, dispatcher: Dispatcher) -> None:
    """Until the bridge hangs up."""
    thread = threading.Thread(
        target=_serve, args=[descriptor, dispatcher.state], name="telo-status", daemon=True
    )
    # debugpy pauses every other thread at a breakpoint, which would look like a hang.
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    thread.start()


def _serve(descriptor: int, state: CarrierState) -> None:
    with contextlib.suppress(OSError), open(descriptor, "r+b", 0, closefd=False) as bridge:
        for question in bridge:
            if question.startswith(b"stopping "):
                state.scheduler.stop_deadline = time.monotonic() + float(question.split()[1])
                debugger.release()
            else:
                _, _, instance = question.decode().strip().partition("timeout ")
                answer = _timeout(state, instance) if instance else _health(state)
                bridge.write(f"{answer}\n".encode())


def _timeout(state: CarrierState, id: str) -> float | None:
    limiter = next((it.part(Limiter) for it in state.every_instance() if it.id == id), None)
    return None if limiter is None else limiter.timeout


def _health(state: CarrierState) -> str:
    if "pydevd" in sys.modules or is_any_thread_being_debugged():
        return "debugging"
    if (loop := state.scheduler.started_loop) is None:
        return "well"
    loop.post((turned := threading.Event()).set)
    return "well" if turned.wait(_LOOP_SECONDS) else "blocked"
