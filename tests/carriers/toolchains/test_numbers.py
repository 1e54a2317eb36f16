"""The typed frame's numbers are ECMAScript's."""

import math
import random
import struct
import subprocess

from telo_abi.values._codec import decode, encode

PRINT = """
const bytes = require("fs").readFileSync(0);
process.stdout.write(JSON.stringify([...new Float64Array(new Uint8Array(bytes).buffer)]));
"""


def test_a_million_doubles_print_as_node_prints_them():
    chance = random.Random(6)
    for _ in range(4):
        doubles = list(struct.unpack("126000d", chance.randbytes(8 * 126_000)))
        doubles += [
            round(chance.uniform(-1, 1), chance.randint(1, 17)) * 10.0 ** chance.randint(-9, 23)
            for _ in range(130_000)
        ]
        doubles = [each for each in doubles if math.isfinite(each) and each][:250_000]
        assert len(doubles) == 250_000
        packed = struct.pack("250000d", *doubles)
        printed = subprocess.check_output(["node", "-e", PRINT], input=packed, timeout=60)
        assert encode(doubles).split(b",") == printed.split(b",")
        assert decode(printed) == doubles
