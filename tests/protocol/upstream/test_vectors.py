"""Upstream's values through the real vtable, and proof that `telo-py conform` can fail."""

import json
import shutil
import struct

import pytest
from click.testing import CliRunner

from telo_abi.tools.cli import main
from telo_abi.tools.conformance import exchanges
from telo_abi.tools.conformance.rows import failures_of
from tests.protocol.upstream.vectors import FOLDER, read


def test_an_echo_returns_every_encodable_row_byte_for_byte(host):
    vectors = read("typed-frame.json")
    frames = [row["frame"] for row in vectors["encodable"]] + [it for _, it in vectors["doubles"]]
    host.create("echo")
    for frame in map(str.encode, frames):
        for flags in (0, 1):
            assert host.invoke("echo", frame, flags) == b'{"ok":{"result":%b}}' % frame
    assert len(frames) == 347


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda it: it["valid"][0].update(extra=1), "unknown row shape"),
        (lambda it: it["invalid"][0].update(pointer="/elsewhere"), "148 of 149"),
        (lambda it: it.update(newer=[{}]), "the tables of"),
        (lambda it: it["valid"].clear(), "has no rows"),
    ],
)
def test_a_damaged_file_fails(tmp_path, monkeypatch, damage, complaint):
    monkeypatch.setattr(exchanges, "play", lambda *row: None)
    shutil.copytree(FOLDER / "vectors", tmp_path / "v", copy_function=shutil.copyfile)
    damage(document := read("messages.json"))
    (tmp_path / "v/messages.json").write_text(json.dumps(document))
    result = CliRunner().invoke(main, ["conform", str(tmp_path / "v")])
    assert result.exit_code == 1 and complaint in result.output


@pytest.mark.parametrize(
    ("row", "line", "old", "new"),
    [
        (1, 3, '"init","run"', '"run","init"'),
        (1, 7, "inv1", "inv2"),
        (4, 0, '"credit":16', '"credit":16,"credit":16'),
        (5, 1, '"seq":0', '"seq":1'),
        (8, 3, "parked", "stopped"),
        (10, 6, "run1", "run2"),
        (11, 5, "14.11.0", "14.12.0"),
    ],
)
def test_a_sequence_that_the_dispatcher_does_not_follow_fails(row, line, old, new):
    sequence = read("sequences.json")["sequences"][row]
    entry = sequence["frames"][line]
    assert old in entry["meta"]
    entry["meta"], data = entry["meta"].replace(old, new), bytes.fromhex(entry.get("data", ""))
    meta, frame_class = entry["meta"].encode(), bytes.fromhex(entry["frame"])[4]
    header = struct.pack(">IBI", 5 + len(meta) + len(data), frame_class, len(meta))
    entry["frame"] = (header + meta + data).hex()
    assert len(failures_of(exchanges.SEQUENCES["sequences"], [sequence])) == 1
