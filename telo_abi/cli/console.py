"""The development kernel, with a terminal for its logs and standard channels."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from telo_abi.cli.censor import Censor
from telo_abi.cli.trace import visible
from telo_abi.errors import Body
from telo_abi.logs.routing import level_name
from telo_abi.protocol.link import Chunk
from telo_abi.protocol.messages import Message
from telo_abi.testing import Kernel
from telo_abi.testing.channels import Reader


class _Files(Mapping[str, Path]):
    """Whatever is in a folder, by relative path."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, relative: str) -> Path:
        if not os.path.exists(self._folder / relative):
            raise KeyError(relative)
        return self._folder / relative

    def __iter__(self) -> Iterator[str]:
        return iter(os.listdir(self._folder))

    def __len__(self) -> int:
        return len(os.listdir(self._folder))


def _passing_to(stream: Any) -> Any:
    def write(chunk: bytes) -> None:
        with suppress(BrokenPipeError):
            stream.buffer.write(chunk)
            stream.buffer.flush()

    return write


class Console(Kernel):
    def __init__(self, carrier: str, source: Path) -> None:
        super().__init__(carrier, source)
        self.censor = Censor()
        self.timeout = None
        self.env = os.environ
        self.files = _Files(source if source.is_dir() else source.parent)
        self._options["stdout"] = 2  # A controller's `print` must not mix with the result.

    def need(self, fields: Mapping[str, Any], **members: Any) -> object:
        self.censor.learn([fields[name] for name in members.get("sensitive", ())])
        return super().need(fields, **members)

    def say(self, text: str) -> None:
        click.echo(visible(self.censor.text(text)).rstrip("\n"), err=True)

    def _serve(self, message: Message, session: str, body: Body, chunk: Chunk | None) -> Any:
        answer = super()._serve(message, session, body, chunk)
        if message.name == "Log.Write":
            self._log(body)
        elif message.name == "Channel.Open" and body["purpose"] in ("stdout", "stderr"):
            reader = self._state.channels.open[session, body["channelId"]]
            assert isinstance(reader, Reader)
            reader.consume = _passing_to(getattr(sys, body["purpose"]))
        # A test reads these afterwards. A service that runs for days must not keep them.
        for kept in (self.logs, self.events):
            kept.clear()
        return answer

    def _log(self, body: Body) -> None:
        line = f"{level_name(body['severity'])}: {body['message']}"
        if "attributes" in body:
            line += " " + json.dumps(self.censor.value(body["attributes"]), ensure_ascii=False)
        error = body.get("error")
        self.say(f"{line}\n{error.get('stack', '')}" if isinstance(error, dict) else line)
