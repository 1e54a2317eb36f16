"""Every message, through the public API, with the same bytes on every carrier."""

import functools
from collections import defaultdict

import pytest

from telo_abi.protocol.messages import MESSAGES
from tests.runtime.laws.every_message import AsyncEveryMessage, EveryMessage, send_every_message
from tests.runtime.laws.routes import ROUTES, kernel_on

both_kinds = pytest.mark.parametrize("controller", [EveryMessage, AsyncEveryMessage])


@functools.cache
def exchange(route, controller):
    """Each kind of message's payloads, in order. Only order between kinds is left to chance."""
    payloads = defaultdict(list)
    with kernel_on(route) as kernel:
        kernel.extension = False
        for each in send_every_message(kernel, controller):
            key = (each.type, each.from_kernel, each.is_response)
            payloads[key].append((each.session, each.payload, each.chunk_length))
    return dict(payloads)


@both_kinds
@pytest.mark.parametrize("route", ["direct", *ROUTES])
def test_the_public_api_reaches_all_70_messages(route, controller):
    seen = exchange(route, controller).keys()
    assert len(MESSAGES) == 70
    assert {type for type, _, _ in seen} == MESSAGES.keys()
    answered = {type for type, _, is_response in seen if is_response}
    assert answered == {name for name, message in MESSAGES.items() if message.reply}
    for type in ("Channel.Open", "Channel.Data", "Channel.Credit", "Channel.Close"):
        assert {(type, True, False), (type, False, False)} <= seen


@both_kinds
@pytest.mark.parametrize("route", ["abi", "abi-lent"])
def test_law_1_one_algebra_two_bindings(route, controller):
    assert exchange(route, controller) == exchange("framed", controller)
