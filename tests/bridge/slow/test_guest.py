"""The bridge as a guest in Node's process."""

import os
import signal

import pytest

from tests.bridge.support import APPLICATION, NODE, give_sdk, is_running, play, running
from tests.polling import until

UNWOUND = [f"{name}: undo {frame}" for name in ("second", "first") for frame in ("run", "init")]


def services(bundle):
    return running(NODE, APPLICATION, "services", env={**os.environ, "BUNDLE": str(bundle)})


def test_a_finished_application_exits_by_itself_after_its_host(bundle):
    (state,) = play(bundle, "once")
    assert not is_running(state["pid"])


@pytest.mark.parametrize("shape", ["classes", "branded"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_hold_keeps_node_up_until_its_whole_group_is_signalled(bundle, shape, number):
    with services(give_sdk(bundle, shape)) as node:
        node.wait_for("second: serving")
        with pytest.raises(Exception, match="timed out"):
            node.process.wait(0.3)
        os.killpg(node.process.pid, number)
        assert node.rest() == UNWOUND
        assert node.process.wait(30) == 0


def test_killing_node_leaves_no_host(bundle):
    with services(bundle) as node:
        pid = node.wait_for("second: serving").split()[-1]
        node.process.kill()
        assert sorted(line for line in node.rest() if "undo" in line) == sorted(UNWOUND)
        until(lambda: not is_running(pid))


def test_the_host_never_gets_a_hidden_secret(bundle):
    assert play(bundle, "secret", SECRET="s3cret") == [{"value": [None, None]}]


def test_a_host_that_dies_fails_every_call_and_the_application(bundle):
    cause = "the Python host was killed by SIGKILL"
    failure = {"code": "ERR_CONTROLLER_HOST_EXITED", "message": cause}
    assert play(bundle, "death", status=1) == [failure] * 5
