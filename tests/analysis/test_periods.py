"""A period is charged only the hours inside it, so periods add up."""

import random
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

import failcast
from failcast import words
from failcast.analysis.charges import clipped
from failcast.analysis.cost import waste
from failcast.analysis.owners import owners
from failcast.analysis.prices import scale
from failcast.analysis.series import losses_over_time
from failcast.analysis.totals import change, totals
from failcast.config import Prices
from failcast.report.assembly import build_report
from failcast.trace import periods
from support import ROOT, at, record, trace_from

HOUR, DAY = 3600, 86400
PRICES = Prices(0.05, 2.0, "$")
AMOUNTS = ("compute", "lost_compute", "gpu_hours", "lost_gpu_hours", "money", "lost_money", "long_cancelled_compute")


@pytest.fixture(scope="module")
def weeks():
    with failcast.load(ROOT / "tests/fixtures/weeks.txt") as trace:
        yield trace


def sums(trace):
    return totals(trace, scale(trace))


def mixed(seed):
    """Every kind of attempt, on whole hours so that many begin or end just where a period does."""
    draw, rows = random.Random(seed), []
    for n in range(120):
        start = draw.randrange(200) * HOUR
        end = start + draw.choice((0, 1, 5, 90)) * HOUR
        outcome = draw.choice(("finished", "failed", "failed", "evicted", "killed"))
        row = record(n, outcome, start, end, cpus=float(draw.randint(1, 64)), gpus=float(draw.randrange(3)))
        row |= {"user": draw.choice("abc"), "name": draw.choice("xyz"), "nodes": draw.sample(["n1", "n2", "n3"], 2)}
        oddities = (
            {},
            {"elapsed": (end - start) / 2},
            {"elapsed": float(end - start), "ended_at": None},
            {"elapsed": float(end - start), "started_at": None},
            {"elapsed": float(end - start), "submitted_at": None, "started_at": None, "ended_at": None},
            {"outcome": "running", "ended_at": None},
        )
        rows.append(row | draw.choice(oddities))
    chain = [
        record(
            f"c{n}", "failed", n * 50 * HOUR, (n + 1) * 50 * HOUR, cause="timeout", name="md", nodes=["n1"], gpus=1.0
        )
        for n in range(4)
    ]
    return trace_from(rows + chain), draw


@pytest.mark.parametrize("seed", range(3))
def test_consecutive_periods_add_up_to_the_whole(seed):
    trace, draw = mixed(seed)
    measure = scale(trace, PRICES)
    cuts = [None, *(at(hour * HOUR) for hour in sorted(draw.sample(range(10, 200), 4))), None]
    whole, parts = totals(trace, measure), [clipped(trace, *pair) for pair in pairwise(cuts)]
    added = [totals(part, measure) for part in parts]
    assert waste(trace).count("checkpoint") == 4
    for name in AMOUNTS:
        assert sum(getattr(part, name) or 0 for part in added) == pytest.approx(getattr(whole, name)), name
    for part, figures in ((trace, whole), (parts[2], added[2])):
        buckets = losses_over_time(part, measure).buckets
        assert sum(bucket.compute or 0 for bucket in buckets) == pytest.approx(figures.lost_compute)
        assert sum(bucket.attempts for bucket in buckets) == figures.losses
        for table in owners(part, measure).values():
            assert sum(row.lost_money for row in table.rows) == pytest.approx(figures.lost_money)


def test_a_job_across_three_weeks_is_shared_among_them(weeks):
    dates = ("2026-03-01", "2026-03-08", "2026-03-15", "2026-03-22")
    found = [sums(clipped(weeks, *periods.bounds(weeks, *pair))) for pair in pairwise(dates)]
    assert [(week.compute, week.lost_compute) for week in found] == [(1920, 240), (1920, 240), (1680, 240)]


def test_durations_count_back_from_the_logs_end(weeks):
    assert periods.bounds(weeks, "7d", "1d") == (datetime(2026, 3, 14, tzinfo=UTC), datetime(2026, 3, 20, tzinfo=UTC))
    assert sums(periods.between(weeks, "7d", None)).compute == 7 * 240 + 240


def test_a_period_is_compared_only_with_one_that_the_log_covers(weeks):
    def compared(since, until=None):
        found = change(weeks, sums(clipped(weeks, *periods.bounds(weeks, since, until))), scale(weeks))
        return found and (found.whole, found.now.compute, found.before.compute)

    assert compared("2026-03-08", "2026-03-10") == (True, 480, 480)
    assert compared("2026-03-03", "2026-03-10") is None
    assert compared(None) == (False, 1920, 1920)


