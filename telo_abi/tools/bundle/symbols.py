"""Entry symbols for a telo-3 library, so that a `#Name` fragment finds its controller.

The prebuilt loader exports spare symbols with long names (csrc/loader/entry3.c), which are renamed
in place. A macOS library has none, because it is signed.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

_SPARE = re.compile(rb"(?<=create#)spare\d\d_+(?=\0)")
_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size and linked section
_SYMBOL_SIZE = 24
_GNU_HASH = 0x6FFFFFF6


def export_entries(library: Path, names: Iterable[str]) -> None:
    """Export `telo_controller__NAME` for up to 64 names, each of at most 64 bytes."""
    image = library.read_bytes()
    spares = sorted(set(_SPARE.findall(image)))
    if not spares:
        return
    # A PURL's fragment is unescaped again on its way to the controller.
    usable = [name.encode() for name in sorted(set(names) - {"default"}) if "%" not in name]
    fitting = [name for name in usable if len(name) <= len(spares[0])]
    for spare, name in zip(spares, fitting, strict=False):
        image = image.replace(spare, name.ljust(len(spare), b"\0"))
    library.write_bytes(_rehashed(bytearray(image)))


def _rehashed(image: bytearray) -> bytearray:
    """Make the GNU hash table one chain that every bucket leads to, so that no symbol moves."""
    (table_at,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    sections = [_SECTION.unpack_from(image, table_at + n * _SECTION.size) for n in range(count)]
    for at, link in [(offset, link) for type, offset, _, link in sections if type == _GNU_HASH]:
        _, symbols_at, symbols_size, strings = sections[link]
        buckets, first, bloom_words, _ = struct.unpack_from("<4I", image, at)
        chain = []
        for index in range(first, symbols_size // _SYMBOL_SIZE):
            (offset,) = struct.unpack_from("<I", image, symbols_at + index * _SYMBOL_SIZE)
            start = sections[strings][1] + offset
            chain.append(_hash(image[start : image.index(0, start)]) & ~1)
        chain[-1] |= 1
        words = [*[0xFFFFFFFF] * 2 * bloom_words, *[first] * buckets, *chain]
        struct.pack_into(f"<{len(words)}I", image, at + 16, *words)
    return image


def _hash(name: bytearray) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value
