"""However a library configures `logging`, and whenever, records still reach the kernel."""

import logging

import pytest

from telo_abi.testing import Kernel
from tests.tools.shipping.support import telo_py

FILE_CONFIG = """
[loggers]
keys=root
[handlers]
keys=
[formatters]
keys=
[logger_root]
level=ERROR
handlers=
"""
WAYS = {
    "basicConfig": "logging.basicConfig(force=True, level=40, handlers=[logging.NullHandler()])",
    "dictConfig": "logging.config.dictConfig({'version': 1, 'root': {'level': 'ERROR'}})",
    "its own logger": "logging.config.dictConfig({'version': 1, 'loggers': {__name__: {}}})",
    "fileConfig": f"logging.config.fileConfig(io.StringIO({FILE_CONFIG!r}))",
    "handlers cleared": "logging.root.handlers.clear()",
}
SOURCE = """
import io, logging, logging.config
import telo_abi as telo

log = logging.getLogger(__name__ + ".orders")

def configure(way):
    exec(way)

{at_import}

@telo.controller
def work(inputs):
    configure(inputs)
    log.info("still here")
    log.debug("below the threshold")
"""


@pytest.fixture(autouse=True)
def _logging_is_put_back():
    """On the direct carrier the controller configures this very process."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    yield
    logging.root.setLevel(level)
    logging.root.handlers[:] = handlers
    for logger in logging.root.manager.loggerDict.values():
        logger.disabled = False


@pytest.mark.parametrize("carrier", ["direct", "framed", "abi"])
@pytest.mark.parametrize("when", ["import", "call"])
def test_records_reach_the_kernel_after_logging_is_configured(tmp_path, carrier, when):
    source = tmp_path / f"configures_at_{when}.py"
    at_import = "\n".join(f"configure({way!r})" for way in WAYS.values() if when == "import")
    source.write_text(SOURCE.format(at_import=at_import))
    with Kernel(carrier, source) as kernel:
        resource, heard = kernel.start("work"), {}
        for name, way in WAYS.items():
            resource.invoke(way if when == "call" else "")
            heard[name] = [record["message"] for record in kernel.logs]
            kernel.logs.clear()
    assert heard == {name: ["still here"] for name in WAYS}


CONFIGURED = """
import logging, logging.config, threading
import telo_abi as telo

library = logging.getLogger("library")
{}

@telo.controller
def work(inputs):
    own = logging.getLogger(__name__)
    for logger in (own, library, logging):
        for level in (10, 20, 30, 40):
            logger.log(level, "at %s", level)
    thread = threading.Thread(target=own.info, args=["from a thread"])
    thread.start()
    thread.join(10)
    return "__setattr__" in vars(logging.Logger)
"""


@pytest.mark.parametrize("carrier", ["framed", "abi"])
@pytest.mark.parametrize(("level", "written"), [(None, [30, 40]), (10, [10, 20, 30, 40])])
def test_a_file_gets_the_level_that_was_asked_for_and_the_kernel_its_own(
    tmp_path, carrier, level, written
):
    file = tmp_path / "orders.log"
    options = f"filename={str(file)!r}, level={level}, format='%(message)s'"
    configuring = f"logging.basicConfig({options})"
    (tmp_path / "orders.py").write_text(CONFIGURED.format(configuring))
    with Kernel(carrier, tmp_path / "orders.py") as kernel:
        assert kernel.start("work").invoke({}) is False
        heard = [record["message"] for record in kernel.logs]
    assert heard == ["at 20", "at 30", "at 40"] * 3 + ["from a thread"]
    assert file.read_text().splitlines()[: len(written) * 3] == [f"at {it}" for it in written] * 3


@pytest.mark.parametrize(
    "configuring",
    [
        "",
        "logging.basicConfig(level=20)",
        "logging.config.dictConfig({'version': 1, 'root': {'level': 'CRITICAL'}})",
    ],
)
def test_each_record_is_printed_once(tmp_path, configuring):
    (tmp_path / "orders.py").write_text(CONFIGURED.format(configuring))
    printed = telo_py("run", tmp_path / "orders.py").stderr
    assert [printed.count(f"at {level}") for level in (10, 20, 40)] == [0, 3, 3]


def test_a_logger_that_is_silenced_by_hand_stays_silent(tmp_path):
    silencing = "library.disabled = True\nlogging.getLogger(__name__).setLevel(40)"
    (tmp_path / "orders.py").write_text(CONFIGURED.format(silencing))
    with Kernel("framed", tmp_path / "orders.py") as kernel:
        kernel.start("work").invoke({})
        assert [each["message"] for each in kernel.logs] == ["at 40", "at 20", "at 30", "at 40"]
