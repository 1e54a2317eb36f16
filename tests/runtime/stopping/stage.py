"""A kernel, with the means to hold its controllers at gates and to read what they noted."""

from concurrent.futures import ThreadPoolExecutor

import telo_abi as telo
from tests.polling import until
from tests.runtime.stopping import busy

CANCELLED, LIMIT = "ERR_INVOKE_CANCELLED", "ERR_CONTROLLER_LIMIT"
PANIC, TIMEOUT = "ERR_CONTROLLER_PANIC", "ERR_CONTROLLER_TIMEOUT"


def outcome(call):
    """Its result, or its error's code."""
    try:
        return call.result()
    except telo.Error as error:
        return error.code


def in_background(function):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def live(probe):
    return {name: it for name, it in probe.items() if it and name not in ("threads", "signals")}


class Stage:
    def __init__(self, kernel):
        self.kernel = kernel
        self._backstage = kernel.start(busy.backstage)
        self._resources = []

    def create(self, controller, name=None, **config):
        self._resources.append(resource := self.kernel.create(controller, config, name=name))
        return resource

    def start(self, controller, name=None, **config):
        return self.create(controller, name, **config).start()

    def open(self, *gates):
        self._backstage.call(open=list(gates))

    def probe(self):
        return self._backstage.call()

    def notes(self, prefix=""):
        return [it["message"] for it in self.kernel.logs if it["message"].startswith(prefix)]

    def wait_for(self, prefix, count=1):
        until(lambda: len(self.notes(prefix)) >= count)

    def clear(self):
        kernel = self.kernel
        kernel.timeout = 30
        self.open("*")
        while self._resources:
            self._resources.pop().stop()
        until(lambda: live(self.probe()) == {"sessions": 1, "instances": 1, "calls": 1})
        kernel.assert_clean()
        self._backstage.call(reset=True)
        for record in (kernel.logs, kernel.events, kernel.spans, kernel.reverted):
            record.clear()
