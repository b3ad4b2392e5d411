"""Tables of jobs, in each container and as people save them."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import failcast
from support import attempts_in, record, saved_log, sql, trace_from

CLEAN = """job_id,user,name,state,start_time,end_time,cpus,memory_gb
1,ada,"fit, again",Failed,2026-03-13 13:00:00,2026-03-13 14:30:00,4,1.5
2,bo,=cmd(),Completed,2026-03-02 08:00:00,2026-03-02 08:00:30,1200,8
"""
COLUMNS = "job, user, name, outcome, started_at, elapsed, cpus, memory"
EXPECTED = [
    ("1", "ada", "fit, again", "failed", datetime(2026, 3, 13, 13, tzinfo=UTC), 5400, 4, 1.5),
    ("2", "bo", "=cmd()", "finished", datetime(2026, 3, 2, 8, tzinfo=UTC), 30, 1200, 8),
]
SAVED = {
    "clean": CLEAN,
    "titled": "Jobs in March\n\n" + CLEAN + ",,,,,,,\n\n",
    "totalled": CLEAN.replace("gb\n", "gb\n-,,,,,,cores,GB\n") + "Total,,,,,,1204,9.5\n",
    "shouted": CLEAN.replace("job_id,user,name,state", "Job ID,USER,Name, STATE ").replace("Failed", "FAILED"),
    "german": """job_id;user;name;state;start_time;end_time;cpus;memory_gb
1;ada;fit, again;Failed;13.03.2026 13:00;13.03.2026 14:30;4;1,5
2;bo;=cmd();Completed;02.03.2026 08:00:00;02.03.2026 08:00:30;1.200;8
""",
    "american": """job_id\tuser\tname\tstate\tstart_time\tend_time\tcpus\tmemory_gb
1\tada\tfit, again\tFailed\t3/13/2026 1:00 PM\t3/13/2026 2:30 PM\t4\t1.5
2\tbo\t=cmd()\tCompleted\t3/2/2026 8:00:00 AM\t3/2/2026 8:00:30 AM\t1,200\t8
""",
}


def rows(path, **hints):
    with failcast.load(path, threads=1, **hints) as trace:
        return [tuple(row.values()) for row in sql(trace, f"select {COLUMNS} from attempts order by job")]


def saved(tmp_path, text):
    (tmp_path / "jobs.csv").write_text(text)
    return tmp_path / "jobs.csv"


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved(tmp_path, way):
    assert rows(saved(tmp_path, SAVED[way])) == EXPECTED


def test_parquet_and_json_lines(tmp_path):
    names = ("job_id", "user", "name", "state", "start_time", "runtime_s", "cpus", "memory_gb")
    jobs = [dict(zip(names, row, strict=True)) for row in EXPECTED]
    pq.write_table(pa.Table.from_pylist(jobs), tmp_path / "jobs.parquet")
    assert rows(tmp_path / "jobs.parquet") == EXPECTED
    assert rows(saved(tmp_path, "\n".join(json.dumps(job, default=str) for job in jobs))) == EXPECTED


def test_an_unknown_state_is_named_until_it_is_mapped(tmp_path):
    path = saved(tmp_path, CLEAN.replace("Failed", "Kaputt").replace("user", "wer"))
    with pytest.raises(failcast.FailcastError, match=r"line 2: .*--map Kaputt=OUTCOME"):
        rows(path)
    assert rows(path, mapping={"kaputt": "failed", "wer": "user"}) == EXPECTED


def test_a_date_that_reads_two_ways_is_not_guessed(tmp_path):
    path = saved(tmp_path, "job,state,start\n1,failed,02/03/2026 08:00")
    with pytest.raises(failcast.FailcastError, match="dates=day-first"):
        rows(path)
    assert rows(path, mapping={"dates": "day-first"})[0][4] == EXPECTED[1][4]


def test_rows_without_ids_are_never_merged(tmp_path):
    assert len(rows(saved(tmp_path, "state,cpus\nfailed,1\nfailed,1\n"))) == 2


def test_our_own_export_reads_back(tmp_path):
    with failcast.load(saved(tmp_path, CLEAN)) as trace:
        pq.write_table(failcast.query(trace, "select * from attempts"), tmp_path / "attempts.parquet")
    assert rows(tmp_path / "attempts.parquet") == EXPECTED


@pytest.mark.parametrize("header", ["job_id,state,start_time,end_time,cpus", "JobID|State|Start|End|NCPUS"])
def test_an_end_before_its_start_is_unpriced(tmp_path, header):
    jobs = "1,FAILED,2026-03-01T01:00:00,2026-03-01T03:00:00,4\n2,FAILED,2026-03-01T02:00:00,2026-03-01T01:00:00,4\n"
    with failcast.load(saved(tmp_path, f"{header}\n{jobs.replace(',', '|' if '|' in header else ',')}")) as trace:
        found = sql(trace, "select ran, elapsed, seconds_in_log from attempts order by job")
        assert [tuple(row.values()) for row in found] == [(True, 7200, 7200), (True, None, None)]
        assert sum("end before they start" in note for note in trace.accounting.notes) == 1


def test_exported_errors_are_read_back(tmp_path):
    error = {
        "error_kind": "disk_full",
        "error_line": "Quota, exceeded",
        "error_signature": "quota",
        "error_fix": "Tidy.",
    }
    with trace_from([record(1, "failed", 0, 10, **error)]) as trace:
        pq.write_table(failcast.query(trace, "select * from attempts"), tmp_path / "attempts.parquet")
    with failcast.load(tmp_path / "attempts.parquet") as trace:
        assert sql(trace, f"select {', '.join(error)} from attempts") == [error]


def test_only_an_id_like_sacct_s_is_an_array_s_task(tmp_path):
    log = saved_log(tmp_path, "job_id,status\n12_1,FAILED\n12_1@saga,FAILED\n")
    assert attempts_in(log, "job, task") == [("12", "1"), ("12_1@saga", "")]


def test_shells_notebooks_and_portals_are_interactive(tmp_path):
    names = ["bash", "spawner-jupyterhub", "jupyterhub-singleuser", "Jupyter-Notebook", "sys/dashboard/sys/matlab"]
    lines = [f"{n},{name},Failed" for n, name in enumerate([*names, "bash_align", "jupyter_nbconvert"])]
    with failcast.load(saved(tmp_path, "\n".join(["job_id,name,state", *lines])), threads=1) as trace:
        assert [row["name"] for row in sql(trace, "select name from attempts where interactive order by job")] == names


def test_json_lists_are_read_after_an_empty_one(tmp_path):
    log = saved_log(tmp_path, '[]\n[{"job_id": 1, "state": "FAILED"}]\n[{"job_id": 2, "state": "COMPLETED"}]\n')
    assert attempts_in(log, "job, outcome") == [("1", "failed"), ("2", "finished")]
