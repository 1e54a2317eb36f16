"""One kernel instance's share of a carrier: its controllers, instances and channels (§4.2)."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.tokens import Cancellations
from telo_abi.runtime.dispatch.instances import Instance, Shared
from telo_abi.runtime.dispatch.pools import Pool
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.errors import Violation
from telo_abi.runtime.exchange.channels import ChannelClient
from telo_abi.runtime.exchange.exchange import Exchange
from telo_abi.runtime.loading.descriptions import ControllerDescription
from telo_abi.runtime.streams.channels import Channels, Inbound

V = TypeVar("V")

_REMEMBERED = 1024


def remember(memory: dict[str, V], key: str, value: V) -> None:
    """Keep a bounded few, for the races that are not violations."""
    with STATE:
        memory[key] = value
        if len(memory) >= 2 * _REMEMBERED:
            for old in list(memory)[:_REMEMBERED]:
                memory.pop(old, None)


class Session:
    def __init__(
        self, id: str, exchange: Exchange, sources_in_flight: Callable[[], Iterable[str]]
    ) -> None:
        self.id = id
        self.closing = False
        self.cancellations: Cancellations = Cancellations(sources_in_flight)
        self.channels: Channels = Channels(ChannelClient(exchange, id))
        self.unclaimed: dict[str, Inbound] = self.channels.unclaimed
        self.controllers: dict[str, ControllerDescription] = {}
        self.instances: dict[str, Instance] = {}
        # Those of its instances that have replicas.
        self.pools: dict[str, Pool] = {}
        self.shared: Shared = Shared(id, self.cancellations, self.channels, self.instances, {})
        # Their effects may still be reverted, and they may still be destroyed.
        self.failed_creations: dict[str, Instance] = {}
        # A threshold may overtake its instance's Create.
        self.early_thresholds: dict[str, int] = {}
        # The child runs started from this session, and the one that this session is.
        self.runs: dict[str, Run] = {}
        self.run: Run | None = None
        self._handles: dict[Any, str] = {}
        self._numbers = itertools.count(1)

    def bind(self, controller: ControllerDescription) -> str:
        handle = self._handles.get(controller.target)
        if handle is None:
            handle = self._handles.setdefault(controller.target, f"ctrl{next(self._numbers)}")
        self.controllers[handle] = controller
        return handle

    def instance(self, id: str) -> Instance:
        instance = self.instances.get(id)
        if instance is None:
            raise Violation(f"session {self.id!r} has no instance {id!r}")
        return instance

    def instance_even_if_failed(self, id: str) -> Instance:
        return self.instances.get(id) or self.failed_creations.get(id) or self.instance(id)

    def every_instance(self) -> list[Instance]:
        """Oldest first."""
        return [*self.failed_creations.copy().values(), *self.instances.copy().values()]

    def end_channels(self, code: str, message: str) -> None:
        self.channels.end_all(code, message)
        for run in filter(None, [self.run, *self.runs.copy().values()]):
            run.lose(code, message)
