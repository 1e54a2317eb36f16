"""What a kernel is told of an unplanned exception, which it may show to anyone."""

import asyncio
from types import SimpleNamespace
from typing import Annotated

import pydantic
import pytest
from pydantic_core import PydanticCustomError

import telo_abi as telo
from tests.polling import until

SECRET = "hunter" + "2"


def leak():
    raise ValueError(SECRET)


@telo.controller
class Leaky:
    def __init__(self, config, ctx):
        self.ctx = ctx
        if config.get("early"):
            leak()

    def invoke(self, inputs):
        if inputs == "stream":
            return telo.Stream(leak() for _ in range(1))
        return self.ctx.sync.detach(leak) if inputs == "detach" else leak()


@telo.function
def leaky_function():
    leak()


class Serialized(pydantic.BaseModel):
    full_name: str = ""

    @pydantic.field_serializer("full_name")
    def write(self, value):
        leak()


class Validated(pydantic.BaseModel):
    full_name: str

    @pydantic.field_validator("full_name")
    @classmethod
    def check(cls, value):
        leak()


class Team(pydantic.BaseModel):
    owner: Validated


class Lazy:
    full_name = property(lambda self: leak())


class Registered:
    pass


telo.register_type(Registered, load=Registered, dump=lambda value: leak())


def returning(hint, value, *, streamed):
    def handler(inputs):
        return telo.Stream([value]) if streamed else value

    handler.__annotations__ = {"return": telo.Stream[hint] if streamed else hint}

    def attempt(kernel):
        result = kernel.start(telo.controller(handler)).invoke({})
        return list(result) if streamed else result

    return attempt


@telo.controller
def cancelled(inputs):
    async def items():
        yield "first"
        try:
            leak()
        except ValueError as error:
            raise asyncio.CancelledError(SECRET) from error

    return telo.Stream(items())


async def failing_lifespan(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.failed", "message": SECRET})
    leak()


RESULTS = {
    "serializer": (Serialized, Serialized()),
    "validator": (Validated, {"full_name": "a"}),
    "property": (Team, SimpleNamespace(owner=Lazy())),
    "dump": (object, Registered()),
    "dump for a record": (Validated, Registered()),
}
ATTEMPTS = {
    **{
        f"{name}{' in a stream' * streamed}": returning(*case, streamed=streamed)
        for name, case in RESULTS.items()
        for streamed in (False, True)
    },
    "lifespan": lambda kernel: kernel.start(telo.asgi(failing_lifespan)),
    "limit": lambda kernel: kernel.start(
        telo.controller(timeout=lambda config: leak())(lambda inputs: None)
    ),
    "create": lambda kernel: kernel.start(Leaky, early=True),
    "call": lambda kernel: kernel.start(Leaky).invoke("call"),
    "stream": lambda kernel: kernel.start(Leaky).invoke("stream").read(),
    "function": lambda kernel: kernel.start(leaky_function).call(),
}


@pytest.mark.parametrize("attempt", ATTEMPTS.values(), ids=ATTEMPTS)
def test_a_test_sees_what_the_kernel_is_not_told(kernel, attempt, monkeypatch):
    with pytest.raises(telo.Error, match=f"ValueError: {SECRET}"):
        attempt(kernel)
    monkeypatch.setattr("telo_abi.testing.tracebacks.Tracebacks._reveal", lambda *_: None)
    with pytest.raises(telo.Error, match=r"ValueError \(reference \w+\)$") as caught:
        attempt(kernel)
    assert SECRET not in repr(caught.value.args) and "leak()" not in repr(caught.value.args)
    reference = caught.value.message[-13:-1]
    (record,) = [each for each in kernel.logs if reference in each["message"]]
    assert record["error"]["message"] == SECRET and "in leak" in record["error"]["stack"]


def test_a_cancellation_of_the_authors_own_keeps_its_message_in_the_log(kernel, monkeypatch):
    monkeypatch.setattr("telo_abi.testing.tracebacks.Tracebacks._reveal", lambda *_: None)
    with pytest.raises(telo.Error, match=r"CANCELLED.*CancelledError \(reference \w+\)$"):
        list(kernel.start(cancelled).invoke({}))
    assert SECRET in str(kernel.logs)


@pytest.mark.parametrize("streamed", [False, True])
def test_an_errors_data_that_cannot_be_dumped_says_no_more(kernel, streamed, monkeypatch):
    def fail():
        raise telo.Error("ERR_MINE", "it failed", Registered())

    @telo.controller
    def handler(inputs):
        return telo.Stream(fail() for _ in range(1)) if streamed else fail()

    monkeypatch.setattr("telo_abi.testing.tracebacks.Tracebacks._reveal", lambda *_: None)
    with pytest.raises(telo.Error, match=r"ERR_MINE: it failed.*ValueError") as caught:
        list(kernel.start(handler).invoke({}))
    assert SECRET not in caught.value.message


def test_a_validators_own_wording_is_no_refusal(kernel, monkeypatch):
    def refuse(value):
        raise PydanticCustomError("int_type", SECRET)

    model = pydantic.create_model("Count", count=Annotated[int, pydantic.AfterValidator(refuse)])
    monkeypatch.setattr("telo_abi.testing.tracebacks.Tracebacks._reveal", lambda *_: None)
    with pytest.raises(telo.Error, match=r"PANIC: ValidationError \(reference \w+\)$"):
        returning(model, {"count": 1}, streamed=False)(kernel)
    with pytest.raises(telo.Error, match=r"UNENCODABLE.*valid integer.*/count"):
        returning(model, {"count": []}, streamed=False)(kernel)


def test_detached_work_keeps_its_message_in_the_log(kernel):
    kernel.start(Leaky).invoke("detach")
    until(lambda: kernel.events)
    assert SECRET in str(kernel.logs) and SECRET not in str(kernel.events)
