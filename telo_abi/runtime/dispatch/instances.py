"""A live instance: the author's object, and the mechanisms that serve it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.scopes import Owner, Scope
from telo_abi.runtime.concurrency.tokens import Cancellations
from telo_abi.runtime.concurrency.workers import Job
from telo_abi.runtime.dispatch.pools import Pool
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.effects.chains import Chains
from telo_abi.runtime.effects.inverses import Effects
from telo_abi.runtime.errors import Body
from telo_abi.runtime.exchange.client import Client
from telo_abi.runtime.exchange.exchange import Exchange
from telo_abi.runtime.exchange.records import Handle
from telo_abi.runtime.exchange.sender import Sender
from telo_abi.runtime.loading.entries import Entry
from telo_abi.runtime.logs.routing import ResourceLog
from telo_abi.runtime.logs.sinks import SinkQueue
from telo_abi.runtime.streams.channels import Channels
from telo_abi.runtime.streams.standard import StandardChannels
from telo_abi.runtime.streams.stream import lower_plain


class ChildRequest(NamedTuple):
    source: str
    # Its `variables`, `secrets` and `ports`.
    inputs: Mapping[str, Mapping[str, Any] | None]
    env: Mapping[str, str | None] | None


class Carrier(Protocol):
    """What an instance needs of the carrier instance that it lives in."""

    exchange: Exchange
    scheduler: Scheduler
    replica: int | None

    async def start_child(self, session: str, client: Client, request: ChildRequest) -> Run: ...

    def probe(self) -> dict[str, int]: ...


class Shared(NamedTuple):
    """What the instances of one session have in common."""

    session: str
    cancellations: Cancellations
    channels: Channels
    instances: dict[str, "Instance"]
    # The parent of each running invocation that has dispatched.
    dispatching: dict[int, int]


class Instance(Owner):
    def __init__(self, carrier: Carrier, shared: Shared, creation: Body) -> None:
        self.handle: Handle = creation["instance"]
        self.id: str = self.handle["id"]
        ref = self.handle["ref"]
        super().__init__(f"{ref['kind']} {ref['name']!r}", carrier.scheduler, shared.cancellations)
        self.carrier = carrier
        self.shared = shared
        self.creation = creation
        self.client: Client = Client(
            Sender(carrier.exchange, shared.session, self.id, self, lower_plain)
        )
        self.effects: Effects = Effects(self.client)
        self.chains: Chains = Chains(self.effects)
        self.log: ResourceLog = ResourceLog(self.client, self.id, ref["name"])
        self.standard: StandardChannels = StandardChannels(
            shared.channels, self.client.sender, self.id
        )
        self.parts[Channels], self.parts[ResourceLog] = shared.channels, self.log
        # What closes each open hold, span, zone and source, and the scope that opened it.
        self.regions: dict[Job, Scope] = {}
        # What Controller.Create builds.
        self.object: Any = None
        self.entries: dict[str, Entry] = {}
        self.sink: SinkQueue | None = None
        self.teardown_priority = 0
        self.is_limited = False
        # Its replicas, if it has any. It then has no `object` here.
        self.pool: Pool | None = None
        # The `Batcher` of each batched entry, by its `run`.
        self.batchers: dict[object, Any] = {}
        # What its fields ask to have checked as it starts. None once it has been built.
        self.start_checks: list[Job] | None = []

    def report(self, message: str, error: BaseException | None = None) -> None:
        self.log.report(message, error)
