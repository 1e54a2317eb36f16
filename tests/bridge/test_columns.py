"""Rows that the bridge sends as columns are read as their text would be."""

import math
import random
import subprocess

from telo_abi.values._codec import decode, encode
from tests.bridge.support import HERE, NODE, needs_node

pytestmark = needs_node

WIRE = (HERE.parents[1] / "telo_abi" / "bridge" / "wire").as_uri()
RELAY = f"""
import {{ readFileSync, writeFileSync }} from "node:fs";
import {{ writeListing }} from "{WIRE}/attachments.mjs";
import {{ decode }} from "{WIRE}/decode.mjs";
import {{ encode }} from "{WIRE}/encode.mjs";
const make = {{ bytes: (value) => value }};
const {{ text, attached }} = encode(decode(readFileSync(0, "utf8"), make), () => undefined);
const pieces = [Buffer.from(text + "\\0"), ...writeListing(attached)];
writeFileSync(process.argv[1], Buffer.concat(pieces));
"""
DOUBLES = [math.nan, math.inf, -0.0, 1.0, 0.1]
INTS = [0, 2**53 + 1, -(2**63)]
POOLS = [DOUBLES, INTS, ["", "é\0"], [*DOUBLES, *INTS, None, True, "a"]]
KEYS = ["id", "", "a/~b", "7", "__proto__", "toJSON", "length"]


def random_rows(chance):
    pools = {key: chance.choice(POOLS) for key in chance.sample(KEYS, chance.randrange(4))}
    count = chance.choice([31, 32, 40])
    rows = [{key: chance.choice(pool) for key, pool in pools.items()} for _ in range(count)]
    odd = chance.choice(rows)
    flaws = [
        odd | {"more": 1.0},
        dict.fromkeys(odd, b"x"),
        {},
        None,
        [],
        dict(list(odd.items())[1:]),
    ]
    rows[chance.randrange(count)] = chance.choice(flaws) if chance.random() < 0.4 else odd
    return rows


def test_columns_give_the_rows_of_the_text(tmp_path):
    chance = random.Random(7)
    text = encode([{"ro/ws": random_rows(chance)} for _ in range(200)])
    command = [NODE, "--input-type=module", "-e", RELAY, tmp_path / "payload"]
    subprocess.run(command, input=text, check=True, timeout=60)
    payload = (tmp_path / "payload").read_bytes()
    assert 20 < payload.count(b'"keys"') < 180
    assert encode(decode(payload, lambda entry, data: None)) == text
