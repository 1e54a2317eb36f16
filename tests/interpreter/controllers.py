"""What the native hosts call. Each does one thing that has harmed some embedder."""

import gc
import os
import sys
import threading
import time

import telo_abi as telo


@telo.controller
def echo(inputs):
    return inputs


@telo.controller
async def echo_async(inputs):
    return inputs


@telo.controller
def emit(inputs, ctx):
    ctx.sync.emit("called")
    return inputs


@telo.controller
def extensions(inputs):
    import ssl

    import numpy

    return [ssl.create_default_context().check_hostname, float(numpy.arange(5).sum())]


@telo.controller
def count_with_numpy(inputs):
    import numpy

    numpy.rounds = getattr(numpy, "rounds", 0) + 1
    return float(numpy.ones(numpy.rounds).sum())


@telo.controller
def interpreter(inputs):
    return {
        "version": sys.version,
        "prefix": sys.prefix,
        "executable": sys.executable,
        "library": os.path.dirname(threading.__file__),
        "gil": getattr(sys, "_is_gil_enabled", lambda: True)(),
        "on_main_thread": threading.current_thread() is threading.main_thread(),
        "optimize": bool(sys.flags.optimize),
        "collects": gc.isenabled(),
        "imported": list(sys.modules),
    }


@telo.controller
def locate(inputs):
    return __import__(inputs).__file__


@telo.controller
def is_lent(inputs):
    return threading.current_thread().name != "telo-worker"


@telo.controller
def run_asyncio(inputs):
    import asyncio
    import signal

    return [asyncio.run(asyncio.sleep(0, "ran")), signal.SIGINT.name]


def _write_to_closed_socket():
    import socket

    ours, theirs = socket.socketpair()
    theirs.close()
    with ours:
        try:
            ours.send(b"x")
        except OSError as error:
            return type(error).__name__


@telo.controller
def broken_pipe(inputs):
    return _write_to_closed_socket()


@telo.controller
async def broken_pipe_async(inputs):
    return _write_to_closed_socket()


@telo.controller
def broken_pipe_in_thread(inputs):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        return pool.submit(_write_to_closed_socket).result(30)


@telo.controller
def terminate_subprocess(inputs):
    import subprocess

    child = subprocess.Popen(["/bin/sleep", "30"], **inputs)
    child.terminate()
    return float(child.wait(20))


@telo.controller
async def terminate_subprocess_async(inputs):
    import asyncio

    child = await asyncio.create_subprocess_exec("/bin/sleep", "30")
    child.terminate()
    return float(await asyncio.wait_for(child.wait(), 20))


@telo.controller
def terminate_fork(inputs):
    import multiprocessing

    context = multiprocessing.get_context("fork")
    ready = context.Event()

    def live():
        if _write_to_closed_socket() == "BrokenPipeError":
            ready.set()
        time.sleep(30)

    child = context.Process(target=live)
    child.start()
    was_ready = ready.wait(20)
    child.terminate()
    child.join(10)
    child.kill()
    return [was_ready, str(child.exitcode)]


@telo.controller
def abandon_subprocess(inputs):
    import subprocess

    _write_to_closed_socket()  # This leaves a SIGPIPE pending, which must stay harmless.
    child = subprocess.Popen(["/usr/bin/yes"], stdout=subprocess.PIPE, **inputs)
    child.stdout.close()
    return [float(child.wait(20)), _write_to_closed_socket()]


@telo.controller
def print_unfinished(inputs):
    print(inputs, end="")
    print(inputs, end="", file=sys.stderr)


@telo.controller
def write_text(inputs):
    with open(inputs["path"], "w") as file:
        file.write(inputs["text"])
    return os.listdir(os.path.dirname(inputs["path"]))


def _through_sort(item):
    return sorted([item], key=_through_sort)


class _ThroughRepr:
    def __repr__(self):
        return repr([_ThroughRepr()])


@telo.controller
def recurse(inputs):
    return _through_sort(0) if inputs == "sort" else repr(_ThroughRepr())


@telo.controller
def nest(inputs):
    value = []
    for _ in range(int(inputs)):
        value = [value]
    return value


@telo.controller
class Stubborn:
    async def invoke(self, inputs, ctx):
        import asyncio

        stuck = threading.Event()

        def stuck_thread():
            stuck.set()
            time.sleep(600)

        async def deaf_task():
            while True:
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    continue

        await ctx.detach(stuck_thread)
        self.task = asyncio.create_task(deaf_task(), name="deaf")
        return await asyncio.to_thread(stuck.wait, 30)


@telo.controller
async def slow_to_end(inputs, ctx):
    """Gives a thread the kind of clean-up that a native library runs as the thread ends."""
    import asyncio
    import ctypes
    from concurrent.futures import ThreadPoolExecutor

    keep = ctypes.CDLL(inputs["library"]).keep
    if inputs["thread"] == "loop":
        return keep() == 0
    pool = await ctx.enter(ThreadPoolExecutor(1)) if inputs["thread"] == "own" else None
    return await asyncio.get_running_loop().run_in_executor(pool, keep) == 0


@telo.controller
def hold_the_gil(inputs):
    import ctypes

    # A function of a PyDLL is called without letting go of the GIL.
    threading.Timer(0.05, ctypes.PyDLL(None).sleep, [600]).start()


def _unless_odd(number):
    if number % 2:
        raise telo.Error("ERR_ODD", f"{number:g} is odd")
    return number


@telo.controller
def half_fail(inputs, ctx):
    ctx.sync.emit("called")
    time.sleep(0.01)
    return _unless_odd(inputs)


@telo.controller
async def half_fail_async(inputs, ctx):
    await ctx.emit("called")
    return _unless_odd(inputs)


class _SaysGoodbye:
    def __del__(self):
        _write_to_closed_socket()


_per_thread = threading.local()
_pools = []


@telo.controller
def keep_a_client(inputs):
    _per_thread.client = _SaysGoodbye()


@telo.controller
def stop_the_world(inputs):
    import gc

    hold_the_gil(None)
    threading.Timer(0.2, gc.collect).start()


@telo.controller
def keep_a_pool(inputs):
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    _pools.append(ProcessPoolExecutor(2, multiprocessing.get_context("fork")))
    return _pools[-1].submit(abs, -2.0).result(30)
