"""How long someone waits for `explain` and `check` on a store, beside the release.

The release has no `check`. It scores the store's last job with `predict`, and a model of its own.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import failcast
from measure import DATA, FAILCAST, measure, print_table, released
from nightly import LAST_DAY, export

ATLAS = DATA / "swf/LLNL-Atlas-2006-2.1-cln.swf.gz"
TURNS = 5


def best(*command: object) -> str:
    costs = [measure(*command) for _ in range(TURNS)]
    return f"{min(cost.seconds for cost in costs):.2f} ({min(cost.cpu_seconds for cost in costs):.2f})"


def answers(log: Path, folder: Path) -> Iterator[str]:
    """Of a failed job that is picked by its hash, and of another like it. The first log's models serve all."""
    new, old = folder / f"{log.name}.new", folder / f"{log.name}.old"
    for command, store, model in ((FAILCAST, new, folder / "new.json"), (released(), old, folder / "old.json")):
        measure(*command, "import", log, "--into", store)
        if not model.exists():
            measure(*command, "train", store, "-o", model)
    (folder / "site.toml").write_text('model = "new.json"')
    with failcast.load(new) as trace:
        last = trace.row(f"select max(started_at) as time from {trace.attempts}")["time"].isoformat()
        job, owner, name = trace.row(f"""
            select job, coalesce("user", account), coalesce(name, 'unnamed') from {trace.attempts}
            where outcome = 'failed' order by md5(job) limit 1""").values()
    check = (*FAILCAST, "check", "--wrap=./run", "-J", name, "--user", owner, "--store", new)
    yield best(*FAILCAST, "explain", new, "--job", job)
    yield best(*released(), "explain", old, "--job", job)
    yield best(*check)
    yield best(*check, "--config", folder / "site.toml")
    yield best(*released(), "predict", old, "--model", folder / "old.json", "--since", last, "--no-reasons")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = {
            "Atlas": ATLAS,
            "Graham": DATA / "slurm/sites/graham.csv.gz",
            "A made-up month, with nodes": export(folder / "month.txt", LAST_DAY - 30, LAST_DAY),
            "A made-up year, of a million jobs": export(folder / "year.txt", 0, LAST_DAY),
        }
        rows = [(title, *answers(log, folder)) for title, log in logs.items()]
    works = ("`explain`", "The release's", "`check`", "With a model", "The release's score")
    print_table(("Seconds (and of CPU)", *works), rows)


if __name__ == "__main__":
    main()
