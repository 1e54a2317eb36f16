"""The invocation's context, as a context variable (§6.2), and the resource that it belongs to."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol, TypeVar

from telo_abi.interpreter import stderr
from telo_abi.runtime.concurrency.activity import Activity
from telo_abi.runtime.concurrency.affinity import Affinity
from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.tokens import Cancellations, Token
from telo_abi.runtime.concurrency.workers import Lane
from telo_abi.runtime.errors import Body, Error, Suspended, summary

T = TypeVar("T")

MAX_WAITING_BYTES = 256 * 1024 * 1024


class Observer(Protocol):
    """Watches one resource's work, from any thread. No method may raise or wait."""

    def enter(self, context: Body | None, inbound: Body | None = None) -> Callable[[], object]:
        """An author's code is about to run here under this context. Returns what leaves it.

        `inbound` has the W3C headers that a span was opened with. A piece of work never leaves,
        since its context variables are dropped with it.
        """

    def answered(self, seconds: float, code: str | None) -> None:
        """A call is being answered, this long after it arrived, with this error's code."""

    def batched(self, size: int) -> None:
        """A batch is starting."""

    def queued(self, change: int) -> None:
        """One call more, or one fewer, is waiting to start."""


class Owner:
    """A resource, as far as running its code goes. Higher layers find their own `part` of it."""

    def __init__(self, label: str, scheduler: Scheduler, cancellations: Cancellations) -> None:
        self.label = label
        self.scheduler = scheduler
        # One for each session.
        self.cancellations = cancellations
        self.signalled: dict[str, str | None] = cancellations.signalled
        self.activity: Activity = Activity(label, scheduler.later, self.report)
        self.observer: Observer | None = None
        self.calls: Lane = Lane(32, fair=True)
        # What the kernel is blocked on, and cancellation callbacks.
        self.urgent: Lane = Lane(256)
        # `run`, detached work, sinks and inverses.
        self.lasting: Lane = Lane(1024)
        self.streams: Lane = Lane(1024, max_pinned=256)
        # The inputs of the calls that are waiting to start, and the most that they may come to.
        self.waiting_bytes: int = 0
        self.max_waiting_bytes: int = MAX_WAITING_BYTES
        self.parts: dict[type, object] = {}
        self.root: Scope = Scope(self, None, None)
        self.root.make_root()
        scheduler.activities.add(self.activity)

    def part(self, kind: type[T]) -> T | None:
        found = self.parts.get(kind)
        return found if isinstance(found, kind) else None

    def report(self, message: str, error: BaseException | None = None) -> None:
        """A diagnostic of ours about this resource."""
        stderr.write(f"telo-abi: {message}{'' if error is None else ': ' + summary(error)}\n")

    def retire(self) -> None:
        """It is still accounted for until the last of its work has ended."""
        activity, activities = self.activity, self.scheduler.activities
        activity.when(activity.is_idle, lambda: activities.discard(activity))


class Scope:
    """A region of an author's code: a piece of work, or a zone, span or source inside one.

    An attribute that other threads read is set once, since compiled code reads it with no lock.
    """

    def __init__(self, owner: Owner, context: Body | None, parent: "Scope | None") -> None:
        self._set_up_scope(owner, context, parent)

    def _set_up_scope(self, owner: Owner, context: Body | None, parent: "Scope | None") -> None:
        """Apart from `__init__`, which a compiled subclass could reach only by a slow call."""
        self.owner = owner
        # The context to hand back to the kernel. None is the root context.
        self.context = context
        self.parent = parent
        self.dead: bool = False
        # Set where no signal is latched and no outer cancellation arrives.
        self.is_root: bool = False
        # Set on a step of the chain that `init` or `run` returned: its entry point has answered.
        self.lazy = False
        # Set where streams that arrive are closed when the scope ends.
        self.owns_streams = False
        # A suspension seen here is re-raised, even if the author's code swallows it.
        self.suspension: Suspended | None = None
        # Why we cancelled it ourselves, and the error to report in place of the signal.
        self.cancelled_because: str | None = None
        self.verdict: Error | None = None
        # The thread or task in which context managers entered in this scope must exit.
        self.affinity: Affinity | None = None
        # Most calls never look at their token, so it is made on demand.
        self._token: Token | None = None
        self._keepers = 0
        self._endings: list[Callable[[], object]] | None = None

    def make_root(self) -> None:
        self.is_root = True
        self._token = Token()

    def lineage(self) -> list["Scope"]:
        """This scope and the live ones around it, innermost first."""
        scopes = [self]
        while (parent := scopes[-1].parent) is not None and not parent.dead and not parent.is_root:
            scopes.append(parent)
        return scopes

    @property
    def token(self) -> Token:
        if self._token is not None:
            return self._token
        parent = self.parent
        token = Token((self.owner.root if parent is None or parent.dead else parent).token)
        if self.context is not None:
            self.owner.cancellations.observe(self.context["cancellation"], token)
        with STATE:
            if self._token is None:
                self._token = token
            reason = self.cancelled_because
        if reason is not None:
            self._token.cancel(reason)
        if self._token is not token or self.dead:
            self._drop(token)
        return self._token

    def _drop(self, token: Token) -> None:
        token.release()
        if self.context is not None:
            self.owner.cancellations.forget(self.context["cancellation"]["source"], token)

    def cancel(self, reason: str) -> None:
        with STATE:
            if self.cancelled_because is None:
                self.cancelled_because = reason
            token = self._token
        if token is not None:
            token.cancel(reason)

    def latch_cancellation(self, reason: str) -> Token:
        """The kernel answered with the signal: trip every scope that shares our source."""
        if self.is_root:
            token = Token()
            token.cancel(reason)
            return token
        source = self.context and self.context["cancellation"]["source"]
        token = self.token
        for scope in reversed(self.lineage()):
            if (scope.context and scope.context["cancellation"]["source"]) == source:
                scope.token.told = token.told
                scope.token.cancel(reason)
        return token

    def latch_suspension(self, signal: Suspended) -> None:
        with STATE:
            for scope in self.lineage():
                if scope.suspension is None and not scope.is_root:
                    scope.suspension = signal

    def on_end(self, ending: Callable[[], object]) -> None:
        with STATE:
            if self._endings is None:
                self._endings = []
            self._endings.append(ending)
        # `end` sets `dead` and then looks for endings, so one of us runs it.
        if self.dead:
            self._run_endings()

    def _run_endings(self) -> None:
        with STATE:
            endings, self._endings = self._endings, None
        for ending in endings or ():
            ending()

    def keep(self) -> None:
        """Outlive one more `end`: a stream or chain keeps its call's context (law 9)."""
        with STATE:
            self._keepers += 1

    def end(self) -> None:
        if self._keepers and self._release_keepalive():
            return
        self.dead = True
        if self._token is not None:
            self._drop(self._token)
        if self._endings is not None:
            self._run_endings()

    def _release_keepalive(self) -> bool:
        with STATE:
            kept = self._keepers > 0
            self._keepers -= kept
            return kept


CURRENT: ContextVar[Scope | None] = ContextVar("telo_abi.scope", default=None)


def live_scope(owner: Owner) -> Scope:
    """The scope that an operation of this resource inherits here."""
    scope = CURRENT.get()
    while scope is not None and scope.dead:
        scope = scope.parent
    if scope is None or scope.owner.cancellations is not owner.cancellations:
        return owner.root
    return scope


def current_part(kind: type[T]) -> T | None:
    """That part of the resource whose code is running here."""
    scope = CURRENT.get()
    return None if scope is None else scope.owner.part(kind)
