"""Behind Telo's HTTP server, under the real Node kernel.

Every way gives the same answers, from the same kernel process.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row, in_turns, is_wanted, row_of
from benchmarks.under_telo import Server, application, has_kernel, loading, serving

HERE = Path(__file__).parent
ROUNDS = 25
# Node compiles its hot code over the first few seconds.
WARM_UP = 6
UVICORN = [sys.executable, "-m", "uvicorn", "controllers:app", "--host=127.0.0.1", "--port={port}"]
UVICORN += ["--loop=uvloop", "--http=httptools", "--log-level=warning", "--no-access-log"]


def _three_ways(
    kernel: Server, sidecar: Server, work: str, path: str, targets: tuple[float, float]
) -> Iterator[Row]:
    ways = {
        "python": kernel.kernel_and_child(),
        "sidecar": {"Node": kernel.process, "Python": sidecar.process},
        "javascript": {"Node": kernel.process},
    }
    first, *others = (kernel.get(f"/api/{way}/{path}") for way in ways)
    assert all(answer == first for answer in others)
    measures = [loading(f"{kernel.url}/api/{way}/{path}", each) for way, each in ways.items()]
    ours, *peers = in_turns(measures, ROUNDS, WARM_UP)
    for name, peer, target in zip(("a sidecar", "JavaScript"), peers, targets, strict=True):
        yield row_of(work, ours, name, peer, throughput=target, as_rate=True)


def _mount(kernel: Server, alone: Server, work: str) -> Row:
    path = "/greeting?name=Ada"
    assert kernel.get("/web" + path) == alone.get(path)
    mounted = loading(f"{kernel.url}/web{path}", kernel.kernel_and_child())
    ours, peer = in_turns(
        [mounted, loading(alone.url + path, {"Python": alone.process})], ROUNDS, WARM_UP
    )
    return row_of(work, ours, "uvicorn alone", peer, throughput=0.6, as_rate=True)


def _tenfold(kernel: Server, work: str) -> Row:
    url, processes = f"{kernel.url}/api/python/embeddings?count=", kernel.kernel_and_child()
    large, usual = in_turns([loading(f"{url}{count}", processes, 4) for count in (160, 16)], 5)
    return row_of(work, large, "16 of them", usual, at_most=11)


def rows() -> Iterator[Row]:
    if not has_kernel():
        return
    with serving(UVICORN, HERE) as sidecar, application(HERE, SIDECAR=sidecar.url) as kernel:
        if is_wanted(work := "A small JSON reply"):
            yield from _three_ways(kernel, sidecar, work, "greeting?name=Ada", (4, 0.7))
        if is_wanted(work := "16 embeddings of 384 floats"):
            yield from _three_ways(kernel, sidecar, work, "embeddings?count=16", (2, 0.8))
        if is_wanted(work := "FastAPI as a mount"):
            yield _mount(kernel, sidecar, work)
        if is_wanted(work := "Ten times the payload: 160 vectors"):
            yield _tenfold(kernel, work)
