"""`telo-py host` as a real process: its transports, and how it ends."""

import json
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from telo_abi.carriers.artifacts import RELAY
from telo_abi.protocol.framing import FrameReader, head_of
from telo_abi.protocol.messages import CONTROLLER, MESSAGES
from telo_abi.tools.bundle.editable import write_editable
from telo_abi.values._codec import decode
from tests.compiling import ROOT
from tests.running import run
from tests.runtime.laws.conftest import SOURCE

HOST = [sys.executable, "-m", "telo_abi.tools.cli", "host", SOURCE]
IDENTITY = {"telo": "0.0.0", "runtime": {"name": "test", "version": "0"}}


def frame(id, type, within, /, **body):
    return head_of(id, type, within, MESSAGES[type].request.encode(body), 0)


HELLO = frame(0, "Session.Hello", None, generation=6, kernel=IDENTITY)


def answer(sock, request):
    sock.settimeout(20)
    sock.sendall(request)
    reader, frames = FrameReader(), []
    while not frames:
        received = sock.recv(1 << 16)
        assert received
        frames = reader.feed(received)
    return decode(frames[0].payload)["ok"]


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def start(stack):
    def start(*command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, text=True, **pipes, **options))
        stack.callback(process.kill)
        return process

    return start


@pytest.fixture
def paired(stack, start):
    def paired(*command):
        ours, theirs = map(stack.enter_context, socket.socketpair())
        with theirs:
            process = start(*command, "--fd", str(theirs.fileno()), pass_fds=[theirs.fileno()])
        assert answer(ours, HELLO)["generation"] == 6
        return process, ours

    return paired


def ending(process):
    stdout, stderr = process.communicate(timeout=20)
    assert stdout == ""
    return process.returncode, stderr


def test_it_exits_quietly_when_the_kernel_hangs_up(paired):
    process, sock = paired(*HOST)
    sock.close()
    assert ending(process) == (0, "")


def test_it_connects_to_a_unix_socket(stack, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listener = stack.enter_context(socket.create_server("kernel.sock", family=socket.AF_UNIX))
    listener.settimeout(20)
    process = start(*HOST, "--connect", "kernel.sock")
    with listener.accept()[0] as sock:
        assert answer(sock, HELLO)["generation"] == 6
    assert ending(process) == (0, "")


def test_the_hatch_admits_only_the_kernel_with_the_token(stack, start):
    process = start(*HOST, "--listen")
    announced = json.loads(process.stdout.readline())
    address, token = (announced["address"], announced["port"]), bytes.fromhex(announced["token"])
    assert (address[0], len(token)) == ("127.0.0.1", 16)

    def dial():
        return stack.enter_context(socket.create_connection(address, 20))

    silent, wrong = [dial() for _ in range(80)], dial()
    wrong.sendall(bytes(byte ^ 1 for byte in token))
    assert wrong.recv(1) == b""
    right = dial()
    right.sendall(token[:5])
    right.sendall(token[5:] + HELLO)
    assert right.recv(1) == b"\x06"
    assert answer(right, b"")["generation"] == 6
    assert {sock.recv(1) for sock in silent} == {b""}
    with pytest.raises(ConnectionRefusedError):
        dial()
    right.close()
    assert ending(process) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--listen", "--wait", "0.2"], "no kernel dialled"),
        (["--fd", "1"], "never runs on the standard streams"),
        (["--fd", "99"], "not a connected socket"),
        (["--connect", "absent.sock"], "cannot connect"),
    ],
)
def test_a_transport_that_fails_is_named(arguments, said, tmp_path):
    done = run(*HOST, *arguments, status=None, cwd=tmp_path, timeout=20)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize("relayed", [False, True], ids=["host", "relay"])
@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (struct.pack(">I", 16 * 1024 * 1024 + 1), "16 MiB"),  # and no body ever follows
        (HELLO[:4] + b"\x07" + HELLO[5:], "class"),
        (HELLO.replace(b'"id"', b'"di"'), "envelope"),
    ],
    ids=["length", "class", "envelope"],
)
def test_a_bad_frame_is_refused_with_its_account(paired, tmp_path, relayed, sent, said):
    command = [RELAY, write_editable(SOURCE, tmp_path / "bundle")] if relayed else HOST
    process, sock = paired(*command)
    sock.sendall(sent)
    with suppress(ConnectionResetError):
        assert sock.recv(1) == b""
    status, stderr = ending(process)
    assert status == 1
    assert said in stderr


def test_a_stream_that_ends_inside_a_frame_is_no_clean_end(paired):
    process, sock = paired(*HOST)
    sock.sendall(HELLO[:-1])
    sock.close()
    assert ending(process)[0] == 1


def test_a_stalled_write_ends_it(paired):
    process, sock = paired(*HOST, "--stall", "0.3")
    answer(sock, frame(2, "Session.Open", "s", session="s"))
    bound = answer(sock, frame(4, "Controller.Bind", "s", controller="pkg:a/b#echo", kind="A.B"))
    creation = {"manifest": {}, "ownerPrefix": "", "module": {"name": "A"}}
    creation["instance"] = {"id": "e", "ref": {"kind": "A.B", "name": "e"}}
    answer(sock, frame(6, "Controller.Create", "s", controller=bound["controller"], **creation))
    call = {"inputs": "x" * (8 << 20), "context": {"cancellation": {"source": "root"}}}
    sock.sendall(frame(8, "Controller.Invoke", "s", instance="e", **call))
    assert ending(process) == (1, "telo-py host: the peer has read nothing for 0.3 s\n")


def test_a_tcp_peer_is_probed(stack):
    from telo_abi.carriers.connection import CONTROLLER_END, Connection

    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    sock = stack.enter_context(socket.create_connection(listener.getsockname(), 20))
    Connection(sock, CONTROLLER_END)
    assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 4


def test_sigterm_unwinds_it(paired):
    process, _ = paired(*HOST)
    process.send_signal(signal.SIGTERM)
    assert ending(process) == (1, "telo-py host: the host received SIGTERM\n")


def test_the_relay_knows_the_same_notifications_as_the_table():
    source = "".join(path.read_text() for path in ROOT.glob("csrc/kernel/*.c"))
    named = {name for name in MESSAGES if f'"{name}"' in source}
    lent = {"Controller.Invoke", "Controller.Provide", "Callable.Call", "Controller.SinkFlushSync"}
    notices = [each for each in MESSAGES.values() if each.reply is None]
    assert named - lent == {each.name for each in notices if each.direction != CONTROLLER}
