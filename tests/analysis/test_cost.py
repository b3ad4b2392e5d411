from failcast.analysis.cost import waste
from failcast.problems.ranking import problems
from failcast.report.problems import wording
from failcast.trace import periods
from support import at, outcomes, record, sql, trace_from

HOUR = 3600


def test_each_kind_of_ending_is_priced_apart():
    figures = waste(
        trace_from(
            [
                record(1, "failed", 0, HOUR, cpus=4.0, gpus=2.0, cause="out_of_memory"),
                record(2, "failed", 0, 2 * HOUR, cause="timeout"),
                record(3, "evicted", 0, 3 * HOUR),
                record(4, "killed", 0, 5 * HOUR),
                record(5, "finished", 0, 6 * HOUR),
            ]
        )
    )
    priced = {kind: cost.compute for kind, cost in figures.by_kind.items()}
    assert priced == {"failed": 4, "timeout": 2, "evicted": 3, "killed": 5, "finished": 6}
    assert figures.by_kind["failed"].gpu_hours == 2


def test_a_late_failure_is_a_timeout_only_if_no_cause_is_stated():
    trace = trace_from(
        [
            record(1, "failed", 0, 98, time_limit=100.0),
            record(2, "failed", 0, 97, time_limit=100.0),
            record(3, "failed", 0, 99, time_limit=100.0, cause="error"),
        ]
    )
    assert [row["cause"] for row in sql(trace, "select cause from attempts order by job")] == [
        "timeout",
        "unknown",
        "error",
    ]
    assert waste(trace).inferred_timeouts == 1


def test_timeouts_in_a_row_are_a_checkpoint_chain_and_those_side_by_side_are_not():
    in_a_row = [record(n, "failed", n * HOUR, (n + 1) * HOUR, cause="timeout", name="md") for n in range(4)]
    side_by_side = [record(10 + n, "failed", 0, HOUR, cause="timeout", name="sweep") for n in range(3)]
    trace = trace_from(in_a_row + side_by_side)
    assert (waste(trace).count("checkpoint"), waste(trace).count("timeout")) == (4, 3)
    assert [problem.subject for problem in problems(trace)] == ["ada / sweep"]


def test_interactive_work_is_counted_but_blamed_on_nobody():
    trace = trace_from([record(n, "failed", 0, HOUR, interactive=True) for n in range(5)])
    assert (waste(trace).interactive.compute, problems(trace)) == (5, ())


def test_a_loop_is_still_happening_only_near_the_end():
    old = [record(n, "failed", n * 60, n * 60 + 5, name="old", exit_code=3, nodes=["n1"]) for n in range(5)]
    current = [record(10 + n, "failed", n * HOUR, n * HOUR + 5, name="current") for n in range(20)]
    trace = trace_from([*old, *current, record(99, "finished", 0, 20 * HOUR, nodes=["n2"])])
    found = {problem.subject: problem for problem in problems(trace)}
    assert found["ada / current"].ongoing
    assert not found["ada / old"].ongoing
    assert (found["ada / old"].failures.exit_code, found["ada / old"].failures.node) == (3, "n1")


def test_a_trace_until_a_time_knows_nothing_later():
    trace = trace_from(
        [
            record(1, "finished", 0, 10),
            record(2, "failed", 5, 50, exit_code=1, max_memory=3.0),
            record(3, "failed", 30, 40, submitted_at=at(10), nodes=["n1"]),
            record(4, "failed", 25, 26),
        ]
    )
    then = periods.until(trace, at(20))
    columns = "outcome, started_at, ended_at, exit_code, max_memory, nodes, seconds_in_log"
    assert [tuple(row.values()) for row in sql(then, f"select {columns} from attempts order by job")] == [
        ("finished", at(0), at(10), None, None, None, 10),
        ("running", at(5), None, None, None, None, 15),
        ("pending", None, None, None, None, None, None),
    ]
    assert outcomes(periods.since(trace, at(27))) == {"failed": 2}


def test_sizes_that_never_meet_a_run_time_price_nothing():
    figures = waste(
        trace_from([record(1, "failed", 0, HOUR, cpus=None), {"job": "2", "outcome": "failed", "cpus": 4.0}])
    )
    assert (figures.unit, figures.compute) == ("run-hours", 1)


def test_resubmissions_that_are_over_are_not_said_to_go_on():
    failures = [record(n, "failed", n * 600, n * 600 + 5, exit_code=3) for n in range(30)]
    trace = trace_from([*failures, record(99, "finished", 0, 500 * HOUR, name="other")])
    [problem] = problems(trace)
    assert (problem.next_step, problem.ongoing) == ("notify", False)
    assert wording(trace, problem).action == "Ask the owner whether it is mended"
