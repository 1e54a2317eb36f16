"""Resources that make it hard for a process to end well. Each takes notes in the file $NOTES."""

import contextlib
import ctypes
import functools
import logging
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import telo_abi as telo
from telo_abi.interpreter import stderr
from telo_abi.runtime.concurrency.locks import STATE

_log = logging.Logger("to stderr")
_log.addHandler(logging.StreamHandler())
_kept = []


def _note(word):
    with open(os.environ["NOTES"], "a") as notes:
        print(word, file=notes)


def _hold_the_gil(seconds):
    _note("holding")
    # A function of a PyDLL is called without letting go of the GIL.
    library, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
    if seconds is not None:
        library.poll(None, 0, int(seconds * 1000))
    while seconds is None:
        library.pthread_mutex_lock(mutex)  # The second time, no signal ends the wait.


def _close(name):
    print("closing", flush=True)
    _log.warning("closing")
    _note(name)


@telo.controller
class Chatty:
    """Its inverses print and log before they do their work."""

    def init(self, ctx):
        for name in ("older", "newer"):
            ctx.sync.defer(functools.partial(_close, name))

    def invoke(self, inputs):
        if inputs == "flood":
            _note("flooding")
            _log.warning("x" * 1_000_000)
        else:
            _hold_the_gil(inputs)


def _start_workers(kind):
    library, _, method = kind.partition("/")
    if library == "joblib":
        from joblib import Parallel, delayed

        Parallel(n_jobs=2)(delayed(abs)(number) for number in range(4))
        return
    context = multiprocessing.get_context(method)
    if library == "Pool":
        _kept.append(context.Pool(2))
        _kept[-1].apply(os.getpid)
        _kept[-1].apply_async(time.sleep, [600])
    else:
        _kept.append(ProcessPoolExecutor(2, context))
        _kept[-1].submit(os.getpid).result(60)
        _kept[-1].submit(time.sleep, 600)


@telo.controller
def pool(inputs):
    """The workers outlast the thread that started them."""
    starter = threading.Thread(target=_start_workers, args=[inputs])
    starter.start()
    starter.join()
    return [str(each.pid) for each in multiprocessing.active_children()]


@telo.controller
def terminate_a_fork(inputs):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    child.start()
    child.terminate()
    child.join(20)
    return str(child.exitcode)


@telo.controller
def leak_descriptors(inputs):
    counts = []
    for _ in range(6):
        child = multiprocessing.get_context("fork").Process(target=sys.exit)
        child.start()
        child.join(20)
        child.close()
        counts.append(len(os.listdir("/proc/self/fd")))
    return float(counts[-1] - counts[1])


if os.environ.get("HANG_AT_IMPORT"):
    _hold_the_gil(None)


@contextlib.contextmanager
def _held_by_another_thread(lock):
    with ThreadPoolExecutor(1) as other:
        other.submit(lock.acquire).result(10)
        yield
        other.submit(lock.release).result(10)


def _log_in_a_child(ctx, body):
    ctx.log.info("from the child")
    for use in (
        lambda: ctx.sync.emit("Child.Started"),
        lambda: ctx.env("HOME"),
        lambda: list(body),
    ):
        try:
            use()
        except telo.Error as error:
            ctx.log.info(error.message)
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(1)


@telo.controller
class Forking:
    def init(self, ctx):
        ctx.sync.defer(functools.partial(_note, "undone"))

    def invoke(self, inputs: telo.Stream, ctx):
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=_log_in_a_child, args=[ctx, inputs])
        with _held_by_another_thread(STATE), _held_by_another_thread(stderr._one_write):
            child.start()
        child.join(10)
        child.kill()
        return str(child.exitcode)
