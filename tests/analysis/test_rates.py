import numpy as np
import pytest

from failcast.analysis.rates import Band, failure_rates, interval, time_to_failure
from failcast.report.sections.rates import group_name
from support import record, trace_from


def tasks(job, failed, finished, **columns):
    endings = ["failed"] * failed + ["finished"] * finished
    return [
        record(job, ending, 0, 10, task=str(n), name=f"p{job}", user=f"u{job}", **columns)
        for n, ending in enumerate(endings)
    ]


def test_one_job_that_makes_a_rate_is_named_and_widens_its_interval():
    healthy = [row for job in range(1, 21) for row in tasks(job, 0, 10)]
    overall = failure_rates(trace_from(tasks(0, 200, 0) + healthy)).overall
    assert (overall.rate, overall.made_by, overall.rate_without) == (0.5, "0", 0)
    assert overall.high - overall.low > 0.8


def test_intervals_cover_the_truth_when_tasks_fail_together():
    random = np.random.default_rng(0)
    rows = []
    for job in range(12 * 60):
        size = int(random.integers(1, 30))
        failed = int(random.binomial(size, random.beta(0.1, 0.4)))
        rows += tasks(job, failed, size - failed, queue=f"q{job % 12}")
    [by_queue] = [each for each in failure_rates(trace_from(rows)).breakdowns if each.attribute == "queue"]
    assert sum(rate.low <= 0.2 <= rate.high for rate in by_queue.rates) >= 11
    assert max(rate.high - rate.low for rate in by_queue.rates) < 0.3


def test_rates_by_usage_against_request():
    rows = [record(n, "failed", 0, 10, memory=10.0, max_memory=9.5) for n in range(3)]
    rows += [record(10 + n, "finished", 0, 10, memory=10.0, max_memory=2.0) for n in range(4)]
    [by_memory] = failure_rates(trace_from(rows)).breakdowns
    assert [(rate.group, rate.rate) for rate in by_memory.rates] == [(Band(None, 0.25), 0), (Band(0.9, 1), 1)]


def test_time_to_failure_leaves_timeouts_out():
    rows = [record(n, "failed", 0, seconds) for n, seconds in enumerate((5, 30, 4000))]
    timing = time_to_failure(trace_from([*rows, record(9, "failed", 0, 9000, cause="timeout")]))
    assert (timing.failures, timing.median_seconds) == (3, 30)


@pytest.mark.parametrize(
    ("attribute", "band", "name"),
    [
        ("job", Band(None, 2), "1"),
        ("job", Band(2, 10), "2 to 9"),
        ("gpus", Band(1, 2), "1"),
        ("memory", Band(None, 0.001), "under 0.001"),
        ("max_memory", Band(0.9, 1), "90% to <100%"),
        ("time_limit", Band(3 * 86400, None), "3 d or more"),
    ],
)
def test_a_band_is_named_for_the_values_in_it(attribute, band, name):
    assert group_name(attribute, band) == name


def test_the_order_of_a_sum_changes_no_interval():
    variances = (0.01 + 0.02) + 0.03, 0.01 + (0.02 + 0.03)
    assert variances[0] != variances[1]
    assert len({interval(0.3, 1000, 40, variance, 1e5) for variance in variances}) == 1
