"""However a library configures `logging`, and whenever, records still reach the kernel."""

import logging

import pytest

from telo_abi.testing import Kernel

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
