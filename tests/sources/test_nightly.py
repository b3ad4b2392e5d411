"""Logs that a daemon appends to, as they are found from night to night."""

from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

import failcast
import scheduler_writers as writers
from failcast.sources.inputs import PASSED_OVER
from samples import START, check_attempts, lsf_line, pbs_line
from support import saved_log, sql

DAY = 86400


@dataclass(frozen=True)
class Run:
    job: int
    submit: int
    start: int
    end: int
    status: int | None
    """None if it was evicted, and is run again."""
    number: int = 1


RUNS = [
    Run(1, 101, 207, 313, 0),
    Run(2, 80_003, 80_111, DAY + 517, 1),
    Run(3, 81_005, 81_213, 83_019, None),
    Run(3, 81_005, DAY + 1_023, 2 * DAY + 229, 0, 2),
    Run(4, 85_007, DAY + 331, DAY + 4_037, 0),
    Run(5, DAY + 9_011, DAY + 9_141, 2 * DAY + 7_043, 2),
    Run(6, 2 * DAY + 8_013, 2 * DAY + 8_047, 2 * DAY + 9_053, 0),
]


def pbs(run):
    job = {"user": "ada", "jobname": "fit", "ctime": START + run.submit, "start": START + run.start, "exec_host": "n/0"}
    if run.number == 1:
        yield run.submit, pbs_line(run.submit, "Q", run.job, {"queue": "work"})
    yield run.start, pbs_line(run.start, "S", run.job, job)
    ending = job | {"end": START + run.end, "Exit_status": run.status}
    yield run.end, pbs_line(run.end, *(("R", run.job, {}) if run.status is None else ("E", run.job, ending)))


def lsf(run):
    ending = {None: (32, 2, 1), 0: (64, 0, 0)}.get(run.status) or (32, 256 * run.status, 0)
    yield run.end, lsf_line(run.job, run.submit, run.start, run.end, *ending)


def gridengine(run):
    ending = {"failed": 25} if run.status is None else {"exit_status": run.status}
    job = writers.grid_job(run.job, START + run.start, run.end - run.start, submission_time=START + run.submit)
    yield run.end, writers.accounting(job | ending)


def htcondor(run):
    if run.number == 1:
        yield run.submit, writers.event(0, run.job, START + run.submit)
    yield run.start, writers.event(1, run.job, START + run.start, writers.executing())
    kind, text = (4, "") if run.status is None else (5, writers.exited(run.status))
    yield run.end, writers.event(kind, run.job, START + run.end, text)


def nextflow(run):
    ending = {"status": "COMPLETED" if run.status == 0 else "FAILED", "exit": "-" if run.status is None else run.status}
    task = writers.task(run.job, START + run.start, run.end - run.start, attempt=run.number, **ending)
    if run.job == 1:
        yield 0, "\t".join(task) + "\n"
    yield run.end, "\t".join(map(str, (task | {"hash": f"ab/{run.start:06}"}).values())) + "\n"


def on(*forms):
    return pytest.mark.parametrize("form", forms or (pbs, lsf, gridengine, htcondor, nextflow))


def written(form, since=0, until=3):
    """What the log gained between the beginnings of two days."""
    lines = sorted(line for run in RUNS for line in form(run))
    return "".join(text for time, text in lines if since * DAY <= time < until * DAY)


def attempts(source):
    with failcast.load(source, threads=1) as trace:
        check_attempts(trace)
        columns = "job, attempt, outcome, cause, exit_code, submitted_at, started_at, ended_at, elapsed, nodes"
        return sql(trace, f"select {columns} from attempts order by started_at")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder, known = tmp_path_factory.mktemp("whole"), {}

    def read(form):
        if form not in known:
            known[form] = attempts(saved_log(folder, written(form), form.__name__))
            assert [each["elapsed"] for each in known[form]] == [
                run.end - run.start for run in sorted(RUNS, key=lambda run: run.start)
            ]
        return known[form]

    return read


@on(pbs, lsf, gridengine, htcondor)
def test_a_folder_that_gains_a_file_a_day_equals_the_whole_log(form, whole, tmp_path):
    (tmp_path / "logs").mkdir()
    for day in range(3):
        saved_log(tmp_path / "logs", written(form, day, day + 1), f"2026030{day}")
        assert failcast.import_logs(tmp_path / "logs", tmp_path / "store", threads=1).new_files == 1
    assert attempts(tmp_path / "store") == whole(form)


@on()
def test_a_live_file_is_imported_in_mid_line_and_again_when_it_has_grown(form, whole, tmp_path):
    log = saved_log(tmp_path, written(form, until=2) + written(form, 2)[:30])
    failcast.import_logs(log, tmp_path / "store", threads=1)
    assert attempts(tmp_path / "store") == attempts(saved_log(tmp_path, written(form, until=2), "uncut"))
    failcast.import_logs(saved_log(tmp_path, written(form)), tmp_path / "store", threads=1)
    assert attempts(tmp_path / "store") == whole(form)


@on()
def test_pruning_keeps_what_was_not_over_and_the_store_goes_on(form, whole, tmp_path):
    failcast.import_logs(saved_log(tmp_path, written(form, until=2)), tmp_path / "store", threads=1)
    before, time = attempts(tmp_path / "store"), datetime.fromtimestamp(START + DAY + 700, UTC)
    failcast.prune_store(tmp_path / "store", time)

    def lives(rows):
        return [(row["job"], row["outcome"], row["started_at"], row["ended_at"]) for row in rows]

    assert lives(attempts(tmp_path / "store")) == lives(row for row in before if (row["ended_at"] or time) >= time)
    if form is not nextflow:
        failcast.import_logs(saved_log(tmp_path, written(form, 2)), tmp_path / "store", threads=1)
        assert lives(attempts(tmp_path / "store")) == lives(row for row in whole(form) if row["ended_at"] >= time)


@on(lsf, htcondor)
def test_what_a_scheduler_keeps_beside_its_logs_is_passed_over_but_a_damaged_log_is_not(form, whole, tmp_path):
    saved_log(tmp_path, written(form), "jobs.1")
    saved_log(tmp_path, '#1772409600\n"JOB_NEW" "10.1" 1772409700 1 1001\n', "lsb.events")
    saved_log(tmp_path, "Segmentation fault\n", "job.1.err")
    saved_log(tmp_path, "\x7fELF\0\0", "program")
    assert attempts(tmp_path) == whole(form)
    with failcast.load(tmp_path, threads=1) as trace:
        assert PASSED_OVER in trace.accounting.notes
    saved_log(tmp_path, "\0" * 100, "jobs.2")
    with pytest.raises(failcast.FailcastError, match=r"jobs\.2"):
        failcast.load(tmp_path)


@on()
def test_a_coloured_log_is_not_taken_for_another_kind_of_file(form, whole, tmp_path):
    saved_log(tmp_path, written(form, until=1), "first")
    saved_log(tmp_path, "".join(f"\x1b[32m{line}\x1b[0m\n" for line in written(form).splitlines()), "coloured")
    assert attempts(tmp_path) == whole(form)


@pytest.mark.parametrize(
    ("form", "beginning"),
    [(gridengine, "# Version: 8.1.9\n# \n"), (nextflow, written(nextflow).partition("\n")[0] + "\n")],
    ids=["gridengine", "nextflow"],
)
def test_a_file_in_which_no_job_has_ended_yet_adds_nothing(form, beginning, whole, tmp_path):
    logs = [saved_log(tmp_path, beginning, "new"), saved_log(tmp_path, written(form), "old")]
    assert attempts(logs) == whole(form)
