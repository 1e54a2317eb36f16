import json
import logging
import os
from datetime import datetime
from pathlib import Path

import pytest
from jsonl_sink import File, daily_path

import telo_abi as telo
from telo_abi.testing import Kernel

log = logging.getLogger(__name__)


@telo.controller
def chatty(inputs):
    log.info("took an order", extra={"order": 7})
    log.warning("running low")


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.jsonl"


def test_another_resources_logs_become_lines(kernel, path):
    with kernel.start(File, path=str(path)):
        kernel.start(chatty).invoke()
    first, second = read(path)
    assert (first["message"], first["attributes"]["order"]) == ("took an order", 7)
    assert first["attributes"]["code.function.name"] == "chatty"
    assert (second["message"], second["resource"]["name"]) == ("running low", "chatty")
    kernel.assert_clean()


def test_level_leaves_out_lesser_records(kernel, path):
    with kernel.start(File, path=str(path), level="warn"):
        kernel.start(chatty).invoke()
    assert [record["message"] for record in read(path)] == ["running low"]


@pytest.mark.parametrize("sync", [False, True])
def test_a_flush_leaves_every_record_in_the_file_in_order(kernel, path, sync):
    sink = kernel.start(File, path=str(path))
    for number in range(2000):
        sink.write({"number": number})
    sink.flush(sync=sync)
    assert [record["number"] for record in read(path)] == list(range(2000))


def test_values_that_json_lacks_become_text(kernel, path):
    record = {
        "at": telo.Timestamp(0, 1),
        "raw": [b"\xff"],
        "ratio": float("inf"),
        "url": telo.Url.parse("postgres://ada:hunter2@db/shop"),
        "text": "café\ncrème",
    }
    with kernel.start(File, path=str(path)) as sink:
        sink.write(record)
    assert read(path) == [
        {
            "at": "1970-01-01T00:00:00.000000001Z",
            "raw": ["/w=="],
            "ratio": "inf",
            "url": "[redacted]",
            "text": "café\ncrème",
        }
    ]


def test_a_rotated_file_is_followed(kernel, path):
    with kernel.start(File, path=str(path)) as sink:
        sink.write({"message": "before"})
        sink.flush()
        rotated = path.rename(path.with_suffix(".1"))
        sink.write({"message": "after"})
    assert (read(rotated), read(path)) == ([{"message": "before"}], [{"message": "after"}])


def test_records_that_cannot_be_written_are_counted(kernel, tmp_path):
    with kernel.start(File, path=str(tmp_path / "missing" / "app.jsonl")) as sink:
        sink.write({"message": "one"})
        sink.write({"message": "two"})
    assert kernel.drops == {"sink_error": 2}


def test_a_stalled_file_drops_what_overflows_the_buffer(kernel, path):
    # Opening a pipe to write blocks until it has a reader.
    os.mkfifo(path)
    sink = kernel.start(File, path=str(path), buffer=5)
    for number in range(100):
        sink.write({"number": number})
    # Messages are served in order, so once this is answered the sink has seen all of those.
    kernel.start(daily_path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        sink.stop()
        numbers = [json.loads(line)["number"] for line in pipe]
    assert numbers == sorted(numbers)
    assert 5 <= len(numbers) <= 10
    assert kernel.drops == {"buffer_full": 100 - len(numbers)}


def test_the_callable_names_the_day_in_utc(kernel):
    with Kernel(kernel.carrier, source=Path(__file__).parents[1]) as project:
        at = datetime.fromisoformat("2030-01-31T23:30:00-02:00")
        assert project.start("DailyPath").call(stem="app", at=at) == "app-2030-02-01.jsonl"


def test_the_callable_refuses_text_for_an_instant(kernel):
    with pytest.raises(telo.Error, match="expected a timestamp") as raised:
        kernel.start(daily_path).call(stem="app", at="today")
    assert raised.value.data["path"] == "/at"
