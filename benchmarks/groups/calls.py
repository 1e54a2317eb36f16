"""Calls in process, through the C ABI."""

from collections.abc import Iterator

from cffi import FFI

from benchmarks.native import BUILD, SOURCE, Driver, bundle
from benchmarks.rows import Row, compare


def _build_glue() -> None:
    ffi = FFI()
    parameters = "(const char *, size_t, char *, void (*)(const char *, size_t))"
    ffi.cdef(f'extern "Python" {{ size_t glue{parameters}; size_t async_glue{parameters}; }}')
    ffi.set_source("_glue", "")
    ffi.compile(str(BUILD))


def rows() -> Iterator[Row]:
    _build_glue()
    artifact = bundle("editable", SOURCE, "--editable")
    with Driver(artifact) as driver:
        plain, waiting = driver.glue()
        glue = driver.timing("h1", 20_000, peer=plain)
        echo = driver.timing(driver.create("echo", "h1"), 20_000)
        yield compare("`def` echo", echo, "glue", glue, at_most=1.3)
        with Driver(artifact, ignore_sigpipe=False) as other:
            guarded = other.timing(other.create("echo", "h1"), 20_000)
            yield compare("`def` echo, SIGPIPE at its default", guarded, "glue", glue, at_most=1.5)
        typed = driver.timing(driver.create("typed", "h2"), 20_000)
        yield compare("`def` with dataclass inputs", typed, "glue", glue, at_most=1.5)

        driver.create("echo_async", "h3")
        ours, theirs = (driver.timing("h3", 1000, peer=each) for each in (0, waiting))
        yield compare("`async def`, one at a time", ours, "async glue", theirs, at_most=0.4)
        ours, theirs = (driver.timing("h3", 5000, peer=each, window=256) for each in (0, waiting))
        yield compare("`async def`, 256 in flight", ours, "async glue", theirs, throughput=4)

        driver.create("increment", "function")
        driver.create("Expanding", "h4", {"value": {"$teloCompiled": "/value"}})
        expand = driver.timing("h4", 5000)
        yield compare("`Value.Expand` reaching a callable", expand, "glue", glue, at_most=4)
