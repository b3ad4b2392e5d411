"""A night's import reworks only its own jobs, and gives what deriving everything again would."""

import random
from contextlib import closing

import pyarrow as pa
import pytest

from failcast.engine import duck
from failcast.engine.files import parts
from failcast.engine.limits import Limits
from failcast.store import imports, manifest
from failcast.store.views import trace_of
from failcast.trace.reading import Input, Reading
from failcast.trace.schema import RECORDS
from support import SOURCE, at

DAY = 86400


@pytest.fixture
def engine():
    with closing(duck.DuckEngine(Limits.choose(threads=1))) as running:
        yield running


def history(draw, jobs, days):
    """With requeues, ids that return, names that never do, rare programs, dependencies and very long waits."""
    runs = []
    for n, submit in enumerate(sorted(draw.sample(range(days * DAY), jobs))):
        user = draw.choice(["ada", "bo", None])
        job = {
            "job": str(n % (jobs * 9 // 10)),
            "user": user,
            "name": f"run-{n}" if user == "bo" else draw.choice(["fit"] * 9 + ["plot", "rare", None]),
            "dependencies": [str(max(0, n + draw.choice([-30, -1, 9])))] if draw.random() < 0.3 else None,
        }
        for outcome in ["evicted"] * draw.choice([0, 0, 2]) + [draw.choice(["finished", "failed", "failed", "killed"])]:
            start = submit + draw.choice([60] * 9 + [9 * DAY])
            end = start + draw.choice([60, 3600, 2 * DAY])
            runs.append((job, submit, None if outcome == "killed" else start, end, outcome))
            submit = end
    return runs


def night(runs, first_day, last_day):
    now = last_day * DAY
    rows = [
        job
        | {"key": f"{job['job']}|{at(submit).timestamp():.0f}", "seq": seq, "submitted_at": at(submit), "ran": begun}
        | {"started_at": at(start) if begun else None, "ended_at": at(end) if end < now else None}
        | {"outcome": outcome if end < now else "running" if begun else "pending"}
        for seq, (job, submit, start, end, outcome) in enumerate(runs)
        for begun in [start is not None and start < now]
        if submit < now and end >= first_day * DAY
    ]
    assert rows[0].keys() <= RECORDS.keys()
    name = f"{first_day}-{last_day}"
    return Input(name, name, lambda _: Reading(SOURCE, {"records": pa.Table.from_pylist(rows)}, zoned=True))


def contents(engine, store):
    trace = trace_of(engine, store, manifest.checked(store))
    tables = [trace.rows(f"select * from {table} order by all") for table in (trace.attempts, trace.jobs)]
    return *tables, trace.start, trace.end, trace.accounting


@pytest.mark.parametrize("seed", range(3))
def test_nights_give_what_deriving_everything_gives(engine, tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    runs = history(draw, 400, days=40)
    nights = [night(runs, day - draw.choice([5, 6, 12]), day) for day in range(15, 50, 5)]
    nights.insert(draw.randrange(3, 6), nights.pop(1))
    for count in (4, len(nights)):
        imports.add(engine, tmp_path / f"at-once-{count}", nights[:count])
    imports.add(engine, tmp_path / "nightly", nights[:1])
    monkeypatch.delattr(imports, "derive")
    for count, one in enumerate(nights[1:], 2):
        imports.add(engine, tmp_path / "nightly", [one])
        if (at_once := tmp_path / f"at-once-{count}").exists():
            assert contents(engine, tmp_path / "nightly") == contents(engine, at_once)


def test_a_pod_that_changes_its_job_gives_the_same_night_by_night(engine, tmp_path):
    def snapshot(job):
        rows = [{"job": job, "instance": job, "key": "pod/main/0", "seq": 0, "ended_at": at(60), "outcome": "failed"}]
        return Input(job, job, lambda _: Reading(SOURCE, {"records": pa.Table.from_pylist(rows)}, zoned=True))

    snapshots = [snapshot("fit"), snapshot("fit-x7")]
    for one in snapshots:
        imports.add(engine, tmp_path / "nightly", [one])
    imports.add(engine, tmp_path / "at-once", snapshots)
    assert contents(engine, tmp_path / "nightly") == contents(engine, tmp_path / "at-once")


def test_a_night_leaves_the_parts_of_older_history_as_they_are(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(duck, "PART_ROWS", 2048)
    runs = [({"job": str(n), "user": "ada"}, n * 600, n * 600, n * 600 + 900, "failed") for n in range(11_000)]
    nights, store = [night(runs, 0, 70), night(runs, 69, 71), night(runs, 70, 72)], tmp_path / "store"

    def held(after):
        return [{part.read_bytes() for part in parts(store / file)} for file in sorted(after.files())]

    before = held(imports.add(engine, store, nights[:1]).after)
    for one in nights[1:]:
        after = held(imports.add(engine, store, [one]).after)
    for old, new in zip(before, after, strict=True):
        assert len(old & new) >= 3
        assert len(new) <= len(old) + 1
    imports.add(engine, tmp_path / "at-once", nights)
    assert contents(engine, store) == contents(engine, tmp_path / "at-once")
