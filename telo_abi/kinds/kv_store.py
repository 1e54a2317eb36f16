"""`KvStore.Store`: records that last until they expire, with atomic conditional writes."""

from dataclasses import dataclass
from typing import Any

import telo_abi as telo


@dataclass
class Revision:
    """`version` changes with every write, and means nothing else."""

    value: Any
    version: str


class Store(telo.Interface, kind="KvStore.Store", source="oci://ghcr.io/telorun/kv-store@0.4.3"):
    """A store that never drops a record early."""

    async def get(self, key: str) -> Revision | None:
        """None if it is absent or has expired."""

    async def put_if_absent(self, key: str, value: Any, ttl_ms: float) -> Revision | None:
        """None if the key is taken."""

    async def compare_and_set(
        self, key: str, expected_version: str, value: Any, ttl_ms: float
    ) -> Revision | None:
        """Replace it and its expiry. None if it no longer has that version."""

    async def compare_and_delete(self, key: str, expected_version: str) -> bool:
        """False if it no longer has that version."""
