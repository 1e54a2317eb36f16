"""Handlers that do something awkward once they find themselves on the reader's thread."""

import threading

import telo_abi as telo

_cancelled = {}
_together = threading.Barrier(8)


@telo.controller
def borrower(inputs, ctx):
    if inputs == "meet":
        return float(_together.wait(20))
    if inputs == "report":
        return _cancelled
    if threading.current_thread().name != "telo-reader":
        return "on a worker"
    if inputs == "ask":
        ctx.sync.emit("asked")
    elif inputs == "spin":
        while not ctx.token.cancelled:
            pass
    elif inputs == "wait":
        ctx.token.wait(20)
    _cancelled[inputs] = ctx.token.cancelled
    return "on the reader"
