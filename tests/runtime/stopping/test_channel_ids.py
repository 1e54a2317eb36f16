"""The ids of our channels are as hard to guess as their session's."""

from pathlib import Path

import pytest

from telo_abi.tools.conformance.peer import ROUTES, Peer

SECRET = "0b9f6c1e-5a47-4d0c-9d53-7e1f2a8c4b66"


@pytest.mark.parametrize("route", ROUTES)
def test_a_long_sessions_id_is_part_of_its_channels(route):
    with Peer(route, Path(__file__).with_name("interleaved.py")) as peer:
        peer.greet("short", SECRET)
        for session, expected in [("short", "py:1"), (SECRET, f"py:{SECRET}:1")]:
            peer.create(session, "Threads", "i")
            id = peer.answer_to(peer.invoke(session, "i", ["call", "endless"]))["result"]
            assert id == expected
            peer.post("Channel.Close", session, session=session, channelId=id)
            peer.post("Channel.Credit", session, session=session, channelId=id, bytes=1)
            assert peer.ask("Session.Close", session, session=session) == {}
