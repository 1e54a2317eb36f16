"""What the dispatcher needs of a pool of replicas. The pool itself is supplied from above."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from telo_abi.runtime.errors import Body
from telo_abi.runtime.loading.options import Limits, Replication


class Plan(NamedTuple):
    """All that a pool needs to start one resource's replicas."""

    settings: Replication
    limits: Limits
    # A SOURCE that has the controller, and the kernel's Controller.Bind and Controller.Create.
    source: str
    binding: Body
    creation: bytes
    # Told the cause when the resource has failed for good.
    on_failure: Callable[[str], object]


class Pool(Protocol):
    """One resource's replicas. `create`, `init` and `stop` block, and nothing else does."""

    def create(self) -> Body:
        """Start them, and return the answer to Controller.Create."""

    def init(self) -> None:
        """Run the `init` of each."""

    def stop(self) -> None:
        """Unwind them, and wait for their processes to end."""

    def submit(self, call: Any, entry: str | None, payload: bytes) -> None:
        """Have one of them answer a `Call` of that entry. Raises if it may not wait."""

    def signal(self, body: Body) -> None:
        """Pass a Cancellation.Signal on."""

    def update_threshold(self) -> None:
        """The resource's log has a new threshold."""

    def statistics(self) -> list[dict[str, int]]:
        """Some counts for each replica."""


# Makes the pool of an `Instance`. The package's root sets it.
make_pool: Callable[[Any, Plan], Pool]
