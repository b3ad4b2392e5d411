"""sacct's forms, and the right reading of each."""

import itertools
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import failcast
from failcast.errors import InputError
from failcast.sources.logfile import LogFile
from failcast.sources.slurm import EXPORT_COLUMNS, parsable, records
from failcast.sources.tabular import strict
from failcast.sources.tabular.delimited import Header
from support import real, saved_log, sql

T = "2026-03-01T"


@pytest.fixture
def read(tmp_path):
    def rows(text, columns="*", **hints):
        (tmp_path / "jobs.txt").write_text("\n".join(line.strip() for line in text.strip().splitlines()) + "\n")
        with failcast.load(tmp_path / "jobs.txt", threads=1, **hints) as trace:
            found = sql(trace, f"select {columns} from attempts order by job, task, attempt")
        return [tuple(row.values()) if len(row) > 1 else next(iter(row.values())) for row in found]

    return rows


def history(form, columns):
    with failcast.load(real(f"slurm/test-cluster/sacct-duplicates{form}"), threads=1) as trace:
        return sql(trace, f"select {columns} from attempts order by job, task, attempt")


@pytest.mark.parametrize("form", ["-p-trailing.txt", "-P-unitsep.txt", "-P-ALL.txt", ".json"])
def test_every_form_gives_the_same_attempts(form):
    columns = "job, task, attempt, name, outcome, nodes, elapsed, case when ran then cpus end as c, memory, time_limit"
    assert history(form, columns) == history("-P.txt", columns)


@pytest.mark.parametrize(
    ("rows", "ending"),
    [
        ("1|REQUEUED|42:0", ("failed", "error")),
        ("1|REQUEUED|0:0\n1.batch|FAILED|1:0", ("failed", "error")),
        ("1|REQUEUED|0:0\n1.batch|CANCELLED|0:15", ("evicted", "requeued")),
        ("1|FAILED|1:0\n1.0|OUT_OF_MEMORY|0:125", ("failed", "out_of_memory")),
        ("1|TIMEOUT|0:0\n1.batch|CANCELLED|0:15", ("failed", "timeout")),
        ("1|PREEMPTED|0:0", ("evicted", "preempted")),
        ("1|NODE_FAIL|0:0", ("evicted", "node_failure")),
        ("1|CANCELLED by 123|0:0", ("killed", "cancelled")),
        ("1|CANCELLED+|0:0", ("killed", "cancelled")),
        ("1|OUT_OF_ME+|0:125", ("failed", "out_of_memory")),
        ("1|completed|0:0\n1.0|FAILED|1:0", ("finished", "error")),
    ],
)
def test_how_an_attempt_ended(read, rows, ending):
    assert read(f"JobID|State|ExitCode\n{rows}", "outcome, cause") == [ending]


@pytest.mark.parametrize(
    ("column", "text", "ours", "value"),
    [
        ("ReqMem", "2Gc", "memory", 16),
        ("ReqMem", "4096Mn", "memory", 8),
        ("ReqMem", "16G", "memory", 16),
        ("ReqMem", "0n", "memory", None),
        ("ReqMem", "2147486648Mn", "memory", 8 * 3000 / 1024),
        ("Timelimit", "1-02:03:04", "time_limit", 93784),
        ("Timelimit", "UNLIMITED", "time_limit", None),
        ("Timelimit", "Partition_Limit", "time_limit", None),
        ("TotalCPU", "02:03.456", "cpu_seconds", 123.456),
        ("AllocTRES", "cpu=8,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=80G", "gpus", 2),
        ("AllocTRES", "cpu=8,gres/gpu:a100=2,gres/gpu:v100=1", "gpus", 3),
        ("NodeList", "b04-[09-10],gpu7", "nodes", ["b04-09", "b04-10", "gpu7"]),
        ("NodeList", "r[1-2]n[1,3]", "nodes", ["r1n1", "r1n3", "r2n1", "r2n3"]),
        ("Start", "1772370000", "started_at", datetime(2026, 3, 1, 13, tzinfo=UTC)),
    ],
)
def test_values(read, column, text, ours, value):
    assert read(f"JobID|State|NCPUS|NNodes|{column}\n1|FAILED|8|2|{text}", ours) == [value]


def test_ids(read):
    log = "JobID|State\n123_4|FAILED\n123_4.batch|FAILED\n123_[5-6%20]|PENDING\n124+1|COMPLETED\n1234|COMPLETED"
    assert read(log, "job, task") == [("123", "4"), ("123", "5"), ("123", "6"), ("1234", ""), ("124", "+1")]


def test_a_recycled_id_is_another_job(read):
    log = f"JobID|State|Start\n7|FAILED|2025-10-01T00:00:00\n7|FAILED|{T}00:00:00"
    assert read(log, "job, attempt") == [("7", 1), ("7@2026-03-01", 1)]


def test_a_requeued_job_cancelled_while_pending_never_ran(read):
    log = f"""JobID|State|ExitCode|Submit|Start|End|NodeList
        1|REQUEUED|42:0|{T}00:00:00|{T}00:00:00|{T}00:10:00|n1
        1|CANCELLED by 0|42:0|{T}00:10:00|{T}00:20:00|{T}00:20:00|None assigned"""
    assert read(log, "outcome, exit_code, elapsed") == [("failed", 42, 600), ("killed", None, None)]


def test_cost_comes_from_what_was_held(read):
    assert read("State|ReqCPUS|CPUTimeRAW|Elapsed\nFAILED|1|72000|01:00:00", "cpus, requested_cpus") == [(20, 1)]


def test_columns_that_a_spreadsheet_has_retitled_and_grouped(read):
    log = "State|Req Mem|Req CPUS|CPU Time RAW|Priority\nFAILED|2Gc|1|1.200.000|6.831"
    assert read(log, "memory, priority, elapsed") == [(2, 6831, 1_200_000)]


