"""Importing sacct's output with steps, beside slurm2sql and the release on the same rows, and at ten times the size.

The rows are the simulated cluster's, again and again with fresh ids and later dates. slurm2sql is given them as the
CSV that it needs. It keeps one row for each id, so a requeued job's earlier rows are left out for both.
"""

import csv
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from failcast.simulator.demo import simulated_sacct
from measure import FAILCAST, Cost, measure, print_table, released

ROWS = 300_000
PERIOD = timedelta(weeks=4)


def endless_rows() -> Iterator[list[str]]:
    """The header comes first."""
    header, *rows = (line.split("|") for line in simulated_sacct().splitlines())
    rows = list({row[0]: row for row in rows}.values())
    times = [header.index(name) for name in ("Submit", "Start", "End")]
    yield [*header, "JobIDRaw", "NCPUS", "ReqNodes", "AllocNodes"]
    for copy in itertools.count():
        for row in map(list, rows):
            row[0] = f"{copy + 1}{row[0]}"
            for place in times:
                if row[place][0].isdigit():
                    row[place] = (datetime.fromisoformat(row[place]) + copy * PERIOD / 8).isoformat()
            cpus = re.search(r"cpu=(\d+)", "|".join(row))
            nodes = row[header.index("NNodes")]
            yield [*row, row[0].replace("_", "0"), cpus[1] if cpus else "1", nodes, nodes]


def imported(log: Path, runs: int, command: Sequence[str] = FAILCAST) -> Cost:
    """The best of some runs."""
    costs = []
    for _ in range(runs):
        costs.append(measure(*command, "import", log, "--into", log.with_suffix(".store")))
        shutil.rmtree(log.with_suffix(".store"))
    return min(costs, key=lambda cost: cost.seconds)


def write_logs(folder: Path) -> None:
    with (folder / "small.txt").open("w") as small, (folder / "large.txt").open("w") as large:
        for number, row in enumerate(itertools.islice(endless_rows(), 10 * ROWS + 1)):
            for file in (small, large) if number <= ROWS else (large,):
                file.write("|".join(row) + "\n")
    with (folder / "small.txt").open() as small, (folder / "small.csv").open("w", newline="") as file:
        csv.writer(file).writerows(line.rstrip("\n").split("|") for line in small)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_logs(folder)
        small, large = imported(folder / "small.txt", 3), imported(folder / "large.txt", 1)
        release = imported(folder / "small.txt", 3, released())
        slurm2sql = Path(sys.executable).with_name("slurm2sql")
        peer = measure(slurm2sql, "--quiet", "--csv-input", folder / "small.csv", folder / "peer.sqlite")
    costs = [
        ("slurm2sql --csv-input", ROWS, peer),
        ("The release's import", ROWS, release),
        ("failcast import", ROWS, small),
        ("failcast import", 10 * ROWS, large),
    ]
    print_table(
        ("Command", "Rows", "Seconds", "Rows a second", "Peak MB"),
        ((name, f"{n:,}", f"{c.seconds:.1f}", f"{n / c.seconds:,.0f}", f"{c.megabytes:,.0f}") for name, n, c in costs),
    )
    print(f"failcast is {peer.seconds / small.seconds:.1f} times as fast as slurm2sql.")
    print(f"Ten times the rows take {large.seconds / small.seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
