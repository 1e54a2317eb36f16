"""Calls in process, beside other work."""

import time
from collections.abc import Iterator

from benchmarks.controllers import CHUNK
from benchmarks.native import SOURCE, Driver, bundle
from benchmarks.rows import Row, compare


def rows() -> Iterator[Row]:
    artifact = bundle("editable", SOURCE, "--editable")
    with Driver(artifact) as driver, Driver(artifact) as crowded:
        alone = driver.timing(driver.create("echo", "h1"), 20_000)
        for number in range(10_000):
            crowded.create("echo", f"h{number}")
        yield compare("10,000 live instances", crowded.timing("h1", 20_000), "one", alone)

        driver.create("time_logging", "log")
        logging = compare(
            "A suppressed log call",
            lambda: [driver.invoke("log", "ours")],
            "`logging`",
            lambda: [driver.invoke("log", "plain")],
            at_most=1.2,
        )
        yield logging._replace(met=logging.met and driver.command("seen")[0] == 0)
        yield _copies(driver)

        driver.invoke(driver.create("Spinner", "spinner"), True)
        # One call at a time, since a caller that never pauses keeps the GIL.
        spinning, idle = driver.timing("h1", 1), crowded.timing("h1", 1)
        work = "One call beside a CPU-bound thread"
        busy = compare(work, lambda: spinning()[:1], "idle", lambda: idle()[:1], rounds=100)
        driver.invoke("spinner", False)
        yield busy._replace(ratio="")


def _copies(driver: Driver) -> Row:
    """Inwards, by what Python allocated. Outwards, by whether the kernel got the very bytes."""
    for name in ("watch_memory", "consume", "produce"):
        driver.create(name, name)
    driver.invoke("watch_memory", True)
    driver.tell("Channel.Open", channelId="c", purpose="stream", credit=len(CHUNK))
    driver.tell("Channel.Data", len(CHUNK), channelId="c", seq=0, byteLength=len(CHUNK))
    driver.tell("Channel.Close", channelId="c")
    assert driver.invoke("consume", "c") == len(CHUNK)
    peak, address = driver.invoke("watch_memory", False)
    driver.invoke("produce", 1)
    time.sleep(0.5)
    inwards, borrowed = round(peak / len(CHUNK)), driver.command("seen")[1] == address
    counted = f"{inwards} in, {'0' if borrowed else 'some'} out"
    return Row(
        "Copies of a 1 MiB chunk", counted, "", "", "≤ 1 each way", inwards <= 1 and borrowed
    )
