"""Log records as lines of JSON, and a callable that names a file after the day."""

import base64
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import telo_abi as telo


@dataclass
class FileConfig:
    path: Path
    buffer: int = 8192


@telo.controller
class File(telo.BatchSink):
    def __init__(self, config: FileConfig) -> None:
        self.path = config.path
        self.buffer = config.buffer

    def write_batch(self, records: list[Any]) -> None:
        lines = [json.dumps(as_json(record), ensure_ascii=False) + "\n" for record in records]
        # Opened for each batch, so a rotated file is followed and nothing is left to flush.
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(lines)


def as_json(value: object) -> object:
    """Telo has values that JSON lacks. Each becomes text, so that no record is lost to one."""
    if isinstance(value, Mapping):
        return {str(key): as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_json(each) for each in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


@telo.function
def daily_path(stem: str, at: datetime) -> str:
    return f"{stem}-{at.date()}.jsonl"
