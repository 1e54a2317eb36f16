"""One replica, as its pool sees it: a controller to which the pool is the kernel.

Effects are kept here, since each replica unwinds at a time of its own. Whatever else a replica
sends goes on to the real kernel, as if the first process had sent it.
"""

import contextlib
import functools
import json
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from telo_abi.carriers.connection import KERNEL_END, Connection
from telo_abi.kernel.effects import EFFECT_REQUESTS, EffectFrames
from telo_abi.kernel.endpoint import Endpoint
from telo_abi.kernel.futures import outcome_of, settle
from telo_abi.kernel.sessions import Session, shake_hands
from telo_abi.kernel.waits import Waits
from telo_abi.protocol.attachments import outline_of
from telo_abi.protocol.link import EXITED, INCOMPATIBLE, VIOLATION, CarrierEnded, Chunk, Link
from telo_abi.protocol.messages import EITHER, Message
from telo_abi.replicas.channels import ReplicaChannels
from telo_abi.replicas.handles import OPENINGS, RELEASES, Handles
from telo_abi.replicas.messages import STATUS, Assignment, EntryFacts
from telo_abi.replicas.processes import Placement, Process
from telo_abi.runtime.concurrency.workers import Lane
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.errors import Body, Error, summary
from telo_abi.runtime.exchange.exchange import Pending
from telo_abi.runtime.streams.incoming import Incoming

# As long as a kernel waits for detached work.
_DETACHED_SECONDS = 5.0
# Longer than a framed host takes to end itself, once it is hung up on.
_EXIT_SECONDS = 15.0
# A replica may hold its GIL, and so read nothing, for as long as a call takes.
_STALL_SECONDS = 14 * 86_400.0


def in_background(instance: Instance, work: Callable[..., Any], *args: Any) -> "Future[Any]":
    """Run a function that may wait, on a worker that it need not queue for."""
    outcome: Future[Any] = Future()
    instance.scheduler.workers.submit(Lane(1), functools.partial(outcome_of, outcome, work, *args))
    return outcome


def _lacking(what: str) -> Error:
    return Error(INCOMPATIBLE, f"a replica {what}; do that in a resource that has no `replicas`")


