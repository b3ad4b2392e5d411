"""A simulated history, written in each native form, must come back the same."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

import failcast
import google_writers as google
import support
from failcast.simulator.workload import history
from failcast.trace.usage import samples

FORMS = ("json", "parquet", "csv", "2011")


@pytest.fixture(scope="module")
def simulated():
    """A tenth of the jobs, and all that are linked."""
    whole = history()
    upstream = {other for job in whole.jobs for other in (job.parent, job.after)}
    return replace(
        whole, jobs=[job for job in whole.jobs if job.id % 10 == 0 or job.parent or job.after or job in upstream]
    )


@pytest.fixture(scope="module")
def folders(simulated, tmp_path_factory):
    root, tables = tmp_path_factory.mktemp("forms"), google.tables_2019(simulated)
    written = {form: google.write_2019(tables, root / form / "cell-e", form) for form in FORMS[:3]}
    return written | {"2011": google.write_2011(google.tables_2011(simulated), root / "old")}


@pytest.fixture(scope="module")
def traces(folders):
    opened = {form: failcast.load(folder) for form, folder in folders.items()}
    yield opened
    for trace in opened.values():
        trace.close()


def tally(trace, sql):
    return Counter(tuple(map(str, row.values())) for row in support.sql(trace, sql))


def expected(rows):
    return Counter(tuple(map(str, row)) for row in rows)


def clock(trace):
    return lambda seconds: None if seconds is None else trace.source.opens_at + timedelta(seconds=seconds)


@pytest.mark.parametrize("form", FORMS)
def test_the_same_attempts_come_back(simulated, traces, form):
    at, tries, rows = clock(traces[form]), Counter(), []
    for job in simulated.jobs:
        for each in job.attempts:
            tries[job.id, each.task] += 1
            rows.append(
                (
                    *(job.id, each.task or 0, tries[job.id, each.task], google.hashed(job.program.user)),
                    *(google.hashed(job.program.name), at(each.submitted), at(each.started), at(each.ended)),
                    *(each.outcome, [str(google.MACHINE_IDS[node]) for node in each.nodes[:1]] or None),
                    *google.resources(job.program.cpus, job.program.memory).values(),
                )
            )
    columns = 'job, task, attempt, "user", name, submitted_at, started_at, ended_at, outcome, nodes, cpus, memory'
    assert tally(traces[form], f"select {columns} from attempts") == expected(rows)
    assert not [note for note in traces[form].accounting.notes if "missing" in note or "broken" in note]


@pytest.mark.parametrize("form", FORMS)
def test_usage_comes_back_tied_to_its_attempt(simulated, traces, form):
    trace, at = traces[form], clock(traces[form])
    assert tally(
        trace,
        "select job, a.started_at, s.ended_at, s.cpus, s.memory "
        f"from {samples(trace)} s join attempts a using (job, task, attempt)",
    ) == expected(
        (job.id, at(attempt.started), at(sample.end), *google.resources(sample.cpus, sample.memory).values())
        for job in simulated.jobs
        for attempt in job.attempts
        for sample in attempt.samples
    )


@pytest.mark.parametrize("form", FORMS)
def test_constraints_and_machines_come_back(simulated, traces, form):
    assert tally(traces[form], "select job, task, name, operator, value from constraints") == expected(
        (job.id, attempt.task or 0, google.hashed(feature), "=", "1")
        for job in simulated.jobs
        for attempt in job.attempts
        for feature in job.program.features
    )
    assert tally(traces[form], "select event, cpus, memory from machines") == expected(
        ("add", *google.resources(shape.cpus, shape.memory).values()) for shape in google.site.SHAPE_OF.values()
    )


@pytest.mark.parametrize("form", FORMS[:3])
def test_links_come_back_and_explain_kills(simulated, traces, form):
    assert tally(traces[form], "select job, cluster, parent, dependencies, vertical_scaling from jobs") == expected(
        (
            *(job.id, "e", job.parent and job.parent.id, job.after and [str(job.after.id)]),
            "automatic" if job.program.tasks else "off",
        )
        for job in simulated.jobs
    )
    orphans = support.sql(traces[form], "select job from attempts where cause = 'dependency'")
    assert {row["job"] for row in orphans} == simulated.truth.orphaned


@pytest.mark.parametrize("table", ["attempts", "jobs", "usage", "machines", "machine_attributes", "constraints"])
def test_the_encodings_agree_in_every_column(traces, table):
    json, parquet, flattened = (tally(traces[form], f"select * from {table}") for form in FORMS[:3])
    assert json == parquet == flattened


def test_usage_keeps_its_distributions_and_leaves_allocs_out(traces):
    trace = traces["json"]
    shapes = "select distinct array_length(cpu_distribution), array_length(cpu_tail_distribution) from usage"
    assert tally(trace, shapes) == expected([(11, 9)])
    assert [rows for reason, rows in trace.accounting.left_out.items() if "alloc" in reason] == [5]


def test_two_encodings_of_one_table_count_once(folders, traces):
    with failcast.load([folders["json"], folders["parquet"]]) as both:
        for table in ("attempts", "usage", "machines"):
            assert tally(both, f"select * from {table}") == tally(traces["json"], f"select * from {table}")


def test_collection_events_alone_are_a_trace(simulated, folders):
    with failcast.load(sorted(folders["json"].glob("collection_events*"))) as trace:
        assert tally(trace, "select job, task from attempts") == expected((job.id, "") for job in simulated.jobs)
        orphans = support.sql(trace, "select job from attempts where cause = 'dependency'")
        assert {row["job"] for row in orphans} == simulated.truth.orphaned


@pytest.mark.parametrize("shards", ["0", "[01]"])
def test_some_shards_give_only_true_endings(folders, traces, shards):
    endings = "select job, task, ended_at, outcome from attempts"
    with failcast.load(sorted(folders["parquet"].glob(f"instance_events-*{shards}.parquet.gz"))) as trace:
        assert "broken histories" in " ".join(trace.accounting.notes)
        assert Counter() < tally(trace, endings) < tally(traces["parquet"], endings)
        assert not any(map(trace.knows, ("started_at", "submitted_at", "elapsed")))
        assert trace.accounting.used == tally(trace, endings).total()


def test_whole_collection_events_stand_in_for_broken_instance_events(simulated, folders):
    files = [*folders["parquet"].glob("collection_events*"), min(folders["parquet"].glob("instance_events*"))]
    with failcast.load(files) as trace:
        assert "each job counts as one task" in " ".join(trace.accounting.notes)
        assert tally(trace, "select job, task from attempts") == expected((job.id, "") for job in simulated.jobs)


@pytest.mark.parametrize(
    "wanted",
    [lambda row: row["time"] > google.trace_time(20 * 86400), lambda row: 3 <= row["type"] <= 8],
    ids=["a period", "starts and endings"],
)
def test_a_deliberate_export_is_not_taken_for_broken(simulated, tmp_path, wanted):
    rows = list(filter(wanted, google.tables_2019(simulated)["instance_events"]))
    with failcast.load(google.write_2019({"instance_events": rows}, tmp_path, "parquet")) as trace:
        assert not trace.accounting.notes
        assert trace.knows("elapsed")


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), (";", "."), (";", " ")])
def test_grouped_digits_are_read_exactly(tmp_path, separator, mark):
    rows = [("time", "type", "collection_id", "instance_index")]
    rows += [[f'"{n:,}"'.replace(",", mark) for n in (kind * 10**9, kind, 2**53 + 1, 1000)] for kind in (3, 5)]
    (tmp_path / "events.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    with failcast.load(tmp_path / "events.csv") as trace:
        assert tally(trace, "select job, task, elapsed from attempts") == expected([(2**53 + 1, 1000, 2000.0)])
