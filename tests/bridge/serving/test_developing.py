"""Editing and debugging a running application."""

import json
import os
import re
import select
import shlex
import subprocess
from contextlib import contextmanager

from tests.bridge.real.support import Server
from tests.bridge.support import is_running


def word(server):
    return server.post("/api/work", {"op": "word"})


def test_the_next_request_runs_the_edit_and_nothing_broken_lasts(project):
    server = project.start("--watch")
    old = server.post("/api/work", {"op": "pid"})[1]["value"]
    kept = server.send("/web/word")
    assert kept.getresponse().read() == b"old"
    # Of the same size, and with the second edit within a second, which defeats cached bytecode.
    for before, after in [("old", "new"), ("new", "two")]:
        project.edit(f'WORD = "{before}"', f'WORD = "{after}"')
        kept.request("GET", "/web/word")
        assert kept.getresponse().read() == after.encode()
        server.node.wait_for(f"undone {before}")
        server.node.wait_for(f"serving {after}")
    assert not is_running(old)

    project.edit("WORD = ", "WORD = = ")
    assert "SyntaxError" in word(server)[1]["error"]["message"]
    assert "shop.py" in server.node.wait_for("SyntaxError")
    project.edit('WORD = = "two"', 'WORD = "mended"')
    assert word(server) == (200, {"value": "mended"})

    assert server.post("/api/work", {"op": "crash"})[0] == 500
    project.edit('"mended"', '"again"')
    assert word(server) == (200, {"value": "again"})
    server.node.process.terminate()
    assert server.node.process.wait(30) == 0


def test_a_host_that_cannot_start_is_reported_and_waits_for_the_next_edit(project):
    server = project.start("--watch")
    assert word(server) == (200, {"value": "old"})
    settings = project.folder / "bundle" / "bundle.conf"
    hidden = settings.rename(settings.with_name("hidden"))
    project.edit('"old"', '"new"')
    server.node.wait_for("Python could not restart")
    hidden.rename(settings)
    project.edit('"new"', '"mended"')
    assert word(server) == (200, {"value": "mended"})


def test_the_kernel_reloads_when_python_alone_cannot(project):
    project.edit("WORD = ", "WORD = = ")
    server = project.start("--watch", ready="SyntaxError")
    project.edit("WORD = = ", "WORD = ")
    server.node.wait_for("Listening")
    # The kernel keeps what a snapshot gives.
    project.edit("class Work:", "class Work:\n    def snapshot(self):\n        return {}\n")
    server.node.wait_for("Listening")
    project.edit('"old"', '"new"')
    server.node.wait_for("Listening")
    assert word(server) == (200, {"value": "new"})


def read_until(descriptor, text, seen=b""):
    while text not in seen:
        assert select.select([descriptor], [], [], 60)[0], seen
        seen += os.read(descriptor, 65536)
    return seen


@contextmanager
def at_a_terminal(project, **settings):
    ours, theirs = os.openpty()
    command, env = project.command(**settings)
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    node = subprocess.Popen(command, env=env, start_new_session=True, **streams)
    try:
        read_until(ours, b"Listening")
        yield ours, node, Server(None, project.port)
    finally:
        node.kill()
        os.close(ours)
        os.close(theirs)


def test_a_breakpoint_prompts_at_the_terminal_and_is_no_hang(project):
    with at_a_terminal(project, TELO_PY_STOP_SECONDS="0.1") as (terminal, _, server):
        call = server.send("/api/timed", {"op": "break"})
        read_until(terminal, b"(Pdb)")
        assert not select.select([call.sock], [], [], 2)[0]
        os.write(terminal, b"answer += 1\ncontinue\n")
        assert json.load(call.getresponse()) == {"value": 42}


def test_stopping_does_not_wait_for_someone_to_type(project):
    with at_a_terminal(project) as (terminal, node, server):
        call = server.send("/web/break")
        read_until(terminal, b"(Pdb)")
        node.terminate()
        assert call.getresponse().read() == b"41" and node.wait(30) == 0


def test_with_no_terminal_a_breakpoint_says_how_to_attach(project):
    server = project.start()
    assert server.post("/api/work", {"op": "break"}) == (200, {"value": 41})
    command = shlex.split(re.search("`(.*)`", server.node.wait_for("shop.py:"))[1])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as attached:
        read_until(attached.stdout.fileno(), b"Waiting")
        for added in (1, 2):
            call = server.send("/api/work", {"op": "break"})
            read_until(attached.stdout.fileno(), b"(Pdb)")
            os.write(attached.stdin.fileno(), b"answer += %d\ncontinue\n" % added)
            assert json.load(call.getresponse()) == {"value": 41 + added}
        # The next prompt finds nobody reading.
        attached.stdout.close()
        assert server.post("/api/work", {"op": "break"}) == (200, {"value": 41})
        assert attached.wait(30) == 0
    assert server.post("/api/work", {"op": "break"}) == (200, {"value": 41})
