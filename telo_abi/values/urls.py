"""`Telo.Url`: members held unescaped, with one canonical text. No error quotes the text."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from telo_abi.values.scalars import REDACTED, Hintable, Secret

_TEXT = (
    r"(?s)(?P<scheme>[^:/?]*):"
    r"(?://(?:(?P<user>[^:/?@]*)(?::(?P<password>[^/?@]*))?@)?"
    r"(?P<host>\[[^\]/?]*\]|[^:/?@\[\]]*)(?::(?P<port>[0-9]{1,5}))?(?=[/?]|\Z))?"
    r"(?P<path>(?!//)[^?]*|(?<!:)[^?]*)(?:\?(?P<query>.*))?"
)


def _escape(text: str, safe: str = "") -> str:
    from urllib.parse import quote

    return quote(text, safe)


def _unescape(text: str) -> str:
    from urllib.parse import unquote

    try:
        return unquote(text, errors="strict")
    except UnicodeError:
        raise ValueError("a URL's escapes must be UTF-8") from None


def _is_ipv6(host: str) -> bool:
    from ipaddress import IPv6Address

    try:
        return IPv6Address(host).scope_id is None
    except ValueError:
        return False


class Url(Hintable):
    """`str` of one with a password is `[redacted]`; `reveal` gives the whole text."""

    __slots__ = ("_members", "_text")

    def __init__(
        self,
        scheme: str,
        *,
        host: str | None = None,
        port: int | None = None,
        user: str | None = None,
        password: str | Secret[str] | None = None,
        path: str | None = None,
        query: Mapping[str, str] | None = None,
    ) -> None:
        password = password.reveal() if isinstance(password, Secret) else password
        path, query = path or "", dict(query or {})
        for broken, rule in (
            (not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*", scheme), "starts with a scheme"),
            (host is None and (port, user) != (None, None), "has a port or user only with a host"),
            (user is None and password is not None, "has a password only with a user"),
            (port is not None and not 1 <= port <= 65535, "has a port from 1 to 65535"),
            (host and ":" in host and not _is_ipv6(host), "has `:` only in an IPv6 host"),
            (host is not None and path[:1] not in ("", "/"), "with a host has a path from `/`"),
            (host is None and path.startswith("//"), "with no host has no path from `//`"),
            ("" in query, "has no empty query key"),
        ):
            if broken:
                raise ValueError(f"a URL {rule}")
        text = scheme.lower() + ":"
        if host is not None:
            login = [_escape(each) for each in (user, password) if each is not None]
            text += "//" + (":".join(login) + "@" if login else "")
            text += f"[{host}]" if ":" in host else _escape(host)
            text += "" if port is None else f":{port:d}"
        keys = sorted(query, key=lambda key: key.encode("utf-16-be"))
        entries = "&".join(f"{_escape(key)}={_escape(query[key])}" for key in keys)
        self._text = text + _escape(path, "/") + (f"?{entries}" if entries else "")
        secret = None if password is None else Secret(password)
        self._members = (scheme.lower(), host, port, user, secret, path or None, query)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a URL in any spelling. A fragment, or a repeated query key, is refused."""
        parts = None if "#" in text else re.fullmatch(_TEXT, text)
        if parts is None:
            raise ValueError("expected a URL with a scheme and no fragment")
        pairs = [entry.partition("=") for entry in (parts["query"] or "").split("&") if entry]
        query = {_unescape(key): _unescape(value) for key, _, value in pairs}
        if len(query) < len(pairs):
            raise ValueError("a URL has no repeated query key")
        members: dict[str, Any] = {
            name: parts[name] and _unescape(parts[name]) for name in ("user", "password", "path")
        }
        host, port = parts["host"], int(parts["port"]) if parts["port"] else None
        members["host"] = host and (host[1:-1] if ":" in host else _unescape(host))
        return cls(parts["scheme"], port=port, query=query, **members)

    @classmethod
    def _from_frame(cls, text: str) -> Self:
        url = cls.parse(text)
        if url._text != text:
            raise ValueError("expected a URL in its canonical spelling")
        return url

    @property
    def scheme(self) -> str:
        """The scheme, in lower case."""
        return self._members[0]

    @property
    def host(self) -> str | None:
        """The host, with no brackets around an IPv6 address."""
        return self._members[1]

    @property
    def port(self) -> int | None:
        """The port, if it is stated."""
        return self._members[2]

    @property
    def user(self) -> str | None:
        """The user, unescaped."""
        return self._members[3]

    @property
    def password(self) -> Secret[str] | None:
        """The password, which prints as `[redacted]`."""
        return self._members[4]

    @property
    def path(self) -> str | None:
        """The path, unescaped."""
        return self._members[5]

    @property
    def query(self) -> Mapping[str, str]:
        """The query's entries, unescaped."""
        return MappingProxyType(self._members[6])

    def reveal(self) -> str:
        """The whole text, password included."""
        return self._text

    _to_frame = reveal

    def __str__(self) -> str:
        return self._text if self.password is None else REDACTED

    def __repr__(self) -> str:
        return f"<Url {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)