class Replica(Endpoint):
    """`on_end` is called once its process has ended, and all that it held has been released."""

    def __init__(
        self, instance: Instance, number: int, on_end: Callable[["Replica"], object]
    ) -> None:
        super().__init__(self._serve_effect)
        self.number = number
        self.label: str = f"replica {number} of {instance.label}"
        self.memory = 0
        self.entries: dict[str, EntryFacts] = {}
        # Why it ended, for its callers, and Python's traceback, for the log. Set before `on_end`.
        self.exit_reason: str = ""
        self.traceback: str = ""
        self.ended: threading.Event = threading.Event()
        self.channels: ReplicaChannels = ReplicaChannels(instance.shared.channels, self._tell_of)
        self.session: Session = Session(self, instance.shared.session, Waits())
        self._instance = instance
        self._on_end = on_end
        self._effects = EffectFrames(
            self.session, instance.id, self.label, functools.partial(in_background, instance)
        )
        self._handles = Handles()
        self._process: Process | None = None
        self._connection: Connection | None = None
        self._all_read = threading.Event()
        self._is_hung_up = False
        self.has_session: bool = False
        self._killed_because = ""

    # Its life. Each of these blocks, and raises its exit_reason if it dies meanwhile.

    def start(self, placement: Placement, assignment: Assignment) -> None:
        """Start its process. If that raises, it has ended."""
        start_thread = self._instance.scheduler.start_thread
        try:
            ours, theirs = socket.socketpair()
            with theirs, contextlib.ExitStack() as undo:
                undo.enter_context(ours)
                # Or else one replica that is stuck would stop the calls of the others.
                self._connection = Connection(ours, KERNEL_END, _STALL_SECONDS, never_waits=True)
                self.link: Link = self._connection
                self._process = placement.start(assignment, theirs)
                start_thread("telo-replica-exit", functools.partial(self._await_exit, ours))
                undo.pop_all()
        except Exception as error:
            why = error.message if isinstance(error, Error) else summary(error)
            self._end(f"could not be started: {why}")
            raise Error(EXITED, self.exit_reason) from None
        try:
            start_thread("telo-replica", self._read)
        except RuntimeError:
            self._all_read.set()
            raise
        if self._is_hung_up:
            self.hang_up()

    def create(self, binding: Body, creation: bytes) -> Body:
        """Bind and create its instance, given the kernel's own two requests."""
        with self._explaining_death():
            shake_hands(self, self.session.waits, extend=self._instance.carrier.exchange.extended)
            self.session.open()
            self.has_session = True
            self.session.call("Controller.Bind", **binding)
            self.send_threshold()
            answer = self.ask_with("Controller.Create", self.session.id, creation)
            self._refuse_stdin()
            created: Body = answer.result()
            self.ask_status(is_needed=False).result()
            return created

    def _refuse_stdin(self) -> None:
        """A reader would otherwise wait for ever for a channel that never opens."""
        error, instance = _lacking("has no stdin"), self._instance.id
        self._tell_of("Channel.Open", "py:stdin", purpose="stdin", credit=0, instance=instance)
        self._tell_of(
            "Channel.Close", "py:stdin", error={"code": error.code, "message": error.message}
        )

    def init(self) -> None:
        """Run its `init`. A failure has undone its own effects."""
        with self._explaining_death():
            self._effects.enter("Controller.Init")
            self.ask_status(is_needed=False).result()

    def stop(self, *, is_created: bool) -> None:
        """Run its inverses, destroy its instance, and wait for its process to end."""
        try:
            if is_created and self.cause is None:
                try:
                    self._effects.close()
                finally:
                    self.session.waits.until(
                        lambda: not self._handles.has_detached_work(), _DETACHED_SECONDS
                    )
                    with contextlib.suppress(Error):
                        self.session.call("Controller.Destroy", instance=self._instance.id)
        finally:
            self.hang_up()
            if not self.ended.wait(_EXIT_SECONDS):
                self.kill(f"it had not exited {_EXIT_SECONDS:g} s after it was told to")
                self.ended.wait()

    @contextlib.contextmanager
    def _explaining_death(self) -> Iterator[None]:
        try:
            yield
        except Error:
            if self.cause is None:
                raise
            self.ended.wait()
            raise Error(EXITED, self.exit_reason) from None

    def hang_up(self) -> None:
        """It then cancels its work, runs whatever inverses are left, and exits. Never waits."""
        self._is_hung_up = self._is_hung_up or self.cause is None
        if self._connection is not None:
            self._connection.terminate(CarrierEnded(EXITED, f"{self.label} has been stopped"))

    @property
    def was_stopped(self) -> bool:
        """Whether it ended because it was told to, and in time."""
        return self._is_hung_up and not self._killed_because

    def kill(self, why: str) -> None:
        """End its process, with no inverses. This may block for a moment."""
        self._killed_because = self._killed_because or why
        if self._process is not None:
            self._process.kill()

    def _read(self) -> None:
        assert self._connection is not None
        try:
            self._connection.read_until_terminated(self)
        finally:
            self._all_read.set()
        if not self._is_hung_up and not self.ended.wait(_EXIT_SECONDS / 5):
            self.kill("it closed its connection")

    def _await_exit(self, sock: socket.socket) -> None:
        assert self._process is not None and self._connection is not None
        cause, self.traceback = self._process.wait()
        # What it sent is still read. A process that it forked may be holding the other end.
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RD)
        self._all_read.wait()
        self._connection.close()
        if self._killed_because:
            cause = f"was killed, since {self._killed_because}"
        elif self.cause is not None and self.cause.code == VIOLATION:
            cause += f" ({self.cause.message})"
        self._end(cause)

    def _end(self, cause: str) -> None:
        self.exit_reason = f"{self.label} {cause}"
        try:
            self.terminate(CarrierEnded(EXITED, self.exit_reason))
            self.channels.end_all(self.exit_reason)
            self._release_handles()
            self._on_end(self)
        finally:
            self.ended.set()

    def _release_handles(self) -> None:
        while (release := self._handles.take_newest()) is not None:
            with contextlib.suppress(Error):  # The resource has ended, and its handles with it.
                self._instance.client.sender.post(*release)
        self.session.waits.wake()

    # What the pool tells it. None of these waits.

    def ask_privately(self, type: str, body: Body, on_answer: Callable[[Any], object]) -> None:
        """One of the pool's own requests. `on_answer` gets its body, or the cause of its end."""

        def take(answer: bytes | Error) -> None:
            on_answer(answer if isinstance(answer, Error) else json.loads(answer))

        self.send_request(type, self.session.id, json.dumps(body).encode(), take)

    def ask_status(self, *, is_needed: bool) -> "Future[None]":
        """Bring `memory` and `entries` up to date."""
        done: Future[None] = Future()

        def take(status: Body | Error) -> None:
            if isinstance(status, Error):
                return settle(done, error=status)
            self.memory = status["memory"]
            self.entries = {name: EntryFacts(*each) for name, each in status["entries"].items()}
            settle(done)

        self.ask_privately(STATUS, {"needed": is_needed}, take)
        return done

    def send_threshold(self) -> None:
        """The least severity that the resource logs now."""
        session, instance = self.session, self._instance
        if self.has_session:
            body = {"instance": instance.id, "severity": instance.log.threshold}
            session.tell("Log.Threshold", session=session.id, **body)

    def _tell_of(self, type: str, channel: str, chunk: Chunk | None = None, **body: Any) -> None:
        session = self.session.id
        self.tell(type, session, {**body, "session": session, "channelId": channel}, chunk)

    # What it sends, on the thread that reads it.

    def _serve_effect(self, message: Message, session: str, body: Body, chunk: object) -> Any:
        return self._effects.serve(message.name, body)

    def receive(
        self, id: int, message: Message, session: str, payload: bytes, chunk: Chunk | None
    ) -> bytes | None:
        """Pass a message on to the kernel, unless it is the pool's to answer."""
        type = message.name
        if type in EFFECT_REQUESTS:
            return super().receive(id, message, session, payload, chunk)
        if type == "Runtime.Run":
            raise _lacking("cannot run a child manifest")
        if message.direction == EITHER and not self.channels.receive(
            type, message.request.decode(payload)
        ):
            return None
        sender, exchange = self._instance.client.sender, self._instance.carrier.exchange
        try:
            if not sender.guard.enter():
                raise sender.gone()
            if message.reply is None:
                exchange.send_notification(type, session, payload, chunk)
            else:
                exchange.send_request(self._relaying(id, message, payload), payload)
        except Error as error:
            if message.reply is not None:
                raise
            if type == "Channel.Open":
                self._decline_channel(message.request.decode(payload)["channelId"], error)
        finally:
            sender.guard.leave()
        return None

    def _decline_channel(self, id: str, error: Error) -> None:
        if (channel := self._instance.shared.channels.named(id)) is not None:
            channel.end((error.code, error.message))

    def _relaying(self, id: int, message: Message, request: bytes) -> Pending:
        type, session, answers = message.name, self.session.id, []
        asked = (
            message.request.decode(request.partition(b"\0")[0])
            if type in OPENINGS or type in RELEASES
            else {}
        )
        if type in RELEASES:
            self._handles.note_released(type, asked)
            self.session.waits.wake()

        def keep(answer: bytes) -> bytes:
            answers.append(answer)
            return outline_of(answer)

        def pass_on(reply: Body) -> None:
            if type in OPENINGS and "ok" in reply:
                self._handles.note_opened(type, asked, reply["ok"])
                # Read after noting it, so that either `_end` finds it or we find the exit_reason.
                if self.exit_reason:
                    self._instance.scheduler.soon(self._release_handles)
            live_values, pending.on_reply = pending.live_values, None
            if isinstance(live_values, Incoming):
                self.channels.feed(live_values.channels)
            self.send_answer(id, type, session, answers.pop())

        pending = Pending(message, session)
        pending.expects_streams, pending.read_as, pending.on_reply = True, keep, pass_on
        return pending
