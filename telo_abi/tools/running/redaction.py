"""Keeps sensitive values out of what `telo-py run` shows of an exchange (§7.5)."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from telo_abi.values import Url
from telo_abi.values.scalars import REDACTED

_URL_PASSWORD = re.compile(r"(://[^\s:/?@]*:)[^\s/?]+@")


class Redactor:
    """A value that was once marked is hidden wherever it comes again."""

    def __init__(self) -> None:
        self._secrets: frozenset[str] = frozenset()

    def learn(self, value: Any) -> None:
        """Listing a value, or each value within it, as sensitive."""
        if isinstance(value, Mapping | list):
            for each in value.values() if isinstance(value, Mapping) else value:
                self.learn(each)
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            text = _text_of(value)
            with suppress(ValueError):
                self.learn(password.reveal() if (password := Url.parse(text).password) else None)
            self._secrets |= {text, repr(text)[1:-1], quote(text, "", errors="replace")} - {""}

    def text(self, text: str) -> str:
        """Without the marked values, or any URL's password."""
        if found := [each for each in self._secrets if each in text]:
            longest_first = sorted(found, key=len, reverse=True)
            text = re.sub("|".join(map(re.escape, longest_first)), REDACTED, text)
        return _URL_PASSWORD.sub(rf"\1{REDACTED}@", text)

    def value(self, value: Any) -> Any:
        """As plain JSON, for a person to read."""
        if isinstance(value, Mapping):
            return dict(zip(map(self._key, value), map(self.value, value.values()), strict=True))
        if isinstance(value, list):
            return list(map(self.value, value))
        if isinstance(value, bytes):
            return f"<{len(value)} bytes>"
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            if _text_of(value) in self._secrets:
                return REDACTED
            return int(value) if float(value).is_integer() and abs(value) < 2**64 else value
        return self.text(str(value))

    def _key(self, key: object) -> str:
        return self.text(str(key))

    def body(self, type: str, body: dict[str, Any]) -> Any:
        """A request's body, or a response's `ok`."""
        if type == "Need.Resolve" and "fields" in body:
            marked = dict.fromkeys(body["fields"].keys() & body["sensitive"], REDACTED)
            self.learn([body["fields"][name] for name in marked])
            body = {**body, "fields": {**body["fields"], **marked}}
        elif type == "Env.Read" and "value" in body:
            body = {"value": REDACTED}
        elif type == "Runtime.Run" and "source" in body:
            self.learn(body.get("inputs", {}).get("secrets"))
            body = {**body, "env": REDACTED} if "env" in body else body
        return self.value(body)


def _text_of(value: str | float) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
