"""Controllers that implement and use interfaces, and pass streams of values."""

from dataclasses import dataclass

import telo_abi as telo
from telo_abi.kinds import ai, cache, embedding, sql


@dataclass
class Currency:
    currency: str = "EUR"


class Ledger(telo.Interface, kind="Books.Ledger", config=Currency):
    """Keeps balances."""

    async def balance(self, account: str) -> int: ...


@telo.controller(implements=Ledger)
class Paper:
    def balance(self, account):
        return len(account)


@telo.controller(implements=(cache.Store, ai.ToolProvider))
class Memory:
    def get(self, key): ...
    def set(self, key, value, ttl_ms, stale_ttl_ms): ...
    def delete(self, key): ...
    def increment(self, key, delta, ttl_ms):
        return 40 + delta

    def list_tools(self): ...
    def call_tool(self, name, arguments): ...


@telo.controller(implements=embedding.Model)
class Lengths:
    def embed(self, request):
        usage = {"promptTokens": 0, "totalTokens": 0}
        return {"embeddings": [[len(it)] for it in request.texts], "dimensions": 1, "usage": usage}


@telo.controller(implements=ai.Model)
class Parrot:
    def invoke(self, request): ...


@dataclass
class Entry:
    account_name: str
    parts: list["Entry"]
    amount: int = 0


@dataclass
class Entries:
    entries: telo.Stream[Entry]


@dataclass
class Config:
    ledger: Ledger
    counter: cache.Store
    model: embedding.Model
    database: sql.Connection | None = None


@telo.controller
def listing(inputs) -> Entries:
    return Entries(telo.Stream(Entry(name, [Entry("part", [])]) for name in ("ab", "cde")))


@telo.controller
async def report(inputs: Entries, config: Config) -> str:
    total = sum([await config.ledger.balance(it.account_name) async for it in inputs.entries])
    count = await config.counter.increment("reports", 2, 1000)
    embedded = await config.model.embed(embedding.Request(["abc"], "query"))
    return f"{total} {count} {embedded.embeddings}"
