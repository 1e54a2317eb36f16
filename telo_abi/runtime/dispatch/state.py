"""All that is live on one carrier instance."""

import functools
import logging
from collections.abc import Callable, Iterator

from telo_abi.runtime.concurrency.locks import STATE
from telo_abi.runtime.concurrency.scheduler import Scheduler
from telo_abi.runtime.concurrency.scopes import CURRENT, Owner
from telo_abi.runtime.concurrency.tokens import Cancellations, Token
from telo_abi.runtime.dispatch.calls import Call, Calls
from telo_abi.runtime.dispatch.children import Children
from telo_abi.runtime.dispatch.instances import ChildRequest, Instance
from telo_abi.runtime.dispatch.runs import Run
from telo_abi.runtime.dispatch.sessions import Session
from telo_abi.runtime.exchange.client import Client
from telo_abi.runtime.exchange.exchange import Exchange
from telo_abi.runtime.loading.sources import Selector
from telo_abi.runtime.logs.routing import CAPTURE


def _destruction_token() -> Token | None:
    scope = CURRENT.get()
    return None if scope is None else scope.owner.root.token


class CarrierState:
    """Its sessions, calls and children, and the loggers that it has captured."""

    def __init__(
        self,
        exchange: Exchange,
        scheduler: Scheduler,
        catalog: Selector,
        make_context: Callable[[Instance], object],
        guest: bool,
    ) -> None:
        self.exchange = exchange
        self.scheduler = scheduler
        self.catalog = catalog
        self.make_context = make_context
        # Whether we are in an interpreter that the host started.
        self.guest = guest
        self.generation: int | None = None  # the kernel's, once it has said hello
        # Its number, if this process is a replica.
        self.replica: int | None = None
        # Told why a resource has failed for good, where whoever started us would want to stop.
        self.on_fatal: Callable[[str], object] = lambda cause: None
        self.sessions: dict[str, Session] = {}
        # Instances that their sessions have let go, and that are being destroyed.
        self.leaving: set[Instance] = set()
        self.calls: Calls = Calls(exchange)
        self.children: Children = Children(self.sessions, self.new_session)
        # Owns the requests that are for no instance.
        self.owner: Owner = Owner("the carrier", scheduler, Cancellations(list))
        scheduler.destruction_token = _destruction_token
        self._captured: dict[logging.Logger, bool] = {}

    def new_session(self, id: str) -> Session:
        """One that is not yet listed in `sessions`."""
        return Session(id, self.exchange, functools.partial(self._sources_in_flight, id))

    def _sources_in_flight(self, session: str) -> Iterator[str]:
        for call in self.calls.every_call():
            if call.session.id == session and call.context is not None:
                yield call.context["cancellation"]["source"]

    async def start_child(self, session: str, client: Client, request: ChildRequest) -> Run:
        """Run a child manifest for an instance of that session."""
        return await self.children.start(session, client, request)

    def every_instance(self) -> list[Instance]:
        """Those that failed to be created, or are being destroyed, as well."""
        live = [each for it in self.sessions.copy().values() for each in it.every_instance()]
        return list(dict.fromkeys([*live, *self.leaving.copy()]))

    def capture_logs(self, logger: logging.Logger) -> None:
        """Send what reaches that logger to the kernel, until `release_logs`."""
        CAPTURE.attach(logger)
        with STATE:
            is_new = logger not in self._captured and not self.scheduler.halted
            if is_new:
                self._captured[logger] = True
        if not is_new:
            CAPTURE.detach(logger)

    def release_logs(self) -> None:
        """Called once the carrier is terminated."""
        with STATE:
            captured, self._captured = self._captured, {}
        for logger in captured:
            CAPTURE.detach(logger)

    def probe(self) -> dict[str, int]:
        """What is live, as plain data (law 11)."""
        sessions = list(self.sessions.copy().values())
        instances = [each for session in sessions for each in session.instances.copy().values()]
        calls = set(self.calls.every_call())
        work = [each for it in self.scheduler.activities.copy() for each in it.everything()]
        return {
            "sessions": sum(not each.run or each.run.exit_code is None for each in sessions),
            "instances": len(instances),
            "calls": len(calls),
            "requests": len(self.exchange.pending),
            "background": sum(not isinstance(each, Call) or each not in calls for each in work),
            "channels": sum(len(each.channels.open) for each in sessions),
            "unclaimed": sum(len(each.channels.unclaimed) for each in sessions),
            "chains": sum(len(each.chains.held) for each in instances),
            "inverses": sum(len(each.effects.inverses) for each in instances),
            "observed_sources": sum(len(each.cancellations.observers) for each in sessions),
            "signals": sum(len(each.cancellations.signalled) for each in sessions),
            "threads": len(self.scheduler.threads),
            **{
                f"{each.handle['ref']['name']}.replica{number}.{name}": count
                for each in instances
                for number, counts in enumerate(each.pool.statistics() if each.pool else ())
                for name, count in counts.items()
            },
        }
