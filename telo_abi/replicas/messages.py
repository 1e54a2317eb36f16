"""What a pool and its replicas say to each other besides the protocol. Each body is plain JSON."""

from typing import NamedTuple

# `{call, reason?, timeout?}`. It cancels that call if it has a reason, and is answered once the
# call's handler or batch, and the streams that it returned, have ended.
AWAIT_END = "Replica.AwaitEnd"
# `{needed}`, which says that calls are waiting for a place. Answered with `{memory, entries}`:
# its resident bytes, and the members of an `EntryFacts` for each of its entry points and methods.
STATUS = "Replica.Status"

# What a replica's process may be doing, as metrics and the probe name it.
STATES = STARTING, READY, DRAINING, STOPPING = "starting", "ready", "draining", "stopping"


class EntryFacts(NamedTuple):
    """What a pool has to know of a handler, to give it no more calls than it can start."""

    is_async: bool
    # Both are 0 unless it is batched.
    max_size: int
    max_wait: float


class Assignment(NamedTuple):
    """What a replica is told as it starts."""

    source: str
    number: int
    # The handle by which the kernel knows the controller.
    controller: str
    # Begins the id of each channel that it opens, so that no other process uses that id.
    channel_prefix: str
