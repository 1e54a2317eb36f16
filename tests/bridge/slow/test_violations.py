"""Law 7, both ends validate: what the bridge refuses ends the carrier, and never Node."""

import json
import shutil
from pathlib import Path

import pytest

from tests.bridge.support import play


def frame(type, payload, id=1, session="SESSION"):
    text = json.dumps({"id": id, "session": session, "type": type, "payload": payload})
    return text.replace('"ID"', "ID")


def on(type, **body):
    return frame(type, {"instance": "INSTANCE", **body})


def over(type, **body):
    return frame(type, {"session": "SESSION", "channelId": "x", **body})


def answer(**payload):
    return frame("Controller.Invoke", payload, "ID")


OPEN = over("Channel.Open", purpose="stream", credit=1)
SLOW = on("Effect.Run", chain={"id": "c", "steps": [{"reason": ""}]})
CASES = {
    "not JSON": "{",
    "not UTF-8": '"BAD_BYTE"',
    "an envelope is": "[]",
    "tag is unknown": answer(ok={"result": {"$telo": "x", "value": "1"}}),
    "answers no request": frame("Controller.Invoke", {"ok": {}}, 1000),
    'Controller.Invoke is wrong at ""': answer(ok={}, error={"code": "", "message": ""}),
    'wrong at "/error/code"': answer(error={"code": 1, "message": ""}),
    "sends no": frame("Controller.Init", {}),
    'wrong at "/severity"': on("Log.Write", severity=25, message=""),
    "no session": frame("Hold.Acquire", {"instance": "INSTANCE"}, session="other"),
    "no instance": on("Hold.Acquire", instance="i999"),
    "no hold": on("Hold.Release", hold="h1"),
    "no cancellation source": on("Zone.Attributes", context={"cancellation": {"source": "c9"}}),
    "reuses the id": f"{SLOW}\n{SLOW}",
    "no channel": over("Channel.Close"),
    "open already": f"{OPEN}\n{OPEN}",
    "wrong end": f"{OPEN}\n{over('Channel.Credit', bytes=1)}",
    "data frame": over("Channel.Data", seq=0, byteLength=0),
}


@pytest.fixture
def rogue(bundle):
    launcher = bundle / "rogue" / "telo_abi" / "carriers" / "launch.py"
    launcher.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("rogue.py"), launcher)
    with (bundle / "bundle.conf").open("a") as settings:
        settings.write("runtime = rogue\n")
    return bundle


def test_the_rogue_can_behave(rogue):
    assert play(rogue, "load", "Echo", ROGUE=answer(ok={"result": [1]}))[0] == [1]


@pytest.mark.parametrize("explanation", CASES)
def test_a_bad_frame_is_terminal(rogue, explanation):
    failure = play(rogue, "load", "Echo", status=1, ROGUE=CASES[explanation])[0]
    assert failure["code"] == "ERR_CONTROLLER_PROTOCOL_VIOLATION"
    assert explanation in failure["message"]
