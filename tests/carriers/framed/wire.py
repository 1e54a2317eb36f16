"""The least of a kernel, on a socket to a real process."""

import itertools
import socket
import subprocess
from collections import deque

from telo_abi.protocol.framing import FrameReader, head_of
from telo_abi.protocol.messages import MESSAGES
from telo_abi.values._codec import decode, encode

SECONDS = 30
ROOT_CONTEXT = {"cancellation": {"source": "root"}}


class Wire:
    def __init__(self, command, **options):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(SECONDS)
        with theirs:
            command = [*map(str, command), "--fd", str(theirs.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **options)
        self._ids = itertools.count(0, 2)
        self._reader, self._frames = FrameReader(), deque()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.process, self.socket:
            self.process.kill()

    def frame(self, type, /, **body):
        within = None if type == "Session.Hello" else "s"
        return head_of(next(self._ids), type, within, MESSAGES[type].request.encode(body), 0)

    def invocation(self, instance, inputs=None, context=ROOT_CONTEXT):
        return self.frame("Controller.Invoke", instance=instance, inputs=inputs, context=context)

    def answer(self):
        """The next response. The controller's own requests are granted meanwhile."""
        while True:
            while not self._frames:
                data = self.socket.recv(1 << 16)
                assert data, "the connection closed"
                self._frames += self._reader.feed(data)
            id, type, session, payload, _ = self._frames.popleft()
            if id % 2 == 0:
                return decode(payload)
            if MESSAGES[type].reply is not None:
                granted = {"effect": f"e{id}"} if type == "Effect.Register" else {}
                self.socket.sendall(head_of(id, type, session, encode({"ok": granted}), 0))

    def ask(self, type, /, **body):
        self.socket.sendall(self.frame(type, **body))
        answer = self.answer()
        assert "ok" in answer, answer
        return answer["ok"]

    def greet(self):
        kernel = {"telo": "0.0.0", "runtime": {"name": "test", "version": "0"}}
        self.ask("Session.Hello", generation=6, kernel=kernel)
        self.ask("Session.Open", session="s")
        return self

    def create(self, name):
        bound = self.ask("Controller.Bind", controller=f"pkg:a/b#{name}", kind="A.B")
        creation = {"manifest": {}, "ownerPrefix": "", "module": {"name": "A"}}
        creation["instance"] = {"id": name, "ref": {"kind": "A.B", "name": name}}
        self.ask("Controller.Create", controller=bound["controller"], **creation)

    def invoke(self, instance, inputs=None):
        body = {"instance": instance, "inputs": inputs, "context": ROOT_CONTEXT}
        return self.ask("Controller.Invoke", **body)["result"]

    def hang_up(self):
        """The exit status."""
        self.socket.close()
        return self.process.wait(SECONDS)
