"""Child manifests, each a session of its own (§9.2)."""

import functools
import threading
from collections import deque
from typing import TYPE_CHECKING

from telo_abi.concurrency.tokens import Token
from telo_abi.concurrency.waiting import Waiter
from telo_abi.dispatch.sessions import Session
from telo_abi.errors import TRUNCATED, Body, Error, Violation
from telo_abi.streams.channels import Inbound, Outbound

if TYPE_CHECKING:
    from telo_abi.dispatch.dispatcher import Dispatcher
    from telo_abi.dispatch.instances import Instance

# An exited child's session may or may not be closed by a message, so a bounded few stay open.
_LINGERING = 256


class Run:
    """One child. Its frames may arrive before the answer that tells us whose it is."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.id: str | None = None
        self.parent: Session | None = None
        self.started = False
        self.exit_code: int | None = None
        self.lost: tuple[str, str] | None = None
        self.stdin: Outbound | None = None
        self.outputs = {purpose: Inbound(session) for purpose in ("stdout", "stderr")}
        self._lock = threading.Lock()  # guards `_waiters`
        self._waiters: list[Waiter] = []

    def named(self, id: str) -> None:
        if self.id not in (None, id):
            raise Violation(f"session {self.session.id!r} is the run {self.id!r}, not {id!r}")
        self.id = id

    def changed(self) -> None:
        with self._lock:
            waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            waiter.settle()

    async def wait(self, token: Token, *, for_exit: bool) -> None:
        while True:
            with self._lock:
                if self.exit_code is not None or (self.started and not for_exit):
                    return
                if self.lost is not None:
                    raise Error(*self.lost)
                self._waiters = [waiter for waiter in self._waiters if not waiter.done]
                self._waiters.append(waiter := Waiter())
            await waiter.wait(token)

    def lose(self, code: str, message: str) -> None:
        self.lost = (code, message)
        for channel in self.outputs.values():
            channel.end(self.lost)
        self.changed()


class Children:
    """Which unknown sessions are admitted: one for each Runtime.Run that is outstanding."""

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self._dispatcher = dispatcher
        # Guards the three below.
        self._lock = threading.Lock()
        self._outstanding = 0
        # Sessions that appeared while a run was outstanding; True if with no Session.Open.
        self._candidates: dict[str, bool] = {}
        self._exited: deque[Session] = deque()

    def _unexplained(self) -> int:
        return sum(self._candidates.values())

    def admit(self, id: str) -> Session | None:
        with self._lock:
            sessions = self._dispatcher.sessions
            if id not in sessions and self._unexplained() < self._outstanding:
                self._candidates[id] = True
                sessions[id] = Session(self._dispatcher, id)
            return sessions.get(id)

    def note_opened(self, session: Session) -> None:
        with self._lock:
            if self._outstanding:
                self._candidates[session.id] = False

    def run_of(self, session: Session) -> Run:
        with self._lock:
            if session.run is None:
                if session.id not in self._candidates:
                    raise Violation(f"session {session.id!r} is not a child's")
                session.run = Run(session)
            return session.run

    def named(self, session: Session, id: str) -> Run:
        run = session.runs.get(id) or self.run_of(session)
        run.named(id)
        return run

    async def start(self, instance: "Instance", body: Body) -> Run:
        started: list[Run] = []
        answered = False

        def on_reply(reply: Body) -> None:
            nonlocal answered
            answered = True
            if (run := self._settle(instance.session, reply.get("ok"))) is not None:
                started.append(run)

        def undo(answer: Body) -> tuple[str, Body]:
            # Nobody will read its output, and a child held up by credit could not exit.
            workers = self._dispatcher.workers
            for channel in started[0].outputs.values():
                workers.submit(workers.control, functools.partial(channel.leave, "abandoned"))
            return "Runtime.Cancel", {"run": answer["run"], "reason": "its caller was cancelled"}

        pending, token = instance.prepare("Runtime.Run", on_reply=on_reply, undo=undo)
        with self._lock:
            self._outstanding += 1
        try:
            instance.send(pending, body)
        except BaseException:
            if not answered:
                with self._lock:
                    self._outstanding -= 1
            raise
        await instance.collect(pending, token)
        return started[0]

    def _settle(self, parent: Session, answer: Body | None) -> Run | None:
        sessions = self._dispatcher.sessions
        run = None
        with self._lock:
            self._outstanding -= 1
            if answer is not None:
                id = answer["session"]
                if self._candidates.pop(id, None) is None and id in sessions:
                    raise Violation(f"the child's session {id!r} was open before it was asked for")
                session = sessions.setdefault(id, Session(self._dispatcher, id))
                run = session.run = session.run or Run(session)
                run.named(answer["run"])
                run.parent = parent
                run.stdin = Outbound(session, answer["stdin"], {"purpose": "runtime.stdin"})
                if run.exit_code is None:
                    parent.runs[answer["run"]] = run
                else:
                    run.stdin.end()
            if self._unexplained() > self._outstanding:
                stray = next(id for id, unexplained in self._candidates.items() if unexplained)
                raise Violation(f"it leaves session {stray!r}, which was never opened, unexplained")
            if not self._outstanding:
                self._candidates.clear()
        return run

    def exited(self, run: Run, exit_code: int) -> None:
        with self._lock:
            if run.exit_code is not None:
                raise Violation(f"the run {run.id!r} has exited already")
            run.exit_code = exit_code
            if run.parent is not None and run.id is not None:
                run.parent.runs.pop(run.id, None)
            self._exited.append(run.session)
            stale = self._exited.popleft() if len(self._exited) > _LINGERING else None
            if stale is not None and not stale.instances:
                self._dispatcher.sessions.pop(stale.id, None)
        for channel in run.outputs.values():
            unfinished = (TRUNCATED, "the child exited without closing this stream")
            channel.end(unfinished if channel.opened else None)
        if run.stdin is not None:
            run.stdin.end()
        run.changed()
