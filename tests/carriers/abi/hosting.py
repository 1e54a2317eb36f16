"""The Python end of host.c."""

import itertools
import json
import socket
import subprocess
from typing import NamedTuple

OK, ERR, PENDING = 0, 1, 2
SLOTS = ["request", "notify", "respond"]
HELLO = {"generation": 6, "kernel": {"telo": "1.0.0", "runtime": {"name": "c", "version": "11"}}}


class Event(NamedTuple):
    name: str
    id: int
    number: int  # a status, or a request's flags
    buffers: list

    @property
    def body(self):
        return json.loads(self.buffers[2 if self.name in SLOTS else 0])


def _word(content):
    if content is None:
        return "-"
    content = json.dumps(content) if isinstance(content, dict) else content
    return "x" + (content.encode() if isinstance(content, str) else content).hex()


class Host:
    def __init__(self, program, artifact, env=None):
        self.events = []
        self.ids = itertools.count(100, 2)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(60)
        with theirs:
            command = [program, artifact, str(theirs.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=env)
        self._lines = self._socket.makefile("rb")

    def finish(self):
        """The host's exit status, once everything that it reported has been read."""
        try:
            self._socket.shutdown(socket.SHUT_WR)
            status = self.process.wait(60)
            while self._read():
                pass
        finally:
            self.process.kill()
            self._lines.close()
            self._socket.close()
        return status

    def _read(self):
        if line := self._lines.readline().decode():
            name, id, number, *words = line.split()
            buffers = [None if word == "-" else bytes.fromhex(word[1:]) for word in words]
            self.events.append(Event(name, int(id), int(number), buffers))
        return line

    def take(self, name, id=None):
        while True:
            for event in self.events:
                if event.name == name and id in (None, event.id):
                    self.events.remove(event)
                    return event
            assert self._read(), "the host has died"

    def seen(self, name):
        return [event for event in self.events if event.name == name]

    def do(self, *words):
        self._socket.sendall(" ".join(map(str, words)).encode() + b"\n")
        return self.take("returned")

    def open(self, version=6, short_by=0, null_slot=0):
        return self.do("open", version, short_by, null_slot)

    def answer_with(self, slot, status, payload=None):
        self.do("answer", SLOTS.index(slot), status, _word(payload))

    def follow_answers_with(self, payload):
        self.do("follow", _word(payload))

    def send(self, slot, type, payload, *, id=None, session="s1", flags=0, chunk=None):
        id = next(self.ids) if id is None else id
        return self.do(slot, id, flags, *map(_word, (type, session, payload, chunk)))

    def ask(self, type, payload, **options):
        """The response's payload, whichever way it came."""
        returned = self.send("request", type, payload, id=(id := next(self.ids)), **options)
        assert returned.number != ERR, returned.body
        return returned.buffers[0] if returned.number == OK else self.take("respond", id).buffers[2]

    def start(self):
        opened = self.open()
        assert opened.number == OK, opened.body
        self.ask("Session.Hello", HELLO, session=None)
        self.ask("Session.Open", {"session": "s1"})
        return opened.id

    def bind(self, name):
        return json.loads(
            self.ask("Controller.Bind", {"controller": f"pkg:a#{name}", "kind": "A.B"})
        )

    def create(self, name):
        """The instance's handle is its controller's name."""
        creation = {
            "controller": self.bind(name)["ok"]["controller"],
            "instance": {"id": name, "ref": {"kind": "A.B", "name": name}},
            "manifest": {},
            "ownerPrefix": "",
            "module": {"name": "A"},
        }
        assert "ok" in json.loads(self.ask("Controller.Create", creation))

    def invoke(self, name, inputs=b"{}", flags=1):
        return self.ask("Controller.Invoke", invocation(name, inputs), flags=flags)


def invocation(name, inputs=b"{}"):
    context = b'{"cancellation":{"source":"c1"}}'
    return b'{"context":%b,"inputs":%b,"instance":"%b"}' % (context, inputs, name.encode())
