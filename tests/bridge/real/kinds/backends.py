"""Back ends of the standard kinds, and users of them, for the real kernel to run."""

import itertools
import json
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import telo_abi as telo
from telo_abi.kinds import ai, cache, codec, embedding, kv_store, sql, vector_store


def now_ms():
    return time.monotonic() * 1000


@telo.controller(implements=cache.Store, concurrency=1)
class Cache:
    def __init__(self):
        self.entries = {}

    def get(self, key):
        value, written, fresh, stale = self.entries.get(key, (None, 0, -1, 0))
        age = now_ms() - written
        if age >= fresh + stale:
            return cache.Lookup.miss()
        return cache.Lookup("fresh" if age < fresh else "stale", value, age)

    def set(self, key, value, ttl_ms, stale_ttl_ms):
        self.entries[key] = (value, now_ms(), ttl_ms, stale_ttl_ms)

    def delete(self, key):
        self.entries.pop(key, None)

    def increment(self, key, delta, ttl_ms):
        if self.get(key).state != "fresh":
            self.set(key, 0.0, ttl_ms, 0)
        total, *window = self.entries[key]
        self.entries[key] = (total + delta, *window)
        return total + delta


@telo.controller(implements=kv_store.Store)
class KeyValues:
    def __init__(self):
        self.records, self.versions = {}, itertools.count()

    def write(self, key, value, ttl_ms):
        revision = kv_store.Revision(value, str(next(self.versions)))
        self.records[key] = (revision, now_ms() + ttl_ms)
        return revision

    async def get(self, key):
        revision, expiry = self.records.get(key, (None, 0))
        return revision if now_ms() < expiry else None

    async def holds(self, key, version):
        return getattr(await self.get(key), "version", None) == version

    async def put_if_absent(self, key, value, ttl_ms):
        return None if await self.get(key) else self.write(key, value, ttl_ms)

    async def compare_and_set(self, key, expected_version, value, ttl_ms):
        return self.write(key, value, ttl_ms) if await self.holds(key, expected_version) else None

    async def compare_and_delete(self, key, expected_version):
        return await self.holds(key, expected_version) and bool(self.records.pop(key))


@telo.controller(implements=vector_store.Store, concurrency=1)
class Vectors:
    def __init__(self):
        self.records = {}

    def upsert(self, items):
        self.records |= {each.id: each for each in items}
        return {"ids": [each.id for each in items]}

    def query(self, vector, options):
        def cosine(other):
            dot = sum(a * b for a, b in zip(vector, other, strict=True))
            return dot / (math.hypot(*vector) * math.hypot(*other))

        passes = vector_store.matcher(options.metadata_filter)
        found = [
            vector_store.Match(
                it.id,
                cosine(it.vector),
                it.metadata,
                it.vector if options.include_vectors else None,
            )
            for it in self.records.values()
            if passes(it.metadata)
        ]
        return vector_store.Matches(sorted(found, key=lambda it: -it.score)[: options.top_k])

    def delete(self, options):
        doomed = self.records.keys() & (options.ids or ())
        if options.metadata_filter is not None:
            passes = vector_store.matcher(options.metadata_filter)
            doomed |= {id for id, each in self.records.items() if passes(each.metadata)}
        return vector_store.Removed(len([self.records.pop(id) for id in doomed]))


@dataclass
class Width:
    dimensions: int = 8


@telo.controller(implements=embedding.Model)
class Letters:
    """Sums the code points of each text, which a passage doubles."""

    def embed(self, request, config: Width):
        width, scale = config.dimensions, 1 + (request.intent == "passage")
        vectors = [
            [scale * sum(map(ord, text[start::width])) for start in range(width)]
            for text in request.texts
        ]
        return embedding.Result(vectors, width, embedding.Usage(len(vectors), len(vectors)))


@dataclass
class Script:
    suffix: str = ""
    fail_on: dict[str, str] = field(default_factory=dict)
    emit_tool_call: dict[str, telo.Json] = field(default_factory=dict)


@telo.controller(implements=ai.Model)
@dataclass
class Echo:
    config: Script

    def snapshot(self):
        return {"suffix": self.config.suffix}

    def invoke(self, request):
        said, failure = request.messages[-1].text, self.config.fail_on
        if failure.get("message") == said:
            raise telo.Error(failure["code"], failure["reason"])
        has_results = any(each.role == "tool" for each in request.messages)
        if self.config.emit_tool_call and request.tools and not has_results:
            call = ai.ToolCall("echo-call-1", **self.config.emit_tool_call)
            return ai.Completion("", finish_reason="tool-calls", tool_calls=[call])
        return ai.Completion(said + self.config.suffix)

    def stream(self, request):
        answer = self.invoke(request)
        yield from map(ai.TextDelta, answer.text)
        yield from map(ai.ToolCallPart, answer.tool_calls or ())
        yield ai.Finish(answer.usage, answer.finish_reason)


@dataclass
class Values:
    input: telo.Stream[telo.Json]


@dataclass
class Encoded:
    output: telo.Stream


@telo.controller(implements=codec.Encoder)
def ndjson(inputs: Values) -> Encoded:
    def lines():
        try:
            yield from inputs.input
        except telo.Error as error:
            yield {"type": "error", "error": {"message": error.message}}

    texts = (json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in lines())
    return Encoded(telo.Stream(f"{text}\n".encode() for text in texts))


def add(left: int, right: int = 1) -> int:
    """Add two numbers."""
    return left + right


Tools = ai.tools(add)


@dataclass
class Database:
    database: sql.Connection


@dataclass
class Statement:
    sql: str
    params: list[Any] = field(default_factory=list)
    how: str = "execute"
    then_fail: bool = False


@telo.controller
def statement(inputs: Statement, config: Database):
    database, started = config.database.sync, time.perf_counter()
    if inputs.how == "script":
        result = database.execute_script(inputs.sql) or sql.Result([])
    elif inputs.how == "uncommitted":
        result = database.execute_uncommitted(inputs.sql, inputs.params)
    elif inputs.how == "until a file exists":
        result = database.execute("select 1")
        print("holding the transaction", file=sys.stderr, flush=True)
        deadline = time.monotonic() + 60
        while not os.path.exists(inputs.sql) and time.monotonic() < deadline:
            time.sleep(0.01)
    elif inputs.how == "thread":
        with ThreadPoolExecutor() as pool:
            result = pool.submit(database.execute, inputs.sql, inputs.params).result()
    else:
        result = database.execute(inputs.sql, inputs.params)
    seconds = time.perf_counter() - started
    if inputs.then_fail:
        raise telo.Error("ERR_AFTER_WRITING", "as asked")
    return {"count": len(result.rows), "last": repr(result.rows[-1:]), "seconds": seconds}


@dataclass
class Others:
    memory: cache.Store
    index: vector_store.Store
    model: ai.Model


@telo.controller
async def use_others(inputs, config: Others):
    stored = {"big": 2**60, "double": 1.0, "raw": b"\0"}
    await config.memory.set("k", stored, 60_000)
    await config.index.upsert([vector_store.Record(str(n), [1, n], {"n": n}) for n in range(3)])
    found = await config.index.query([1, 0], {"metadata_filter": {"n": {"$gt": 0}}})
    request = ai.Request([ai.Message("user", "hi")])
    return {
        "seen": repr(
            [
                sorted((await config.memory.get("k")).value.items()),
                [await config.memory.increment("n", 2, 60_000) for _ in range(2)],
                [each.metadata for each in found.matches],
                (await config.model.invoke(request)).text,
                [part.type async for part in config.model.stream(request)],
            ]
        )
    }
