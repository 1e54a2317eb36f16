import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

import telo_abi as telo
from telo_abi.kinds import ai, embedding, sql, vector_store


@dataclass
class Scale:
    scale: float = 1


@telo.controller(implements=embedding.Model)
class Lengths:
    def embed(self, request, config: Scale):
        lengths = np.array([[len(text)] for text in request.texts], np.float32)
        return embedding.Result(lengths * config.scale, 1)


def test_a_model_gets_its_texts_inside_the_template_of_their_intent(kernel):
    model = kernel.start(Lengths, scale=2, queryPrompt="{a} {text}{text}").methods
    assert model.embed(embedding.Request(["tea"], "query")).embeddings == [[20]]
    assert model.embed(embedding.Request(["tea"], "passage")).embeddings == [[6]]


def test_a_template_without_the_text_fails_the_start(kernel):
    with pytest.raises(telo.Error, match="passagePrompt lacks"):
        kernel.start(Lengths, passagePrompt="passage: ")


METADATA = [{"n": 1, "tag": "a"}, {"n": 2.5, "tag": None}, {"n": True}, None]


@pytest.mark.parametrize(
    ("metadata_filter", "expected"),
    [
        (None, [0, 1, 2, 3]),
        ({"n": 1}, [0]),
        ({"tag": None}, [1]),
        ({"tag": {"$ne": "a"}}, [1, 2, 3]),
        ({"n": {"$gte": 1, "$lt": 2.5}}, [0]),
        ({"n": {"$in": [True, 2.5]}}, [1, 2]),
        ({"$or": [{"tag": "a"}, {"$not": {"n": {"$nin": [2.5]}}}]}, [0, 1]),
        ({"$and": [{"n": {"$gt": 0}}, {"n": {"$lte": 1}}]}, [0]),
    ],
)
def test_a_metadata_filter(metadata_filter, expected):
    passes = vector_store.matcher(metadata_filter)
    assert [index for index, each in enumerate(METADATA) if passes(each)] == expected


@pytest.mark.parametrize("wrong", [{"n": {"$regex": "a"}}, {"$nor": []}, {"n": {"$in": "ab"}}])
def test_an_unknown_operator_is_refused_before_any_record_is_seen(wrong):
    with pytest.raises(telo.Error, match="is no operator"):
        vector_store.matcher(wrong)


@dataclass
class Shop:
    currency: str


async def price(item_name: str, config: Shop, size: Literal["s", "l"] = "s", count: int = 1):
    """What it costs."""
    return {"text": f"{count} {size} {item_name}", "currency": config.currency}


def picture(ctx):
    return [ai.TextPart(ctx.name), ai.ImagePart(b"\x89", "image/png")]


Tools = ai.tools(price, picture)


def test_typed_functions_are_tools(kernel):
    resource = kernel.start(Tools, currency="EUR")
    tools = resource.methods
    described, bare = tools.list_tools()
    assert (described.name, described.description) == ("price", "What it costs.")
    assert described.parameters["required"] == ["itemName"]
    assert described.parameters["properties"]["count"] == {"type": "integer", "default": 1}
    assert bare == ai.Tool("picture", {"type": "object", "properties": {}})
    answer = tools.call_tool("price", {"itemName": "tea", "count": 2})
    assert answer == {"text": "2 s tea", "currency": "EUR"}
    assert tools.call_tool("picture", {}) == [
        {"type": "text", "text": resource.name},
        {"type": "image", "data": b"\x89", "mediaType": "image/png"},
    ]
    for name, args, message in [
        ("price", {"itemName": "tea", "size": "m"}, "/size"),
        ("price", {"itemName": "tea", "config": {}}, "/config: there is no field 'config'"),
        ("prize", {}, "ERR_AGENT_UNKNOWN_TOOL"),
    ]:
        with pytest.raises(telo.Error, match=message):
            tools.call_tool(name, args)


@telo.controller(implements=ai.Model)
class Parrot:
    def invoke(self, request):
        return ai.Completion(request.messages[-1].text, ai.Usage(1, 2, 3))

    async def stream(self, request):
        yield ai.ToolCallPart(ai.ToolCall("1", "add", {"left": 1}))
        yield {"type": "finish", "finish_reason": "tool-calls"}


@dataclass
class Chat:
    model: ai.Model


@telo.controller
async def chat(inputs, config: Chat):
    request = ai.Request([ai.Message("user", [ai.TextPart("hi"), ai.ImagePart("", "image/png")])])
    parts = [part async for part in config.model.stream(request)]
    return repr([await config.model.invoke(request), *parts])


@pytest.mark.parametrize("foreign", [False, True])
def test_a_language_model_answers_whole_and_in_parts(kernel, foreign):
    model = kernel.stub(Parrot(), implements=ai.Model) if foreign else kernel.start(Parrot)
    assert kernel.start(chat, model=model).invoke() == repr(
        [
            ai.Completion("hi", ai.Usage(1, 2, 3)),
            ai.ToolCallPart(ai.ToolCall("1", "add", {"left": 1})),
            ai.Finish(finish_reason="tool-calls"),
        ]
    )


def test_a_models_invoke_is_its_entry_point_and_sends_plain_numbers(kernel):
    answer = kernel.start(Parrot).invoke({"messages": [{"role": "user", "content": "hi"}]})
    assert repr(answer["usage"]["totalTokens"]) == "3.0"
    assert answer.keys() == {"text", "usage", "finishReason"}


class Rows:
    def execute(self, text, params):
        return sql.Result([{"id": 1.0, "price": 2.5, "huge": 1e300}])


@dataclass
class Database:
    database: sql.Connection


@telo.controller
async def select(inputs: bool, config: Database):
    execute = config.database.sync.execute
    if inputs:
        with ThreadPoolExecutor() as pool:
            return repr((await asyncio.wrap_future(pool.submit(execute, "select"))).rows)
    return repr((await asyncio.to_thread(execute, "select")).rows)


@dataclass
class Steps:
    steps: telo.Ref
    connection: telo.Ref


@telo.controller
async def transaction(inputs, config: Steps, ctx):
    async with ctx.zone("steps"):
        return await config.steps.invoke(inputs)


def test_rows_have_ints_and_no_statement_escapes_a_transaction(kernel):
    database = kernel.stub(Rows(), implements=sql.Connection)
    steps = kernel.start(select, database=database)
    schema = {"properties": {"steps": {"x-telo-provides-zone": "/connection"}}}
    config = {"steps": steps, "connection": database}
    within = kernel.create(transaction, config, schema=schema).start()
    rows = "[{'id': 1, 'price': 2.5, 'huge': 1e+300}]"
    assert within.invoke(False) == steps.invoke(True) == rows
    with pytest.raises(telo.Error, match=r"ERR_ZONE_REQUIRED.*a thread of your own"):
        within.invoke(True)
    assert database.calls == [("execute", "select", [])] * 2


def test_a_stub_of_an_object_asks_for_its_interface(kernel):
    with pytest.raises(TypeError, match="name their interface with `implements=`"):
        kernel.stub(object())
