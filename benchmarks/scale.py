"""`import` and `report` on 145 million task events within 8 GB, and on a tenth of them within 2 GB.

This takes about half an hour on two cores, and 30 GB in TMPDIR. The traces are kept in FAILCAST_TRACES, if that is set.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import FAILCAST, Cost, print_table
from repeated import repeated
from speed import PANDAS, SCAN, SPARK, importers, race


def costs_at(parts: int, memory: str, folder: Path, too_slow: tuple[str, ...] = ()) -> dict[str, Cost]:
    log, store = Path(os.environ.get("FAILCAST_TRACES", folder)) / str(parts), folder / "store"
    # In a process of its own, since a child's peak memory is never less than its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(repeated, log, parts).result()
    commands = importers(log, store, "--memory", memory)
    costs = race({name: command for name, command in commands.items() if name not in too_slow}, store)
    report = (*FAILCAST, "report", store, "-o", folder / "out", "--memory", memory)
    return costs | race({"report, from the store": report}, folder / "out")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tenth = costs_at(78, "2GB", Path(folder))
        whole = costs_at(780, "8GB", Path(folder), too_slow=(PANDAS, SPARK))

    def cells(costs: dict[str, Cost], name: str) -> tuple[str, ...]:
        if name not in costs:
            return ("–",) * 3
        cost = costs[name]
        return f"{cost.seconds:,.0f}", f"{cost.seconds / costs[SCAN].seconds:.2f}", f"{cost.megabytes:,.0f}"

    growth = {name: f"{cost.seconds / tenth[name].seconds:.1f}" for name, cost in whole.items()}
    print_table(
        ("Command", "Tenth: seconds", "× scan", "Peak MB", "Whole: seconds", "× scan", "Peak MB", "Whole ÷ tenth"),
        ((name, *cells(tenth, name), *cells(whole, name), growth.get(name, "–")) for name in tenth),
    )


if __name__ == "__main__":
    main()
