"""One more night into stores of a month and of a year, beside the release. The jobs are made up."""

import tempfile
from pathlib import Path

import duckdb

from measure import FAILCAST, measure, print_table, released

JOBS_A_DAY = 2_750
LAST_DAY = 365


def export(path: Path, first_day: float, last_day: int) -> Path:
    """What sacct would have shown of those days at their end. One job in a hundred runs for a week."""
    duckdb.execute(f"""
        copy (
            with jobs as (
                select i, timestamp '2025-01-01' + to_seconds(i * 86400 // {JOBS_A_DAY}) as submit,
                       submit + to_seconds(hash(i, 1) % 3600) as start,
                       start + to_seconds(case when i % 100 = 0 then 7 * 86400 else hash(i, 2) % 20000 end) as stop,
                       timestamp '2025-01-01' + to_days({last_day}) as now
                from range({LAST_DAY * JOBS_A_DAY}) ids (i))
            select i as JobID, 'u' || hash(i // 20) % 300 as "User", 'job' || hash(i // 20, 3) % 9 as JobName,
                   case when start >= now then 'PENDING' when stop >= now then 'RUNNING'
                        when hash(i, 4) % 6 = 0 then 'FAILED' else 'COMPLETED' end as State,
                   submit as Submit, case when start < now then start end as Start,
                   case when stop < now then stop end as "End", 1 + i % 32 as AllocCPUS, 'n' || i % 500 as NodeList
            from jobs where submit < now and stop >= timestamp '2025-01-01' + to_seconds({first_day * 86400})
        ) to '{path}' (delimiter '|', timestampformat '%Y-%m-%dT%H:%M:%S', nullstr 'Unknown')""")
    return path


def main() -> None:
    rows = []
    for days in (30, LAST_DAY):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            logs = [export(folder / "history.txt", LAST_DAY - days, LAST_DAY - 2)]
            logs += [export(folder / f"{day}.txt", day - 1.25, day) for day in (LAST_DAY - 1, LAST_DAY)]
            costs = [measure(*FAILCAST, "import", log, "--into", folder / "store") for log in logs]
            costs += [measure(*released(), "import", log, "--into", folder / "old") for log in logs[:2]]
        rows.append((f"{days * JOBS_A_DAY:,}", *(f"{cost.cpu_seconds:.1f}" for cost in costs)))
    works = ("First import, CPU seconds", "A night", "The next night", "The release's first import", "Its night")
    print_table(("Jobs", *works), rows)


if __name__ == "__main__":
    main()
