import io
import logging

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel

FORMAT = "%(levelname)s %(name)s %(filename)s %(funcName)s %(order)s %(message)s"


def to_file(config):
    handler = logging.FileHandler(config["path"], encoding="utf-8")
    handler.setFormatter(logging.Formatter(FORMAT, defaults={"order": "-"}))
    handler.setLevel(logging.WARNING)
    return handler


File = telo.sink(to_file)


@telo.controller
def orders(inputs):
    log = logging.getLogger(f"{__name__}.orders")
    log.info("below the handler's level")
    try:
        raise KeyError("thé")
    except KeyError:
        log.exception("%s%% lost", 100, extra={"order": 7})


def test_a_handler_gets_the_record_as_it_was_logged(kernel, tmp_path):
    with kernel.start(File, path=str(tmp_path / "log")), kernel.start(orders) as resource:
        resource.invoke()
    first, second, *_, last = (tmp_path / "log").read_text("utf-8").splitlines()
    assert first == f"ERROR {__name__}.orders test_handler_sinks.py orders 7 100% lost"
    assert (second, last) == ("Traceback (most recent call last):", "KeyError: 'thé'")


def test_a_record_of_the_kernels_own_keeps_its_time_and_cannot_hide_a_field():
    kept = []
    handler = logging.Handler()
    handler.emit, handler.close = kept.append, lambda: kept.append("closed")
    record = {
        "severity": 24,
        "message": "down",
        "timestamp": telo.Timestamp(86_400, 500_000_000),
        "attributes": {"msg": "other", "getMessage": 1, "port": 80},
        "resource": {"kind": "Http.Server", "name": "edge"},
        "error": {"type": "ERR_BUSY", "message": "in use"},
    }
    with Kernel() as kernel, kernel.start(telo.sink(lambda config: handler)) as sink:
        sink.write(record)
    made, closed = kept
    assert logging.Formatter("%(name)s %(levelname)s %(port)s %(message)s").format(made) == (
        "edge CRITICAL 80 down\nERR_BUSY: in use"
    )
    assert (made.created, made.msecs, made.telo, closed) == (86_400.5, 500, record, "closed")


def test_a_handler_that_was_given_outlives_each_resource():
    text = io.StringIO()
    handler = logging.StreamHandler(text)
    handler.close = text.close
    with Kernel() as kernel:
        for message in ("one", "two"):
            with kernel.start(telo.sink(handler)) as sink:
                sink.write({"severity": 9, "message": message})
    assert text.getvalue() == "one\ntwo\n"


@pytest.mark.parametrize("mistake", [logging.StreamHandler, "app.log", logging.getLogger()])
def test_what_is_not_a_handler_is_refused(mistake):
    with pytest.raises(TypeError, match=r"expected a logging\.Handler"):
        telo.sink(mistake)
