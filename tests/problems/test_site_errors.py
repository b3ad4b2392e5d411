import random

import pytest

from failcast.analysis.charges import clipped
from failcast.analysis.outbreaks import DAY, HOUR, Outbreaks
from failcast.analysis.scope import belonging_to
from failcast.problems.overview import overview
from failcast.problems.ranking import problems
from failcast.trace import periods
from failcast.trace.anonymity import anonymised
from support import at, record, trace_from

LICENCE = "licence: flex.example.org"
OUTAGE = 9 * 86400 + 1800


def failure(job, end, user, kind, signature):
    error = {"error_kind": kind, "error_signature": signature, "error_line": f"private to {user}"}
    return record(job, "failed", end - 60, end, user=user, account="lab", cause="error", **error)


@pytest.fixture(scope="module")
def site():
    """Ten days of typos, and on the last a licence server that is down for an hour."""
    typos = [failure(f"t{n}", n * 7200, f"u{n % 8}", "program_error", "SyntaxError") for n in range(1, 120)]
    outage = [failure(f"l{n}", OUTAGE + n * 120, f"u{n % 6}", "license", LICENCE) for n in range(30)]
    rest = [record("unread", "failed", 0, 60, user="u0", name="other"), record("good", "finished", 0, 864000)]
    with trace_from([*typos, *outage, *rest]) as trace:
        yield trace


def test_an_outage_is_one_problem_and_blames_no_owner(site):
    found = overview(site, site)
    [outage] = [each for each in found.problems if each.kind == "site"]
    assert (outage.subject, outage.owner, outage.attempts, outage.users) == (LICENCE, None, 30, 6)
    assert (outage.first, outage.ongoing, outage.next_step) == (at(OUTAGE), False, "mend_site")
    assert found.details[outage.id].losses == 30
    own = [each for each in found.problems if each.owner and each.error]
    assert {(each.error.signature, each.next_step) for each in own} == {("SyntaxError", "fix_error")}
    assert all(each.error.line == f"private to {each.owner}" for each in own)
    assert sum(each.attempts for each in own) == 119
    assert [(each.kind, each.attempts) for each in found.errors] == [
        ("program_error", 119),
        ("license", 30),
        ("unread", 1),
    ]
    assert sum(each.compute for each in found.errors) == pytest.approx(found.totals.lost_compute)


def test_a_period_or_an_owner_keeps_the_whole_logs_verdict(site):
    part = belonging_to(clipped(site, at(OUTAGE - 60), None), {"user": "u1"})
    [outage] = [each for each in problems(part) if each.kind == "site"]
    assert (outage.subject, outage.attempts, outage.error.line) == (LICENCE, 5, "private to u1")


def test_lines_and_signatures_are_hidden_from_others(site):
    for trace in (anonymised(site), belonging_to(site, {"account": "lab"})):
        assert not trace.knows("error_line")
        assert "flex" not in str(trace.rows(f"select * from {trace.attempts}"))
    assert [each.attempts for each in problems(anonymised(site)) if each.kind == "site"] == [30]


def test_an_error_is_not_known_before_its_attempt_ends(site):
    before = periods.until(site, at(OUTAGE - 30))
    assert before.rows(f"select error_kind from {before.attempts} where job = 'l0'") == [{"error_kind": None}]


def found_in(failures):
    outbreaks = Outbreaks()
    for each in sorted(failures):
        outbreaks.add(*each)
    return outbreaks.found


def usual(seed, kind, a_day, days=30):
    """In working hours."""
    draw = random.Random(seed)
    times = (draw.randrange(days) * DAY + draw.randrange(8 * HOUR, 18 * HOUR) for _ in range(a_day * days))
    return [(us, f"u{draw.randrange(200)}", kind, "usual") for us in times]


@pytest.mark.parametrize("kind", ["program_error", "disk_full"])
@pytest.mark.parametrize("a_day", [1, 5, 30, 100])
def test_an_error_that_many_always_have_is_no_outbreak(kind, a_day):
    assert [each for seed in range(3) for each in found_in(usual(seed, kind, a_day))] == []


def test_a_usual_error_that_surges_is_an_outbreak_for_as_long_as_it_does():
    starts = (20 * DAY, 25 * DAY)
    surges = [(start + n * HOUR // 20, f"u{n}", "disk_full", "usual") for start in starts for n in range(40)]
    found = found_in([*usual(1, "disk_full", 5), *surges])
    assert [(each.first_us, each.last_us) for each in found] == [(us, us + 39 * HOUR // 20) for us in starts]


def test_one_users_many_failures_are_no_outbreak():
    assert found_in((n * HOUR // 60, "ada", "license", LICENCE) for n in range(500)) == []


@pytest.mark.parametrize(("jobs", "step"), [([7] * 10, "fix_error"), (range(10), "try_another_node")])
def test_the_one_output_that_requeues_leave_speaks_for_its_task(jobs, step):
    rows = [record(job, "failed", 100 * n, 100 * n + 5, cause="error", nodes=["n1"]) for n, job in enumerate(jobs)]
    rows[-1] |= {"error_kind": "missing_file", "error_signature": "no file", "error_fix": "Check the path."}
    with trace_from([*rows, record("elsewhere", "finished", 0, 5, name="other", nodes=["n2"])]) as trace:
        assert [problem.next_step for problem in problems(trace)] == [step]


def test_a_cluster_of_one_node_is_not_told_to_try_another():
    rows = [record(job, "failed", 100 * job, 100 * job + 5, cause="error", nodes=["n1"]) for job in range(10)]
    with trace_from([*rows, record("unplaced", "killed", 0, 5, name="other", nodes=[])]) as trace:
        assert [problem.next_step for problem in problems(trace)] == ["notify"]
