"""Measures each group of rows in turn, and prints its table."""

import argparse
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import groups, rows
from benchmarks.rows import Row

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
COLUMNS = "| Work | Ours | Peer | Ratio (quartiles) | Target | Met |\n|---|---|---|---|---|---|\n"
VERDICTS = {True: "yes", False: "no", None: ""}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups.names())}")
    parser.add_argument(
        "-k", dest="only", default="", help="only the rows whose work has this text"
    )
    parser.add_argument("--rounds", type=int, help="this many rounds of each row")
    parser.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups.names()):
        parser.error(f"there is no group {unknown.pop()}")
    if options.write and options.only:
        parser.error("--write takes whole groups")
    return options


def _table(heading: str, measured: list[Row]) -> str:
    lines = (f"| {' | '.join([*row[:5], VERDICTS[row.met]])} |\n" for row in measured)
    return f"### {heading}\n\n{COLUMNS}{''.join(lines)}"


def _write(group: str, table: str) -> None:
    """Replaces the group's table, which follows a comment with its name, or adds it."""
    marker, end = f"<!-- {group} -->\n", "<!-- end of the tables -->"
    old = re.compile(f"{marker}.*?(?=<!-- )", re.DOTALL)
    page = PAGE.read_text()
    page = page if marker in page else page.replace(end, marker + end)
    PAGE.write_text(old.sub(lambda _: f"{marker}{table}\n", page))


def main(options: argparse.Namespace) -> None:
    rows.choose(options)
    failed = []
    for name in options.groups or groups.names():
        began = time.monotonic()
        try:
            # A process each, or one group's imports would make the next one's collections slower.
            with ProcessPoolExecutor(1, get_context("spawn"), rows.choose, (options,)) as process:
                heading, measured = process.submit(groups.measure, name).result()
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
            failed.append(name)
            continue
        if measured := [row for row in measured if rows.is_wanted(row.work)]:
            print(_table(heading, measured), flush=True)
            if options.write:
                _write(name, _table(heading, measured))
        print(f"{name} took {time.monotonic() - began:.0f} s\n", file=sys.stderr)
    if failed:
        sys.exit(f"These groups failed: {', '.join(failed)}")


main(_parse())
