import http.client
import json
import os
import re
import signal
import socket
import sys
from contextlib import contextmanager

from tests.bridge.support import running
from tests.running import run

TELO = os.environ.get("TELO_CLI")


def telo(*arguments, **options):
    return run(TELO, *arguments, **options)


def telo_py(*arguments, **options):
    return run(sys.executable, "-m", "telo_abi.tools.cli", *arguments, **options)


def use_local_modules(manifest):
    """With TELO_MODULES, a standard module comes from that folder and not from its registry."""
    if folder := os.environ.get("TELO_MODULES"):
        text = re.sub(r"oci://\S+/([\w-]+)@[\w.]+", rf"{folder}/\1", manifest.read_text())
        manifest.write_text(text)
    return manifest


class Server:
    def __init__(self, node, port):
        self.node, self.port = node, port

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, path, body=None, method="POST", headers=None):
        """The connection, with a request on its way."""
        connection = self.connect()
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"content-type": "application/json"}
        connection.request(method, path, body, headers or {})
        return connection

    def post(self, path, body):
        response = self.send(path, body).getresponse()
        return response.status, json.load(response)

    def probe(self, op, **arguments):
        status, answer = self.post("/api/probe", {"op": op, **arguments})
        assert status == 200, answer
        return answer["value"]


@contextmanager
def serving(manifest, *flags, ready="Listening", **env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {**os.environ, "PORT": str(port), **env}
    with running(TELO, "run", manifest, *flags, env=env, cwd=manifest.parent) as node:
        node.wait_for(ready)
        yield Server(node, port)
        if node.process.poll() is None:
            node.process.send_signal(signal.SIGTERM)
            assert node.process.wait(30) == 0
