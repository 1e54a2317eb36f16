"""The development kernel, with a terminal for its logs, status, events and standard channels."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from telo_abi.kernel.channels import Reader
from telo_abi.protocol.link import Chunk
from telo_abi.protocol.messages import Message
from telo_abi.runtime.errors import Body
from telo_abi.runtime.logs.routing import level_name
from telo_abi.testing import Kernel
from telo_abi.testing.projects import Listing, code_of, find_manifest, folder_of
from telo_abi.tools.running.redaction import Redactor
from telo_abi.tools.running.trace import visible, without_origin


class _Files(Mapping[str, Path]):
    """Whatever is in some folders, by relative path. The first that has a name wins."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders

    def __getitem__(self, relative: str) -> Path:
        for folder in self._folders:
            if os.path.exists(folder / relative):
                return folder / relative
        raise KeyError(relative)

    def __iter__(self) -> Iterator[str]:
        return iter({name for folder in self._folders for name in os.listdir(folder)})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _passing_to(stream: Any) -> Any:
    def write(chunk: bytes) -> None:
        with suppress(BrokenPipeError):
            stream.buffer.write(chunk)
            stream.buffer.flush()

    return write


class ConsoleKernel(Kernel):
    """The kernel of `telo-py run`."""

    def __init__(self, carrier: str, source: Path, *, check_manifest: bool) -> None:
        super().__init__(carrier, source, check_manifest=check_manifest)
        self.redactor: Redactor = Redactor()
        self.timeout: float | None = None
        self.env: Mapping[str, str] = os.environ
        places = (find_manifest(source), code_of(source), source)
        self.files: Mapping[str, str | os.PathLike[str]] = _Files(
            [folder_of(each) for each in places if each is not None]
        )
        self._options["stdin"] = None  # For a `breakpoint()`.
        self._options["stdout"] = 2  # A controller's `print` must not mix with the result.

    def need(self, fields: Mapping[str, Any], **members: Any) -> object:
        """As `Kernel.need`, and its sensitive fields are never shown."""
        self.redactor.learn([fields[name] for name in members.get("sensitive", ())])
        return super().need(fields, **members)

    def say(self, text: str) -> None:
        """Write a line on stderr, redacted and with no control character."""
        click.echo(visible(self.redactor.text(text)).rstrip("\n"), err=True)

    def _on_undefined(self, listing: Listing) -> None:
        if listing.manifest is not None:
            name = listing.names[0] if listing.names else "this controller"
            self.say(
                f"warn: {listing.manifest} has no definition for {name}, so nothing is checked"
            )

    def _serve(self, message: Message, session: str, body: Body, chunk: Chunk | None) -> Any:
        answer = super()._serve(message, session, body, chunk)
        if message.name == "Log.Write":
            self._log(body)
        elif message.name == "Status.Set":
            self.say(f"status: {self._json(body['status'])}")
        elif message.name == "Event.Emit":
            payload = f" {self._json(body['payload'])}" if "payload" in body else ""
            self.say(f"event: {body['event']}{payload}")
        elif message.name == "Dispatch.DetachSettle" and "error" in body:
            error = body["error"]
            self.say(f"error: detached work failed: {error['code']}: {error['message']}")
        elif message.name == "Channel.Open" and body["purpose"] in ("stdout", "stderr"):
            reader = self._state.channels.open[session, body["channelId"]]
            assert isinstance(reader, Reader)
            reader.consume = _passing_to(getattr(sys, body["purpose"]))
        # A test reads these afterwards. A service that runs for days must not keep them.
        for kept in (self.logs, self.events, self.spans):
            kept.clear()
        return answer

    def _json(self, value: Any) -> str:
        return json.dumps(self.redactor.value(value), ensure_ascii=False)

    def _log(self, body: Body) -> None:
        line = f"{level_name(body['severity'])}: {body['message']}"
        if attributes := without_origin(body).get("attributes"):
            line += " " + self._json(attributes)
        error = body.get("error")
        self.say(f"{line}\n{error.get('stack', '')}" if isinstance(error, dict) else line)
