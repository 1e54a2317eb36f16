"""`Cache.Store`: entries that expire, and that the store may drop at any time."""

from dataclasses import dataclass
from typing import Any, Literal

import telo_abi as telo


@dataclass
class Lookup:
    """`age` is in milliseconds. On a miss, it and `value` are None."""

    state: Literal["fresh", "stale", "miss"]
    value: Any
    age: float | None

    def __post_init__(self) -> None:
        # Telo's own operations declare it an integer, and would refuse a fraction.
        self.age = None if self.age is None else round(self.age)

    @classmethod
    def miss(cls) -> "Lookup":
        """The answer for a key that is absent or has expired."""
        return cls("miss", None, None)


class Store(telo.Interface, kind="Cache.Store", source="oci://ghcr.io/telorun/cache@0.12.3"):
    """A cache."""

    async def get(self, key: str) -> Lookup:
        """The entry, and whether it is still fresh."""

    async def set(self, key: str, value: Any, ttl_ms: float, stale_ttl_ms: float = 0) -> None:
        """Keep it fresh for `ttl_ms`, and then stale for `stale_ttl_ms` more."""

    @telo.method(required=False)
    async def delete(self, key: str) -> None:
        """Forget it."""

    async def increment(self, key: str, delta: int, ttl_ms: float) -> int:
        """Add atomically, and return the total. A new counter starts at 0, and sets the expiry."""
