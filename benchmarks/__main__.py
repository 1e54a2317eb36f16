"""`make bench` prints the table. Name groups, as in `python -m benchmarks calls`, to run those."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.groups import GROUPS, measure
from benchmarks.rows import Row


def draw(rows: list[Row], path: str) -> None:
    from matplotlib import rcParams, style
    from matplotlib.figure import Figure

    style.use("default")
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "telo"})
    bars = {
        f"{row.work} / {row.peer.partition(':')[0]}".replace("`", ""): row.relative
        for row in reversed(rows)
        if row.relative is not None
    }
    axes = Figure(figsize=(8, 6), layout="constrained").subplots()
    drawn = axes.barh(list(bars), [each - 1 for each in bars.values()], left=1)
    axes.bar_label(drawn, [f"{each:.2f}" for each in bars.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.05, 20), xlabel="Our time / the peer's. Left of 1 is faster.")
    axes.figure.savefig(path, metadata={"Date": None, "Creator": None})  # type: ignore[union-attr]


rows = []
print("| Work | Ours | Peer | Ratio (quartiles) | Target | Met |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or GROUPS:
    # A process each, or one group's imports would make the next one's collections slower.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        measured = process.submit(measure, name).result()
    for row in measured:
        rows.append(row)
        print("|", " | ".join([*row[:5], {True: "yes", False: "no", None: ""}[row.met]]), "|")
if len(sys.argv) == 1:
    draw(rows, "build/bench/performance.svg")
