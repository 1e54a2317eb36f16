"""How one Python type crosses."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# The packages of the standard library that have types of ours to register.
STANDARD = frozenset({"datetime", "decimal", "ipaddress", "pathlib", "uuid"})


class Registration(NamedTuple):
    """The arguments of `register_type`, and two more that the built-in types need."""

    kind: Any
    load: Callable[[Any], Any] | None
    dump: Callable[[Any], Any]
    schema: Mapping[str, Any] | None = None
    # Text would hide what the value was, so it is sent only where a hint says how to read it.
    needs_hint: bool = False
    # For a subclass, or a hint with arguments.
    for_hint: "Callable[[Any], Registration] | None" = None
    # Our own `dump` refuses with a ValueError. An author's may hold a secret.
    is_authors: bool = False
