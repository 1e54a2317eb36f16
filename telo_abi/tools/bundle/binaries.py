"""What a compiled file needs: the few fields of 64-bit ELF and Mach-O that say so."""

import mmap
import struct
from dataclasses import dataclass, field
from pathlib import Path

_ELF, _MACH_O, _UNIVERSAL = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_ELF_MACHINES = {62: "amd64", 183: "arm64"}
_MACH_O_MACHINES = {0x01000007: "amd64", 0x0100000C: "arm64"}
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29
_DT_VERNEED, _DT_VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
_LC_LOAD_DYLIB, _LC_REEXPORT_DYLIB, _LC_RPATH = 0xC, 0x8000001F, 0x8000001C
_LC_VERSION_MIN_MACOSX, _LC_BUILD_VERSION = 0x24, 0x32


@dataclass
class Binary:
    """`floor` is the oldest glibc, or the oldest macOS, that it runs on."""

    os: str
    arch: str
    libraries: list[str] = field(default_factory=list)
    search_path: list[str] = field(default_factory=list)
    floor: tuple[int, ...] = ()
    # Whether the libraries that it loads are given its search path too.
    passes_search_path_on: bool = True


def read_binary(path: Path, arch: str) -> Binary | None:
    """None for any other file. `arch` chooses among the parts of a universal one."""
    with path.open("rb") as file:
        if not file.read(6).startswith((_ELF, _MACH_O, _UNIVERSAL)):
            return None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _read_elf(data) if data[:6] == _ELF else _read_mach_o(data, arch)
            except (struct.error, LookupError, ValueError, OverflowError):
                return None  # Data that only starts like one, as a Java class does.


def _text(data: mmap.mmap, at: int) -> str:
    return data[at : data.find(b"\0", at)].decode(errors="replace")


def _read_elf(data: mmap.mmap) -> Binary:
    machine, table, size, count = struct.unpack_from("<18xH12xQ14xHH", data)
    binary = Binary("linux", _ELF_MACHINES.get(machine, f"machine {machine}"))
    segments = [struct.unpack_from("<I4xQQ8xQ", data, table + i * size) for i in range(count)]
    entries = [
        entry
        for kind, start, _, length in segments
        if kind == _PT_DYNAMIC
        for entry in struct.iter_unpack("<QQ", data[start : start + length - length % 16])
    ]
    values = dict(entries)
    if _DT_STRTAB not in values:
        return binary

    def offset(address: int) -> int:
        loaded = [it[1:] for it in segments if it[0] == _PT_LOAD and 0 <= address - it[2] < it[3]]
        return int(loaded[0][0] + address - loaded[0][1])

    binary.passes_search_path_on = _DT_RUNPATH not in values
    strings = offset(values[_DT_STRTAB])
    for tag, value in entries:
        if tag == _DT_NEEDED:
            binary.libraries.append(_text(data, strings + value))
        elif tag in (_DT_RPATH, _DT_RUNPATH):
            binary.search_path += _text(data, strings + value).split(":")
    need = offset(values[_DT_VERNEED]) if _DT_VERNEED in values else 0
    for _ in range(min(values.get(_DT_VERNEEDNUM, 0), len(entries))):
        versions, first, following = struct.unpack_from("<2xH4xII", data, need)
        at = need + first
        for _ in range(versions):
            name, step = struct.unpack_from("<8xII", data, at)
            family, _, number = _text(data, strings + name).partition("_")
            if family == "GLIBC" and number[:1].isdigit():
                binary.floor = max(binary.floor, tuple(map(int, number.split(".")[:2])))
            at += step
        need += following
    return binary


def _read_mach_o(data: mmap.mmap, arch: str) -> Binary:
    start = 0
    if data[:4] == _UNIVERSAL:
        (count,) = struct.unpack_from(">4xI", data)
        parts = dict(struct.unpack_from(">I4xI", data, 8 + i * 20) for i in range(min(count, 8)))
        start = {_MACH_O_MACHINES.get(machine): at for machine, at in parts.items()}[arch]
    machine, count = struct.unpack_from("<4xI8xI", data, start)
    binary = Binary("darwin", _MACH_O_MACHINES.get(machine, f"machine {machine}"))
    at = start + 32
    for _ in range(min(count, 0xFFFF)):
        command, size, first, second = struct.unpack_from("<IIII", data, at)
        if command in (_LC_LOAD_DYLIB, _LC_REEXPORT_DYLIB):
            binary.libraries.append(_text(data, at + first))
        elif command == _LC_RPATH:
            binary.search_path.append(_text(data, at + first))
        elif command in (_LC_VERSION_MIN_MACOSX, _LC_BUILD_VERSION):
            version = second if command == _LC_BUILD_VERSION else first
            binary.floor = (version >> 16, version >> 8 & 0xFF)
        at += size
    return binary
