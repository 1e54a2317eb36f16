"""Child manifests, each a session of its own (§9.2)."""

import functools
import threading
from collections import deque
from collections.abc import Callable

from telo_abi.runtime.dispatch.instances import ChildRequest
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.errors import TRUNCATED, Body, Violation
from telo_abi.runtime.exchange.client import Client
from telo_abi.runtime.streams.channels import Outbound

# An exited child's session may or may not be closed by a message, so a bounded few stay open.
_LINGERING = 256


class Children:
    """Which unknown sessions are admitted: one for each Runtime.Run that is outstanding."""

    def __init__(self, sessions: dict[str, Session], new_session: Callable[[str], Session]):
        self._sessions = sessions
        self._new_session = new_session
        # Invariant: no more sessions are unexplained than runs are outstanding.
        self._lock = threading.Lock()
        self._outstanding = 0
        # Sessions that appeared while a run was outstanding; True if with no Session.Open.
        self._candidates: dict[str, bool] = {}
        self._exited: deque[str] = deque()

    def _unexplained(self) -> int:
        return sum(self._candidates.values())

    def admit(self, id: str) -> Session | None:
        """The session of that id, which is opened if an outstanding run could explain it."""
        with self._lock:
            sessions = self._sessions
            if id not in sessions and self._unexplained() < self._outstanding:
                self._candidates[id] = True
                sessions[id] = self._new_session(id)
            return sessions.get(id)

    def note_opened(self, session: Session) -> None:
        """A session that Session.Open has opened may turn out to be a child's."""
        with self._lock:
            if self._outstanding:
                self._candidates[session.id] = False

    def run_of(self, session: Session) -> Run:
        """The run that this session is. Raises `Violation` if it can be none."""
        with self._lock:
            if session.run is None:
                if session.id not in self._candidates:
                    raise Violation(f"session {session.id!r} is not a child's")
                session.run = Run(session.id, session.channels)
            return session.run

    def named(self, session: Session, id: str) -> Run:
        """The run that a message in this session names."""
        run = session.runs.get(id) or self.run_of(session)
        run.named(id)
        return run

    async def start(self, session: str, client: Client, request: ChildRequest) -> Run:
        """Send Runtime.Run, and wait for its answer."""
        parent = self._sessions.get(session)
        if parent is None:
            client.sender.check_carrier()
            raise client.sender.gone()
        started: list[Run] = []

        def on_reply(reply: Body) -> None:
            if (run := self._settle(parent, reply.get("ok"))) is not None:
                started.append(run)

        def on_unsent() -> None:
            with self._lock:
                self._outstanding -= 1

        def on_abandoned() -> None:
            # Nobody will read its output, and a child held up by credit could not exit.
            for channel in started[0].outputs.values():
                client.sender.owner.scheduler.soon(functools.partial(channel.leave, "abandoned"))

        with self._lock:
            self._outstanding += 1
        await client.run_child(
            *request, on_reply=on_reply, on_unsent=on_unsent, on_abandoned=on_abandoned
        )
        return started[0]

    def _settle(self, parent: Session, answer: Body | None) -> Run | None:
        sessions = self._sessions
        run = None
        with self._lock:
            self._outstanding -= 1
            if answer is not None:
                id = answer["session"]
                if self._candidates.pop(id, None) is None and id in sessions:
                    raise Violation(f"the child's session {id!r} was open before it was asked for")
                session = sessions.setdefault(id, self._new_session(id))
                run = session.run = session.run or Run(session.id, session.channels)
                run.named(answer["run"])
                run.listed_in = parent.runs
                run.stdin = Outbound(
                    session.channels, answer["stdin"], {"purpose": "runtime.stdin"}
                )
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
        """Record its exit, and end the channels that it left open."""
        with self._lock:
            if run.exit_code is not None:
                raise Violation(f"the run {run.id!r} has exited already")
            run.exit_code = exit_code
            run.listed_in.pop(run.id or "", None)
            self._exited.append(run.session)
            is_full = len(self._exited) > _LINGERING
            stale = self._sessions.get(self._exited.popleft()) if is_full else None
            if stale is not None and not stale.instances:
                self._sessions.pop(stale.id, None)
        for channel in run.outputs.values():
            unfinished = (TRUNCATED, "the child exited without closing this stream")
            channel.end(unfinished if channel.opened else None)
        if run.stdin is not None:
            run.stdin.end()
        run.changed()
