"""Running and checking child manifests (§3.6, §9)."""

from typing import Any, NamedTuple

from telo_abi.authoring.writers import Writer
from telo_abi.runtime.concurrency.operations import Blocking, blocking, operation
from telo_abi.runtime.concurrency.scopes import live_scope
from telo_abi.runtime.dispatch.instances import Instance
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.streams.stream import Stream, reading


class Child:
    """A running child manifest. Read or close its outputs: it waits for their credit."""

    def __init__(self, instance: Instance, run: Run) -> None:
        stdin = run.stdin
        assert stdin is not None
        self.stdin: Writer = Writer(instance, lambda: stdin)
        self.stdout: Stream = reading(run.outputs["stdout"], instance)
        self.stderr: Stream = reading(run.outputs["stderr"], instance)
        self._instance = instance
        self._run = run

    @property
    def exit_code(self) -> int | None:
        """None while it is running."""
        return self._run.exit_code

    @property
    def sync(self) -> "_BlockingChild":
        """`started`, `wait` and `cancel`, for a thread."""
        return _BlockingChild(self)

    @operation
    async def started(self) -> bool:
        """Wait until its boot targets have been dispatched. False if it exited first."""
        await self._run.wait(live_scope(self._instance).token, for_exit=False)
        return self._run.started

    @operation
    async def wait(self) -> int:
        """Wait for it to finish, and return its exit code."""
        await self._run.wait(live_scope(self._instance).token, for_exit=True)
        assert self._run.exit_code is not None
        return self._run.exit_code

    @operation
    async def cancel(self, reason: str | None = None) -> None:
        """Stop it, and wait until it has been torn down."""
        assert self._run.id is not None
        await self._instance.client.cancel_child(self._run.id, reason)


class _BlockingChild(Blocking):
    started = blocking(Child.started)
    wait = blocking(Child.wait)
    cancel = blocking(Child.cancel)


class Diagnostic(NamedTuple):
    """One finding of the kernel's analyzer."""

    code: str
    message: str
    severity: str
    source: str | None = None
    line: int | None = None
    column: int | None = None
    resource: str | None = None
    path: str | None = None
    fix: dict[str, Any] | None = None


class Analysis(NamedTuple):
    """`load_error` is set only when the manifest could not be loaded at all."""

    diagnostics: list[Diagnostic]
    load_error: str | None
