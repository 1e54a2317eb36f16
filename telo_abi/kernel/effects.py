"""An instance's effect frames, which its kernel fills, performs and unwinds (§5.4)."""

import itertools
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from telo_abi.codes import ERR_EFFECT_RECOVERY_FAILED
from telo_abi.kernel.sessions import Session
from telo_abi.runtime.errors import SCOPE_CLOSED, Body, Error, Violation

__tracebackhide__ = True

EFFECT_REQUESTS = ("Effect.Register", "Effect.Dispose", "Effect.Run")

# Runs a function that may wait, with its arguments, on another thread.
Run = Callable[..., "Future[Any]"]
# Each effect's reason and inverse. Whoever removes one reverts it, so that happens once.
_Frame = dict[str, tuple[str, str]]


class EffectFrames:
    """Each `init` and `run` has a frame, which holds the effects registered since it began."""

    def __init__(self, session: Session, instance: str, name: str, run: Run) -> None:
        # Given an effect's reason, just before it is reverted.
        self.on_revert: Callable[[str], object] = lambda reason: None
        self._session = session
        self._instance = instance
        self._name = name
        self._run = run
        self._frames: list[_Frame] = [{}]
        self._numbers = itertools.count(1)
        self._closed = False

    def __len__(self) -> int:
        return sum(map(len, self._frames))

    def _call(self, type: str, **body: Any) -> Body:
        answer = self._session.ask(type, instance=self._instance, **body)
        done: Body = self._session.waits.result(answer, f"{type} of {self._name!r}")
        return done

    def serve(self, type: str, body: Body) -> "Body | Future[Body]":
        """Answer one of `EFFECT_REQUESTS`."""
        if type == "Effect.Dispose":
            number = body["effect"].removeprefix("effect")
            # Any number below the next has been given out, or skipped here.
            if not number.isdecimal() or int(number) >= next(self._numbers):
                raise Violation(f"there is no effect {body['effect']!r}")
            return self._run(self._revert, body["effect"])
        if self._closed:
            raise Error(SCOPE_CLOSED, f"{self._name!r} has unwound")
        if type == "Effect.Run":
            return self._run(self._perform, body["chain"])
        effect = f"effect{next(self._numbers)}"
        self._frames[-1][effect] = (body["reason"], body["inverse"])
        return {"effect": effect}

    def enter(self, type: str, check: Callable[[], object] = lambda: None, **body: Any) -> None:
        """Send Init or Run, `check`, and perform its chain. A failure unwinds its frame."""
        frame: _Frame = {}
        self._frames.append(frame)
        try:
            chain = self._call(type, **body).get("chain")
            check()
            if chain is not None:
                self._perform(chain)
        except Error:
            self._unwind([frame])
            raise

    def _perform(self, chain: Body) -> Body:
        done: Body = {}
        for step in range(len(chain["steps"])):
            given = {"input": done["result"]} if "result" in done else {}
            done = self._call("Effect.Perform", chain=chain["id"], step=step, **given)
        return done

    def _revert(self, effect: str) -> Body:
        for frame in self._frames:
            if (held := frame.pop(effect, None)) is not None:
                self._undo(effect, held)
        return {}

    def _undo(self, effect: str, held: tuple[str, str]) -> None:
        self.on_revert(held[0])
        self._call("Effect.Revert", effect=effect, inverse=held[1])

    def _unwind(self, frames: list[_Frame]) -> None:
        errors = []
        while (frame := next(filter(None, reversed(frames)), None)) is not None:
            try:
                with suppress(KeyError):  # Another thread has disposed of the last.
                    self._undo(*frame.popitem())
            except Error as error:
                errors.append(str(error))
        if errors and self._session.endpoint.cause is None:
            raise Error(ERR_EFFECT_RECOVERY_FAILED, "; ".join(errors))

    def close(self) -> None:
        """Revert all, newest first. An inverse that fails does not stop the rest."""
        try:
            self._unwind(self._frames)
        finally:
            self._closed = True
