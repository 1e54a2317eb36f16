"""A method's result, and a tool's, shows no more than its hint."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import TypedDict

import pytest

import telo_abi as telo
from telo_abi.kinds import ai

SHOWN, STORED = {"fullName": "a"}, {"full_name": "a", "pin": "x1"}


@dataclass
class Member:
    full_name: str


@dataclass
class Admin:
    full_name: str
    pin: str


class Row(TypedDict):
    full_name: str


def offering(declared, result, own=None):
    """A controller with the one method `get`."""

    class Source(telo.Interface, kind="Test.Source"):
        async def get(self) -> declared: ...

    @telo.controller(implements=Source)
    class Implemented:
        def get(self) -> own or declared:
            return result

    return Implemented


@pytest.mark.parametrize("hint", [Member, Row, Member | list[int] | None])
@pytest.mark.parametrize("value", [STORED, SimpleNamespace(**STORED), Admin(**STORED)])
def test_an_interfaces_hint_trims_a_result(hint, value):
    class Source(telo.Interface, kind="Test.Source"):
        async def get(self) -> list[hint]: ...

    assert Source._telo_interface.methods["get"].dump_result(iter([value])) == [SHOWN]


def test_trimming_loses_nothing_that_the_hint_names(kernel):
    assert kernel.start(offering(Member, STORED)).methods.get() == Member("a")
    assert kernel.start(offering(Member | Admin, STORED)).methods.get() == Admin(**STORED)
    with pytest.raises(telo.Error, match="ERR_OUTPUT_INVALID"):
        kernel.start(offering(Member, {"error": "not found"})).methods.get()


def test_a_methods_own_hint_limits_what_its_interface_does_not(kernel):
    assert kernel.start(offering(telo.Json, STORED, Member)).methods.get() == SHOWN
    streaming = offering(AsyncIterator[telo.Json], iter([STORED]), Iterator[Member])
    assert list(kernel.start(streaming).methods.get()) == [SHOWN]

    @telo.controller(implements=ai.ToolProvider)
    class Batched:
        def list_tools(self):
            return []

        @telo.batched(max_size=1)
        def call_tool(self, calls) -> list[Member]:
            return [STORED for _ in calls]

    assert kernel.start(Batched).methods.call_tool("any", {}) == SHOWN


def test_a_tools_return_hint_applies(kernel):
    def member() -> Member:
        return STORED

    async def members() -> list[Member]:
        return [STORED]

    def facts() -> tuple[Decimal, date, set[str]]:
        return Decimal("1.10"), date(2026, 1, 15), {"a"}

    def missing() -> Member:
        return {"error": "not found"}

    tools = kernel.start(ai.tools(member, members, facts, missing)).methods
    assert tools.call_tool("member", {}) == SHOWN
    assert tools.call_tool("members", {}) == [SHOWN]
    assert tools.call_tool("facts", {}) == ["1.10", "2026-01-15", ["a"]]
    with pytest.raises(telo.Error, match=r"ERR_OUTPUT_INVALID.*fullName"):
        tools.call_tool("missing", {})
