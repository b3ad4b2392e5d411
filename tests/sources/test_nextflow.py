"""Nextflow's traces and processes."""

from datetime import UTC, datetime

import pytest

import failcast
from samples import delimited
from scheduler_writers import task
from support import attempts_in, saved_log

T = 1_772_409_600
FORMS = {
    "spelled": """task_id,hash,native_id,name,status,exit,submit,duration,realtime,%cpu,%mem,peak_rss
1,3a/91c0de,71,MAP (a),CACHED,0,2026-05-11 08:00:00.000,1h 5m,1h,250.0%,1.5%,2 GB
2,c4/07be55,72,MAP (b),FAILED,-,2026-05-11 08:00:00.000,3h 10m,10m,-,-,-
3,d1/55aa00,73,MAP (c),COMPL""",
    "raw": """task_id,hash,native_id,name,status,exit,submit,duration,realtime,%cpu,%mem,peak_rss
1,3a/91c0de,71,MAP (a),COMPLETED,0,1778486400000,3900000,3600000,250.0,1.5,2147483648
2,c4/07be55,72,MAP (b),FAILED,2147483647,1778486400000,11400000,600000,-,-,-
Total,,,,,137,,15300000,4200000,,,""",
}


def trace(tmp_path, tasks, name="trace.txt"):
    return saved_log(tmp_path, delimited(tasks, "\t"), name)


@pytest.mark.parametrize("form", FORMS)
def test_a_task_runs_for_its_realtime(tmp_path, form):
    columns = "job, program, outcome, exit_code, started_at, elapsed, cpus, cpu_seconds, max_memory"
    assert attempts_in(saved_log(tmp_path, FORMS[form].replace(",", "\t")), columns) == [
        ("3a/91c0de", "MAP", "finished", 0, datetime(2026, 5, 11, 8, 5, tzinfo=UTC), 3600, None, 9000, 2),
        ("c4/07be55", "MAP", "failed", None, datetime(2026, 5, 11, 11, tzinfo=UTC), 600, None, None, None),
    ]


def test_a_raw_trace_with_few_fields_is_in_milliseconds(tmp_path):
    log = saved_log(tmp_path, "task_id,name,status,realtime,duration\n1,MAP,FAILED,600000,900000\n")
    assert attempts_in(log, "elapsed") == [(600,)]


@pytest.mark.parametrize("numbered", [True, False])
def test_retries_are_attempts_though_tasks_share_a_name(tmp_path, numbered):
    tries = [(0, 1, 137), (1, 1, 0), (2, 1, 1), (100, 2, 137), (110, 2, 0), (200, 3, 0)]
    tasks = [
        task(n, T + start, name="MAP (a)", status="FAILED" if code else "COMPLETED", exit=code)
        | ({"attempt": attempt} if numbered else {})
        for n, (start, attempt, code) in enumerate(tries)
    ]
    assert attempts_in(trace(tmp_path, tasks[::-1]), "job, attempt, cause") == [
        ("ab/000000", 1, "out_of_memory"),
        ("ab/000000", 2, "out_of_memory"),
        ("ab/000000", 3, None),
        ("ab/000001", 1, None),
        ("ab/000002", 1, "error"),
        ("ab/000002", 2, None),
    ]


def test_a_resumed_run_does_not_repeat_its_cached_tasks(tmp_path):
    first = [task(1, T), task(2, T + 1, status="FAILED", exit=1), task(3, T + 100, name="QC:MAP (s2)")]
    resumed = [first[0] | {"status": "CACHED"}, first[2] | {"status": "CACHED"}, task(4, T + 900)]
    logs = [trace(tmp_path, first[:2], "early"), trace(tmp_path, first), trace(tmp_path, resumed, "resumed")]
    assert attempts_in(logs, "job, attempt") == [("ab/000001", 1), ("ab/000002", 1), ("ab/000002", 2), ("ab/000004", 1)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_cached_retry_counts_once_in_a_store_that_is_filled_run_by_run(tmp_path, order):
    first = [task(2, T, status="FAILED", exit=1), task(3, T + 100, name="QC:MAP (s2)")]
    resumed = [first[1] | {"status": "CACHED"}, task(4, T + 900)]
    for log in [trace(tmp_path, first), trace(tmp_path, resumed, "resumed")][::order]:
        failcast.import_logs(log, tmp_path / "store", threads=1)
    assert attempts_in(tmp_path / "store", "job, attempt") == [("ab/000002", 1), ("ab/000002", 2), ("ab/000004", 1)]


def test_check_reads_a_process_and_answers_in_nextflows_terms(tmp_path):
    tasks = [task(n, T + n, 3570, status="FAILED", exit=140, time=3_600_000) for n in range(3)]
    text = "process A {\n}\nprocess MAP {\n  memory '2 GB'\n  time { 1.h * task.attempt }\n  script:\n  time sort\n}\n"
    module = saved_log(tmp_path, text, "main.nf")
    with failcast.load(trace(tmp_path, tasks), threads=1) as history:
        checked = failcast.check(module, "MAP", history=history)
        assert (checked.found.job.memory, checked.found.job.time_limit) == (2, 3600)
        assert [warning.option for warning in checked.warnings] == ["time = 2.h"]
        with pytest.raises(failcast.FailcastError, match="name one process"):
            failcast.check(module, history=history)


def test_a_task_with_a_blank_id_still_counts(tmp_path):
    log = saved_log(tmp_path, "task_id,name,status,realtime\n1,MAP,FAILED,10m\n,MAP,FAILED,5m\n")
    assert sorted(attempts_in(log, "elapsed")) == [(300,), (600,)]