def test_the_night_that_clocks_go_back(read):
    log = "JobID|State|Start|End|Elapsed\n1|FAILED|2026-10-25T01:30:00|2026-10-25T02:30:00|02:00:00"
    assert read(log, "elapsed") == [7200]
    assert read(log, "epoch(ended_at) - epoch(started_at)", timezone="Europe/Oslo") == [7200]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sarc_slurm_21_8_8", {"outcome": "evicted"}),
        ("sarc_slurm_22_5_9", {"outcome": "failed"}),
        ("slurmweb_24.05_failed", {"outcome": "failed", "cause": "error"}),
        ("slurmweb_25.11_timeout", {"outcome": "failed", "cause": "timeout"}),
        ("slurmweb_25.11_gpus-multi-types", {"outcome": "running", "ended_at": None}),
    ],
)
def test_json_of_each_version(name, expected):
    with failcast.load(real(f"slurm/json/{name}.json")) as trace:
        assert sql(trace, f"select {', '.join(expected)} from attempts") == [expected]


free_text = st.text("ab1|\n ", max_size=8).map(lambda middle: "x" + middle.replace("\n", "\nz") + "y")


@settings(max_examples=15)
@given(st.lists(st.tuples(free_text, free_text, st.sampled_from(["", "a|b", "[a|b]&c"])), min_size=1, max_size=4))
def test_records_realign_around_free_text(jobs):
    fixed = {"User": "ada", "State": "FAILED", "Submit": f"{T}00:00:00", "Elapsed": "00:01:00", "ExitCode": "3:0"}
    fixed |= {"Start": "None", "End": "Unknown", "Timelimit": "UNLIMITED", "TotalCPU": "00:00:00"}
    lines = [EXPORT_COLUMNS.replace(",", "|")]
    for job, (name, command, features) in zip(itertools.count(1), jobs):
        row = fixed | {"JobID": str(job), "JobName": name, "SubmitLine": command, "Constraints": features}
        lines.append("|".join(row.get(column, "") for column in EXPORT_COLUMNS.split(",")))
    found = records("\n".join(lines) + "\n").select(["name", "features", "exit_code", "elapsed"]).to_pylist()
    assert [tuple(row.values()) for row in found] == [(name, features or None, 3, 60) for name, _, features in jobs]


@pytest.mark.parametrize(
    ("column", "text", "problem"),
    [
        ("NodeList", "n[1-999999]x[1-999999]", "limit of 200,000 hosts"),
        ("JobName", "x" * 1_100_000, "limit of 1,048,576 characters"),
        ("Elapsed", "soon", "is not a duration"),
        ("Start", "2026-02-30T00:00:00", "is not a time"),
    ],
    ids=["hosts", "line", "duration", "date"],
)
def test_bad_values_are_refused_with_their_line(read, column, text, problem):
    with pytest.raises(failcast.FailcastError, match=f"jobs.txt: line 3: .*{problem}"):
        read(f"JobID|State|{column}\n1|FAILED|\n2|FAILED|{text}")


def test_deep_json_is_refused(read):
    with pytest.raises(failcast.FailcastError, match="limit"):
        read('{"jobs": [{"derived_exit_code": ' + "[" * 100_000)


def test_arrow_splits_rows_as_the_patterns_do(tmp_path, monkeypatch):
    header, path = Header(("JobID", "State", "JobName"), "|", 1), tmp_path / "jobs.txt"
    whole = ["1|FAILED|a", '2|FAILED|"b', '3.0|| "c" ', "4|FAILED|é,\\", "5|FAILED|NA", "6|FAILED|"]
    odd = ["", "JobID|State|JobName", "sacct: error", "7|FAILED|a|b", "goes on", "8|FAILED", "\ufeff9||"]
    monkeypatch.setattr(parsable, "BLOCK_CHARACTERS", 40)

    def split():
        try:
            blocks = parsable.blocks(LogFile(path, "log"), header)
            return [[column.to_pylist() for column in (block.lines, *block.columns.values())] for block in blocks]
        except InputError as error:
            return str(error)

    @settings(max_examples=200, derandomize=True, deadline=None)
    @given(st.lists(st.sampled_from(whole * 4 + odd), max_size=12), st.sampled_from(["", "\n"]))
    def check(lines, end):
        path.write_text("\n".join(["|".join(header.names), *lines]) + end, encoding="utf-8")
        quickly = split()
        with monkeypatch.context() as patch:
            patch.setattr(strict, "parsed", Mock(side_effect=ValueError))
            assert quickly == split()

    check()


def test_a_byte_order_mark_between_joined_exports_is_no_part_of_an_id(tmp_path):
    log = saved_log(tmp_path, "\ufeff1|FAILED\n\ufeff2|FAILED\n2.batch|OUT_OF_MEMORY\n")
    with failcast.load(log, columns=["JobID", "State"], threads=1) as trace:
        assert sql(trace, "select job from attempts where cause = 'out_of_memory'") == [{"job": "2"}]


def test_the_first_bad_row_is_named_although_the_next_block_is_read_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(parsable, "BLOCK_CHARACTERS", 30)
    log = saved_log(tmp_path, "JobID|State|Elapsed\n1|FAILED|soon\n2|FAILED|\n1.2E+07|FAILED|\n")
    with pytest.raises(failcast.FailcastError, match="line 2: Elapsed 'soon'"):
        failcast.load(log, threads=2)


def test_the_dots_of_a_cut_range_begin_no_step(read):
    text = "JobID|State\n7_[1,3,5...]|PENDING\n8_[2,4,6...|PENDING"
    assert read(text, "job || '_' || task") == ["7_1", "7_3", "8_2", "8_4"]
