"""`seed FOLDER` writes each target's corpus. `TARGET OPTIONS...` runs one under libFuzzer."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["telo_abi.protocol", "telo_abi.values"]):
    from tests.protocol.fuzz import targets

if sys.argv[1] == "seed":
    for name, seeds in targets.SEEDS.items():
        (folder := Path(sys.argv[2], name)).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed{number}").write_bytes(seed)
else:
    atheris.Setup(sys.argv[1:], getattr(targets, sys.argv[1]))
    atheris.Fuzz()
