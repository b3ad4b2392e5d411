"""`import` of the real day of Google's 2011 trace, beside its peers and the release."""

import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from measure import DATA, FAILCAST, HERE, Cost, measure, print_table, released

SCAN, PANDAS, POLARS, SPARK, IMPORT = "DuckDB scan", "pandas", "Polars", "import, on local Spark", "import"


def importers(log: Path, store: Path, *options: str) -> dict[str, tuple[object, ...]]:
    ours = (*FAILCAST, "import", log, "--into", store, *options)
    return {
        SCAN: (sys.executable, HERE / "peers/scan.py", log),
        PANDAS: (sys.executable, HERE / "peers/with_pandas.py", log),
        POLARS: (sys.executable, HERE / "peers/with_polars.py", log, store),
        SPARK: (*ours, "--engine", "spark"),
        IMPORT: ours,
    }


def race(commands: Mapping[str, Sequence[object]], store: Path, rounds: int = 1) -> dict[str, Cost]:
    """The best time of each command, when they take turns. The last one's store is kept."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            shutil.rmtree(store, ignore_errors=True)
            costs[name].append(measure(*command))
            print(name, costs[name][-1], file=sys.stderr)
    return {name: min(found, key=lambda cost: cost.seconds) for name, found in costs.items()}


def main() -> None:
    day = DATA / "google-2011" / "day1"
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        commands = importers(day, store)
        slow = {SPARK: commands.pop(SPARK)}
        commands["The release's import"] = (*released(), "import", day, "--into", store)
        costs = race(commands, store, rounds=5) | race(slow, store)
    print_table(
        ("Command", "Seconds", "CPU seconds", "× scan", "× pandas", "Peak MB"),
        (
            (
                name,
                f"{cost.seconds:.1f}",
                f"{cost.cpu_seconds:.1f}",
                *(f"{cost.seconds / costs[peer].seconds:.2f}" for peer in (SCAN, PANDAS)),
                f"{cost.megabytes:,.0f}",
            )
            for name, cost in costs.items()
        ),
    )


if __name__ == "__main__":
    main()
