"""`report` and `nodes`, beside the last release: on two real logs, and on made-up ones that are wide or long."""

import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from measure import DATA, FAILCAST, Cost, measure, print_table, released
from sacct import endless_rows

NODES, WIDE = 5_000, 4_000
OPENS = datetime.fromisoformat("2025-01-01")


def wide_log(path: Path) -> Path:
    """10,000 jobs, of which one in twenty runs on `WIDE` nodes, and one in six fails."""
    draw = random.Random(0)
    with path.open("w") as file:
        print("JobID|User|JobName|State|Submit|Start|End|AllocCPUS|NodeList", file=file)
        for job in range(10_000):
            width = WIDE if job % 20 == 0 else 1
            first, start = draw.randint(1, NODES - width + 1), OPENS + timedelta(minutes=4 * job)
            times = (start, start, start + timedelta(seconds=draw.randint(10, 20_000)))
            who = f"u{draw.randrange(50)}|{draw.choice(('solve', 'mesh', 'train', 'plot'))}"
            state = "FAILED" if draw.random() < 1 / 6 else "COMPLETED"
            nodes = f"n[{first:04}-{first + width - 1:04}]" if width > 1 else f"n{first:04}"
            print(job + 1, who, state, *map(datetime.isoformat, times), 32 * width, nodes, sep="|", file=file)
    return path


def long_log(path: Path, jobs: int) -> Path:
    """So many of the simulated cluster's jobs, with their steps."""
    with path.open("w") as file:
        for row in endless_rows():
            jobs -= row[0][0].isdigit() and "." not in row[0]
            if jobs < 0:
                break
            print(*row, sep="|", file=file)
    return path


def figures(cost: Cost) -> tuple[str, ...]:
    return f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:,.0f}"


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report = ("report", "-o", folder / "report")
        works = {
            "`report`, Graham": (*report, DATA / "slurm/sites/graham.csv.gz"),
            "`report`, `day1`": (*report, DATA / "google-2011/day1"),
            "`nodes`, wide jobs": ("nodes", wide_log(folder / "wide.txt")),
            "`report`, 100,000 jobs": (*report, long_log(folder / "small.txt", 100_000)),
            "`report`, 1,000,000 jobs": (*report, long_log(folder / "large.txt", 1_000_000)),
        }
        for work, arguments in works.items():
            now, then = (measure(*command, *arguments) for command in (FAILCAST, released()))
            rows.append((work, *figures(now), *figures(then), f"{then.cpu_seconds / now.cpu_seconds:.1f}"))
    costs = ("CPU seconds", "Peak MB")
    print_table(("Work", "Seconds", *costs, "The release's seconds", *costs, "Times as fast, by CPU"), rows)


if __name__ == "__main__":
    main()
