from datetime import timedelta

import pytest

import failcast
from failcast.analysis.charges import clipped
from failcast.config import Prices
from failcast.problems import programs
from failcast.problems.details import MOST_JOBS, MOST_RUNS
from failcast.problems.overview import overview
from failcast.problems.ranking import problems, shortlists
from failcast.report.first_screen import tiles
from support import ROOT, record, trace_from

HOUR = 3600
FIXTURES = ROOT / "tests/fixtures"


def test_whoever_loses_all_the_gpu_time_comes_first():
    with failcast.load(FIXTURES / "gpu.txt") as trace:
        assert shortlists(problems(trace)).costliest[0].owner == "gpuuser"
        found = overview(trace, trace, Prices(0.01, 2.0, "$"))
    assert found.problems[0].money == found.owners["account"].rows[0].lost_money == pytest.approx(320 * 2.01)
    assert (found.totals.gpu_hours, found.totals.lost_gpu_hours) == (320, 320)


def test_a_log_of_seconds_is_priced_in_seconds():
    trace = trace_from([record(1, "failed", 0, 4, cpus=1.0), record(2, "finished", 0, 1, cpus=1.0)])
    tile = next(tiles(overview(trace, trace, None)))
    assert (tile.label, tile.value) == ("Core-seconds lost", "4")


def test_tiny_losses_that_differ_are_not_called_the_same():
    week = 7 * 24 * HOUR
    runs = [("finished", 0, HOUR), ("failed", HOUR, 1), ("failed", week + 3 * HOUR, 30), ("finished", 2 * week, HOUR)]
    trace = trace_from([record(n, end, start, start + ran, cpus=1.0) for n, (end, start, ran) in enumerate(runs)])
    lost, failures = tiles(overview(trace, trace, None))
    assert (lost.value, bool(lost.change), bool(failures.change)) == ("<0.01", False, True)


@pytest.mark.parametrize(
    ("billing", "prices", "basis", "first"),
    [
        ((None, None), None, "share", "gpu"),
        ((100.0, 20.0), None, "billing", "cpu"),
        ((100.0, None), None, "share", "gpu"),
        ((100.0, 20.0), Prices(0.01, 2.0), "money", "gpu"),
        ((None, None), Prices(1.0, 2.0), "money", "cpu"),
    ],
)
def test_prices_rank_before_billing_and_billing_before_shares(billing, prices, basis, first):
    trace = trace_from(
        [
            record(1, "failed", 0, HOUR, user="cpu", cpus=100.0, billing=billing[0]),
            record(2, "failed", 0, HOUR, user="gpu", gpus=1.0, billing=billing[1]),
        ]
    )
    found = overview(trace, trace, prices)
    assert (found.ranked_by, found.problems[0].owner, found.owners["user"].rows[0].name) == (basis, first, first)


def test_timeouts_that_used_no_cpu_are_lost():
    with failcast.load(FIXTURES / "hung.txt") as trace:
        found = overview(trace, trace)
        [latest] = problems(clipped(trace, trace.end - timedelta(days=1), None))
    assert (latest.compute, latest.next_step) == (24 * 64, "check_hang")
    [problem] = found.problems
    assert (found.totals.lost_compute, found.totals.hung) == (15_360, 5)
    assert (problem.compute, problem.next_step, problem.advice) == (15_360, "check_hang", None)


@pytest.mark.parametrize("cpu_seconds", [0.0, 3000.0])
def test_a_chain_that_works_or_whose_site_measures_nothing_has_not_hung(cpu_seconds):
    rows = [record(n, "failed", n * HOUR, (n + 1) * HOUR, cause="timeout", cpu_seconds=cpu_seconds) for n in range(4)]
    assert problems(trace_from(rows)) == ()


def test_every_owner_finds_a_problem_and_its_details_are_bounded(monkeypatch):
    monkeypatch.setattr(programs, "MOST_COSTLY", 2)
    monkeypatch.setattr(programs, "MOST_REPEATED", 1)
    loop = [record(f"l{n:03}", "failed", n * 100, n * 100 + 90, nodes=[f"n{n % 2}"]) for n in range(500)]
    sweep = [record(f"s{n}", "failed", 0, HOUR + n, name="abcdefgh"[n]) for n in range(8)]
    others = [record("small", "failed", 0, 1, user="bob"), record("stopped", "killed", 0, 2 * HOUR)]
    trace = trace_from(loop + sweep + others)
    found = overview(trace, trace)
    assert [problem.subject for problem in found.problems] == ["ada / sim", "ada / h", "ada / g", "bob / sim"]
    assert found.problem_count == 10
    assert (found.totals.long_cancelled, found.totals.long_cancelled_compute) == (1, 2)
    details = found.details[found.problems[0].id]
    assert (len(details.runs), details.runs[0].job, details.runs[-1].job) == (MOST_RUNS, "l000", "l499")
    assert (details.losses, details.job_count, len(details.jobs), details.jobs[0]) == (500, 500, MOST_JOBS, "l499")
    assert details.nodes == {"n0": 250, "n1": 250}


def test_a_bad_node_is_ranked_and_drawn_beside_the_others():
    rows = [
        record(f"{p}-{n}", "finished" if n else "failed", p * HOUR, p * HOUR + 1800, user=f"u{p}", nodes=[f"n{n}"])
        for p in range(12)
        for n in range(8)
    ]
    trace = trace_from(rows)
    found = overview(trace, trace)
    first = found.problems[0]
    assert (first.kind, first.subject, first.compute, found.details[first.id].losses) == ("node", "n0", 6, 12)
    counts = [(each.attempts, each.failures, each.other_attempts, each.other_failures) for each in found.suspects["n0"]]
    assert [sum(column) for column in zip(*counts, strict=True)] == [12, 12, 84, 0]
