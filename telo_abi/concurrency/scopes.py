"""The invocation's context, as a context variable (§6.2)."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from telo_abi.concurrency.tokens import Token
from telo_abi.errors import Body, Suspended

if TYPE_CHECKING:
    import asyncio

    from telo_abi.concurrency.affinity import Home
    from telo_abi.dispatch.instances import Instance

# Guards the making of a scope's token, and the count of what keeps a scope alive.
_lock = threading.Lock()


class Scope:
    """A region of an author's code: a call, or a zone, span or source inside one.

    Most calls never look at theirs, so everything but the instance starts as a class default.
    """

    instance: "Instance"
    # The context to hand back to the kernel. None is the root context.
    context: Body | None = None
    parent: "Scope | None" = None
    dead = False
    # A suspension seen here is re-raised, even if the author's code swallows it.
    suspension: Suspended | None = None
    # Set on a step of the chain that `init` or `run` returned: its entry point has answered.
    lazy = False
    # Set where streams that arrive are closed when the scope ends.
    owns_streams = False
    # Where what is entered here must exit, and where the code is running now.
    home: "Home | None" = None
    task: "asyncio.Task[None] | None" = None
    thread: int | None = None
    _token: Token | None = None
    _keepers = 0
    _endings: list[Callable[[], object]] | None = None

    def __init__(
        self, instance: "Instance", context: Body | None = None, parent: "Scope | None" = None
    ) -> None:
        self.instance = instance
        self.context = context
        self.parent = parent

    def describe(self) -> str:
        return f"work of {self.instance.label}"

    def lineage(self) -> list["Scope"]:
        """This scope and the live ones around it, innermost first."""
        scopes = [self]
        while (parent := scopes[-1].parent) is not None and not parent.dead:
            if isinstance(parent, RootScope):
                break
            scopes.append(parent)
        return scopes

    @property
    def token(self) -> Token:
        if self._token is not None:
            return self._token
        parent = self.parent
        token = Token((self.instance.root if parent is None or parent.dead else parent).token)
        if self.context is not None:
            self.instance.session.mirrors.observe(self.context["cancellation"], token)
        with _lock:
            if self._token is None:
                self._token = token
        if self._token is not token or self.dead:
            self._drop(token)
        return self._token

    def _drop(self, token: Token) -> None:
        token.release()
        if self.context is not None:
            self.instance.session.mirrors.forget(self.context["cancellation"]["source"], token)

    def latch_cancellation(self, reason: str) -> Token:
        """The kernel answered with the signal: trip every scope that shares our source."""
        source = self.context and self.context["cancellation"]["source"]
        token = self.token
        for scope in reversed(self.lineage()):
            if (scope.context and scope.context["cancellation"]["source"]) == source:
                scope.token.told = token.told
                scope.token.cancel(reason)
        return token

    def latch_suspension(self, signal: Suspended) -> None:
        for scope in self.lineage():
            scope.suspension = signal

    def on_end(self, ending: Callable[[], object]) -> None:
        with _lock:
            if self._endings is None:
                self._endings = []
            self._endings.append(ending)
        # `end` sets `dead` and then looks for endings, so one of us runs it.
        if self.dead:
            self._run_endings()

    def _run_endings(self) -> None:
        with _lock:
            endings, self._endings = self._endings, None
        for ending in endings or ():
            ending()

    def keep(self) -> None:
        """Outlive one more `end`: a stream or chain keeps its call's context (law 9)."""
        with _lock:
            self._keepers += 1

    def end(self) -> None:
        if self._keepers:
            with _lock:
                if self._keepers:
                    self._keepers -= 1
                    return
        self.dead = True
        if self._token is not None:
            self._drop(self._token)
        if self._endings is not None:
            self._run_endings()


class RootScope(Scope):
    """Where work runs once it has outlived its call. Only the instance's end cancels it."""

    def __init__(self, instance: "Instance") -> None:
        super().__init__(instance)
        self._token = Token()

    def latch_cancellation(self, reason: str) -> Token:
        token = Token()
        token.cancel(reason)
        return token

    def latch_suspension(self, signal: Suspended) -> None:
        return

    def keep(self) -> None:
        return

    def end(self) -> None:
        return


class UninterruptedScope(RootScope):
    """An inverse's or a sink's: it runs to its end while everything else is being cancelled."""


CURRENT: ContextVar[Scope | None] = ContextVar("telo_abi.scope", default=None)


def live_scope(instance: "Instance") -> Scope:
    """The scope that an operation of this instance inherits here."""
    scope = CURRENT.get()
    while scope is not None and scope.dead:
        scope = scope.parent
    if scope is None or scope.instance.session is not instance.session:
        return instance.root
    return scope


def derive(instance: "Instance", context: Body | None) -> Scope:
    """A scope inside the current one."""
    outer = live_scope(instance)
    return Scope(instance, context, outer)
