"""An exchange as lines with timings, and as a Mermaid sequence diagram."""

import json
import threading
from typing import Any, TextIO

from telo_abi.kernel.endpoint import MessageRecord
from telo_abi.protocol.messages import EXTENDED
from telo_abi.runtime.errors import Body
from telo_abi.runtime.logs.records import ROUTINE
from telo_abi.tools.running.redaction import Redactor
from telo_abi.values._codec import decode

_LINE_WIDTH, _LABEL_WIDTH = 400, 60


def visible(text: str) -> str:
    """With no character that a terminal would obey."""
    if text.isprintable():
        return text
    kept = "\n\t\u200c\u200d\xa0\u3000"
    return "".join(it if it.isprintable() or it in kept else ascii(it)[1:-1] for it in text)


def without_origin(record: Body) -> Body:
    """Every log record says where it was made, which would drown a short message."""
    if not isinstance(attributes := record.get("attributes"), dict):
        return record
    others = {key: each for key, each in attributes.items() if key not in ROUTINE}
    rest = {key: each for key, each in record.items() if key != "attributes"}
    return {**rest, "attributes": others} if others else rest


def _shortened(text: str, width: int) -> str:
    return visible(text if len(text) <= width else text[:width] + "...")


def _label(text: str) -> str:
    """Mermaid reads most punctuation as syntax or markup, and an entity code as text."""
    return "".join(it if it.isalnum() or it in " .," else f"#{ord(it)};" for it in text)


def _attachment(entry: Body, data: bytes | None) -> Any:
    if "resource" in entry:
        return entry["resource"]["ref"]
    return f"<stream {entry['stream']}>" if data is None else f"<stream of {len(data)} bytes>"


class Trace:
    """An endpoint's tap."""

    def __init__(self, redactor: Redactor, lines: TextIO | None, diagram: TextIO | None) -> None:
        self._redactor = redactor
        self._lines = lines
        self._diagram = diagram
        self._start: float | None = None
        self._asked: dict[int, float] = {}
        self._lock = threading.Lock()  # keeps the two outputs in one order
        if diagram is not None:
            diagram.write("sequenceDiagram\n    participant Kernel\n    participant Controller\n")

    def _content(self, crossing: MessageRecord) -> str:
        try:
            body = decode(crossing.payload, _attachment)
            if crossing.is_response and "error" in body:
                return "error " + json.dumps(
                    self._redactor.value(body["error"]), ensure_ascii=False
                )
            body = without_origin(body) if crossing.type == "Log.Write" else body
            shown = self._redactor.body(crossing.type, body["ok"] if crossing.is_response else body)
            return "ok " * crossing.is_response + json.dumps(shown, ensure_ascii=False)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # It is tapped before it is validated, and the refusal will say what is wrong.
            return f"<{len(crossing.payload)} bytes>"

    def __call__(self, crossing: MessageRecord) -> None:
        with self._lock:
            self._start = self._start or crossing.at
            title, content = crossing.type, self._content(crossing)
            if crossing.is_response:
                took = crossing.at - self._asked.pop(crossing.id, crossing.at)
                title += f" in {took * 1000:.2f} ms"
            elif is_request := _is_request(crossing.type):
                self._asked[crossing.id] = crossing.at
            if self._lines is not None:
                way = "->" if crossing.from_kernel else "<-"
                head = (
                    f"{(crossing.at - self._start) * 1000:9.2f} ms {way} {crossing.id:<3} {title}"
                )
                self._lines.write(f"{visible(head)} {_shortened(content, _LINE_WIDTH)}\n")
            if self._diagram is not None:
                arrow = "-->>" if crossing.is_response else "->>" if is_request else "-)"
                ends = ("Kernel", "Controller")[:: 1 if crossing.from_kernel else -1]
                label = _label(f"{title} {_shortened(content, _LABEL_WIDTH)}")
                self._diagram.write(f"    {arrow.join(ends)}: {label}\n")


def _is_request(type: str) -> bool:
    return type in EXTENDED and EXTENDED[type].reply is not None
