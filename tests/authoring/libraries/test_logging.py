"""structlog and loguru reach the kernel through `logging`, as the logging guide says."""

import logging

import structlog
from loguru import logger

import telo_abi as telo
from tests.web.conftest import kernel, shared_kernel  # noqa: F401

# ruff: noqa: F811


class ToLogging(logging.Handler):
    def emit(self, record):
        logging.getLogger(record.name).handle(record)


RESERVED = {*vars(logging.makeLogRecord({})), "message", "asctime"} - {"exc_info", "stack_info"}


def rename_reserved(logger, method, event):
    return {f"{key}_" if key in RESERVED else key: value for key, value in event.items()}


structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        rename_reserved,
        structlog.stdlib.render_to_log_kwargs,
    ],
    logger_factory=structlog.stdlib.LoggerFactory(),
    wrapper_class=structlog.stdlib.BoundLogger,
)
logger.configure(handlers=[{"sink": ToLogging(), "format": lambda record: "{message}"}])


@telo.controller
def with_structlog(inputs):
    log = structlog.get_logger().bind(order=7)
    log.debug("below the threshold")
    if inputs:
        structlog.contextvars.bind_contextvars(**inputs)
    try:
        raise KeyError("thé")
    except KeyError:
        log.exception("lost it", token=telo.Secret("hunter2"), name="Ada")


@telo.controller
async def with_loguru(inputs):
    logger.debug("below the threshold")
    try:
        raise KeyError("thé")
    except KeyError:
        logger.bind(order=7).exception("lost {}", "it")


def check(record, resource, function):
    assert (record["severity"], record["message"]) == (17, "lost it")
    assert (record["resource"]["name"], record["error"]["type"]) == (resource.name, "KeyError")
    assert record["attributes"]["code.file.path"] == __file__
    assert record["attributes"]["code.function.name"].endswith(function)


def test_structlog(kernel):
    with kernel.start(with_structlog) as resource:
        resource.invoke({"user": "ada"})
        resource.invoke()
    first, second = kernel.logs
    check(first, resource, "with_structlog")
    assert first["attributes"].items() >= {"order": 7, "user": "ada", "token": "[redacted]"}.items()
    assert first["attributes"]["name_"] == "Ada"
    assert "user" not in second["attributes"]


def test_loguru(kernel):
    with kernel.start(with_loguru) as resource:
        resource.invoke()
    (record,) = kernel.logs
    check(record, resource, "with_loguru")
    assert record["attributes"]["extra"] == {"order": 7}