def test_a_loss_is_drawn_in_the_sites_days_on_which_it_ran(weeks):
    buckets = losses_over_time(weeks, scale(weeks), ZoneInfo("Asia/Tokyo")).buckets
    assert [(each.start.day, each.start.hour, each.compute) for each in buckets[:2]] == [(2, 15, 150), (3, 15, 90)]


def test_one_run_of_a_checkpoint_chain_is_not_lost_in_a_period_of_its_own():
    trace = trace_from([record(n, "failed", n * DAY, (n + 1) * DAY, cause="timeout") for n in range(3)])
    figures = sums(clipped(trace, at(DAY), at(2 * DAY)))
    assert (figures.attempts, figures.compute, figures.lost_compute) == (1, 24, 0)


def test_a_run_with_no_start_is_never_charged_more_than_a_week_in_a_week():
    long = record(1, "failed", 39 * DAY, elapsed=31.0 * DAY, started_at=None)
    trace = trace_from([long, record(2, "finished", 0, 0), record(3, "finished", 40 * DAY, 40 * DAY)])
    assert sums(trace).lost_compute == 31 * 24
    assert sums(clipped(trace, at(33 * DAY), None)).lost_compute == pytest.approx(7 * 24)
    assert sums(periods.since(trace, at(39.5 * DAY))).lost_compute == 12


def test_a_log_of_ends_and_run_times_begins_with_its_first_run():
    times = {"submitted_at": None, "started_at": None}
    trace = trace_from([record(n, "failed", 0, (10 + n) * DAY, elapsed=10.0 * DAY, **times) for n in (0, 5)])
    assert (trace.start, sums(clipped(trace, at(9 * DAY), at(11 * DAY))).lost_compute) == (at(0), pytest.approx(72))


def test_a_running_attempt_with_no_run_time_counts_to_the_logs_end_or_its_limit():
    running = [record(1, "running", 2 * HOUR), record(2, "running", 0, time_limit=3.0 * HOUR)]
    figures = sums(trace_from([*running, record(3, "failed", 9 * HOUR, 10 * HOUR)]))
    assert (figures.compute, figures.lost_compute) == (8 + 3 + 1, 1)


@pytest.mark.parametrize(("week", "hours"), [(("03-23", "03-30"), (167, 168)), (("03-30", "04-06"), (168, 167))])
def test_the_week_before_is_the_sites_week_when_the_clocks_change(week, hours):
    trace = trace_from([record(1, "failed", 0, 120 * DAY)])
    with words.in_zone("Europe/Oslo"):
        now = sums(clipped(trace, *periods.bounds(trace, *(f"2026-{day}" for day in week))))
        found = change(trace, now, scale(trace))
    assert (found.now.lost_compute, found.before.lost_compute) == pytest.approx(hours)


def test_a_job_that_waited_long_does_not_lengthen_the_comparison():
    ten_days = [record(n, "failed", n * HOUR, n * HOUR + 60) for n in range(240)]
    with trace_from([*ten_days, record("early", "finished", -30 * DAY, HOUR)]) as trace:
        report = failcast.build_report(trace)
    compared = report.overview.change.before
    assert (report.start, (compared.end - compared.start).days) == (at(-30 * DAY), 1)
    assert report.period.endswith("(40 d, with all endings in the last 10 d)")
    assert report.overview.totals.compute == pytest.approx(4 + 30 * 24 + 1)


def test_an_owners_first_ending_is_not_taken_for_the_logs():
    others = [record(n, "failed", n * HOUR, n * HOUR + 60, user="bo") for n in range(240)]
    own = [record(f"a{n}", "failed", 3 * DAY if n else 0, 3 * DAY + n) for n in range(30)]
    with trace_from(others + own) as trace:
        report = build_report(trace, scope={"user": "ada"}, studies=())
    assert report.opens == report.start
    assert "first ending" not in str(report.sections)


@pytest.mark.parametrize(("long_runs", "opens"), [(1, 3 * DAY), (20, 0)])
def test_a_log_of_mostly_long_jobs_opens_as_they_begin(long_runs, opens):
    rows = [record(n, "failed", 0 if n < long_runs else 3 * DAY - HOUR, 3 * DAY + n) for n in range(30)]
    with trace_from(rows) as trace:
        assert periods.opening(trace) == at(opens)
