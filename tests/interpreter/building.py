"""Running the native hosts, and reading what they print."""

import json
from pathlib import Path

from tests.compiling import KERNEL_SIDE, compile_c
from tests.running import run

HERE = Path(__file__).parent


class Hosts:
    """The programs in hosts/, each compiled when it is first wanted."""

    def __init__(self, folder):
        self._folder = folder

    def path(self, name, *flags):
        program = self._folder / "".join([name, *flags])
        if not program.exists():
            sources = [HERE / f"hosts/{name}.c", HERE / "hosts/host.c", *KERNEL_SIDE]
            compile_c(program, "-D_GNU_SOURCE=", *flags, *sources)
        return program

    def lines(self, name, *arguments, **options):
        done = run(self.path(name), *arguments, **options)
        return [json.loads(line) for line in done.stdout.splitlines()]


def call(name, inputs=None):
    """The steps that create a controller and invoke it once."""
    return ["create", name, *again(name, inputs)]


def again(name, inputs=None):
    return ["invoke", name, json.dumps(inputs, separators=(",", ":"), ensure_ascii=False)]


def ok(result):
    return {"ok": {"result": result}}


def result_of(answer):
    assert "ok" in answer, answer
    return answer["ok"]["result"]


def refusal_in(answer):
    """The message of a failed `open`."""
    assert answer["error"]["code"] == "ERR_CONTROLLER_HOST_INCOMPATIBLE", answer
    return answer["error"]["message"]
