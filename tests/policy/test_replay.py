"""The replay's arithmetic, on cases small enough to work out on paper. Times are hours, and tasks have two cores."""

import csv
import json
import random
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import failcast
from failcast.analysis.cost import waste
from failcast.analysis.retries.study import killer_study
from failcast.analysis.retries.tries import tries
from failcast.engine.sql import SECOND
from failcast.policy import Decision, Policy
from failcast.policy.account import Account, ProgramCap
from failcast.policy.cloning.budget import Budget
from failcast.policy.comparison import compare
from failcast.policy.decisions import decisions
from failcast.policy.model import PolicyModel
from failcast.policy.policies import Cap, Loops, cap_holds
from failcast.report.sections import loops, policies
from failcast.report.settings import cap_settings
from failcast.trace.reading import Source
from support import at, record, trace_from
from support import failcast as command

HOUR = 3600
OUTCOMES = {"F": "failed", "S": "finished", "E": "evicted", "K": "killed", "R": "running", "T": "failed"}


def task(job, story, start=0, gap=0, nodes=None, **columns):
    """One-hour attempts, one after another: Failed, Success, Evicted, Killed, Running or Timed out."""
    rows = []
    for n, letter in enumerate(story):
        begun = (start + n * (1 + gap)) * HOUR
        own = {"name": job, "cpus": 2.0, "nodes": [nodes[n] if nodes else f"{job}{n}"], **columns}
        own |= {"cause": "timeout"} if letter == "T" else {"cause": "error", "exit_code": 3} if letter == "F" else {}
        rows.append(record(job, OUTCOMES[letter], begun, None if letter == "R" else begun + HOUR, **own))
    return rows


@pytest.fixture(scope="module")
def site():
    rows = task("loop", "F" * 10 + "R") + task("flaky", "FFFS") + task("once", "FS") + task("plan", "TTTTS")
    with trace_from(rows + task("shell", "FFFFF", interactive=True) + task("late", "S", 10)) as trace:
        yield trace


def test_a_cap_saves_later_failures_and_names_the_good_work_that_it_stops(site):
    done = failcast.replay(site, "cap:2")
    # Eight failures of `loop` and one of `flaky`; the planned timeouts are no saving.
    assert done.ledger == Account("cap:2", 18, 0, 0, 9 + 2 + 3, held=3, good_stopped=2, good_compute=4, still_looping=1)
    assert [(each.job, each.held_at) for each in done.stopped] == [("flaky", at(2 * HOUR)), ("plan", at(2 * HOUR))]
    marked = {row["job"]: (row["wrongly_stopped"], row["fate"]) for row in done.decisions.to_pylist()}
    assert marked == {"loop": (False, "looping"), "flaky": (True, "finished"), "plan": (True, "finished")}


def test_what_was_judged_before_since_is_held_at_its_next_failure(site):
    done = failcast.replay(site, "cap:2", since=at(5.5 * HOUR))
    assert [(row["job"], row["decided_at"]) for row in done.decisions.to_pylist()] == [("loop", at(6 * HOUR))]
    assert done.ledger.compute_saved == 8


def test_backoff_adds_waiting_and_gives_up_at_the_seventh_failure(site):
    account = failcast.replay(site, "backoff").ledger
    assert (account.compute_saved, account.held, account.good_stopped) == (6, 1, 0)
    assert account.waiting_saved * HOUR == pytest.approx(-(70 + 10 + 150))


def test_the_report_prices_each_policy_as_its_replay_does(site):
    comparison = compare(site, decisions(site, Loops()))
    for account in (*comparison.accounts[:4], comparison.accounts[-1]):
        assert account == failcast.replay(site, account.policy).ledger
    assert (comparison.best.policy, comparison.best_cap) == ("cap:5", 5)


@settings(max_examples=5)
@given(st.lists(st.text("FFFTES", min_size=1, max_size=9), min_size=1, max_size=8), st.integers(1, 4))
def test_a_cap_holds_at_the_same_failures_in_sql_and_event_by_event(stories, cap):
    rows = [row for n, story in enumerate(stories) for row in task(f"j{n}", story)]
    with trace_from(rows + task("loop", "FTFEFF") + task("shell", "FFFF", interactive=True)) as trace:
        stepped = trace.rows(f"select job, attempt, decided_us as us from {decisions(trace, Cap(cap))} order by all")
        queried = trace.rows(f"select job, attempt, held_us as us from ({cap_holds(tries(trace), [cap])}) order by all")
    assert stepped == queried != []


def test_holding_at_the_first_failure_saves_what_the_later_failures_lost():
    with trace_from(task("a", "FFFF") + task("b", "FFS")) as trace:
        lost, first_failures = waste(trace).by_kind["failed"].compute, 2 * 2
        assert failcast.replay(trace, "cap:1").ledger.compute_saved == lost - first_failures == 8


def test_no_policy_is_recommended_where_retries_work():
    with trace_from([row for n in range(30) for row in task(f"j{n}", "FS")]) as trace:
        [section] = policies.sections(trace)
    assert section.figures.recommended is None
    assert section.figures.comparison.caps[1].good_stopped == 30


def test_scores_follow_their_definitions(site):
    by_rule = {score.rule: score for score in failcast.loops(site).scores if score.level == "task"}
    cap = by_rule["cap:2"]
    assert (cap.precision, cap.recall, cap.harm) == (0.5, 1, 0.5)
    assert (cap.advance, cap.saving, cap.accuracy) == pytest.approx((0.8, 0.8, 2 / 3))
    assert by_rule["never"].accuracy == pytest.approx(2 / 3)


def test_the_study_counts_killers_odds_and_moves():
    rows = task("loop", "F" * 10, gap=1) + task("stuck", "FFS", nodes="aab") + task("broken", "FEFK")
    with trace_from(rows) as trace:
        study = killer_study(trace)
    killers = study.tasks.killers
    assert (killers.tasks, killers.failures, killers.compute, killers.longest_run) == (1, 10, 20, 10)
    assert [(each.failures, each.tries, each.successes) for each in study.tasks.odds[:2]] == [(1, 3, 0), (2, 2, 1)]
    of_killers, others = study.retries
    assert of_killers.median_delay == pytest.approx(HOUR, rel=0.05)
    assert (others.stayed, others.stayed_finished, others.moved, others.moved_finished) == (1, 0, 3, 1)


def test_the_study_sets_killers_usage_against_other_work():
    rows = task("loop", "F" * 10, memory=10.0, max_memory=9.0) + task("good", "S", memory=10.0, max_memory=2.0)
    with trace_from(rows) as trace:
        usage = {each.group: each.memory for each in killer_study(trace).usage}
    assert usage == pytest.approx({"killers": 0.9, "finished": 0.2})


def test_resubmissions_are_one_crash_loop_and_a_cap_on_them_blocks_every_later_success():
    rows = [row for n, letter in enumerate("FFFFFFSS") for row in task(f"j{n}", letter, n, name="p")]
    with trace_from(rows) as trace:
        [loop] = failcast.loops(trace).incidents
        assert failcast.replay(trace, "loops").ledger == Account("loops")
        assert failcast.replay(trace, "cap:2").program_cap == ProgramCap(2, 1, 8, 2, 1)
    assert (loop.shape, loop.failures, loop.failures_after, loop.finished) == ("resubmitted", 6, 2, 2)


class Always(Policy):
    def __init__(self, action, kind, **details):
        self.action, self.kind, self.details = action, kind, details

    def decide(self, event):
        return [Decision(self.action, event, nodes=event.nodes, **self.details)] if event.kind == self.kind else []


def test_a_clone_saves_the_wait_for_a_successful_retry_and_any_other_is_overhead():
    rows = task("a", "ES", gap=1) + task("b", "FS") + task("c", "FF")
    with trace_from(rows + task("shell", "S", -9, cpus=88.0, interactive=True)) as trace:
        done = failcast.replay(trace, Always("clone", "start"), budget=1)
    cloning = done.cloning
    assert (cloning.clones, cloning.rescued, cloning.waiting_saved, cloning.waiting_from_evictions) == (6, 2, 3, 2)
    assert (cloning.overhead, cloning.worst_overhead) == pytest.approx((0.08, 0.12))
    assert (cloning.rescued_speedup, cloning.failed_speedup) == (0.5, 0)
    assert done.ledger == Account("Always", compute_added=8, waiting_saved=3)


@pytest.mark.parametrize(("other", "added"), [(2.0, 2), (None, 4)])
def test_a_clone_of_unknown_size_is_priced_as_its_original_is(other, added):
    with trace_from(task("sizeless", "FFF", cpus=None) + task("other", "S", -2, cpus=other)) as trace:
        cloning = failcast.replay(trace, Always("clone", "start"), budget=1).cloning
        assert cloning.compute_added == waste(trace).compute == added
    assert (cloning.clones, cloning.overhead) == (4, 1)


def test_persistent_work_is_not_cloned():
    with trace_from(task("loop", "F" * 8, 9) + task("big", "S", cpus=900.0)) as trace:
        rows = failcast.replay(trace, "clone", budget=1).decisions.to_pylist()
    assert [row["attempt"] for row in rows if row["job"] == "loop"] == [1, 2]


def test_a_move_is_credited_only_where_leaving_the_node_worked():
    with trace_from(task("a", "FFFS", nodes="xxxy") + task("b", "FFF", nodes="xxy")) as trace:
        account = failcast.replay(trace, Always("move", "failed")).ledger
    assert (account.compute_saved, account.waiting_saved, account.reschedulings_avoided) == (4, 2, 2)


def test_delays_push_attempts_past_a_cancellation():
    with trace_from(task("a", "FFFFK")) as trace:
        account = failcast.replay(trace, Always("delay", "failed", seconds=2 * HOUR)).ledger
    # They would start at 0, 3, 6 and 9, and the task is cancelled at 5.
    assert (account.compute_saved, account.reschedulings_avoided) == (4, 2)


@given(st.lists(st.tuples(st.integers(1, 64), st.floats(0.01, 100), st.integers(0, 30)), min_size=1, max_size=200))
def test_the_budget_is_never_overspent_on_work_of_the_usual_length(attempts):
    budget, time, spent = Budget(0.05), 0, 0
    steps = []
    for n, (size, worth, pause) in enumerate(attempts):
        time += pause * 60 * SECOND
        steps += [(time, 1, n, size, worth), (time + HOUR * SECOND, 0, n, size, worth)]
    for time, starts, n, size, worth in sorted(steps):
        if starts:
            budget.start(time, n, size)
            spent += size * bool(budget.grant(time, n, worth))
        else:
            budget.end(time, n)
    assert spent <= 0.05 * sum(size for size, _, _ in attempts) * (1 + 1e-6)


def test_the_risk_of_a_kind_is_the_same_in_sql_and_in_python():
    rows = task("a", "ES", queue="it's low") + task("b", "S", queue="high", priority=5)
    with trace_from(rows) as trace:
        model = PolicyModel.fit(trace)
        risks = trace.rows(f"select *, {model.risk_sql} as risk from {trace.attempts} order by job")
    assert [row["risk"] for row in risks] == [model.risk_of(row) for row in risks]
    assert risks[0]["risk"] > risks[-1]["risk"]


def test_the_settings_allow_as_many_failures_as_the_cap():
    kubernetes, slurm = (next(cap_settings(Source(name, name), 3, (42,))) for name in ("kubernetes", "slurm"))
    spec = yaml.safe_load(kubernetes.text)["spec"]
    assert (spec["backoffLimit"], spec["template"]["spec"]["restartPolicy"]) == (2, "Never")
    assert spec["podFailurePolicy"]["rules"][1]["onExitCodes"] == {"operator": "In", "values": [42]}
    stand_ins = 'srun() { return 7; }; scontrol() { echo "$1"; }; SLURM_RESTART_COUNT=$0\n'
    runs = [subprocess.run(["sh", "-c", stand_ins + slurm.text, n], capture_output=True, text=True) for n in "012"]
    assert [(run.stdout, run.returncode) for run in runs] == [("requeue\n", 7), ("requeue\n", 7), ("", 7)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": "cap:0"}, "cap:0 is unknown"),
        ({"policy": Always}, "instance"),
        ({"policy": Always("kill", "failed")}, "must return"),
        ({"budget": "5"}, "like 5%"),
        ({"since": "2030-01-01"}, "before --since"),
    ],
)
def test_bad_arguments_are_refused(site, arguments, message):
    with pytest.raises(failcast.FailcastError, match=message):
        failcast.replay(site, **arguments)


def test_a_log_without_times_says_so():
    with trace_from([{"job": "1", "outcome": "failed", "elapsed": 5.0}]) as trace:
        assert "no times" in loops.sections(trace)[0].blocks[0].text
        with pytest.raises(failcast.FailcastError, match="no times"):
            failcast.loops(trace)


def test_the_commands_write_their_tables(tmp_path):
    log = tmp_path / "jobs.txt"
    lines = [
        f"7|ada|sim|2026-01-01T0{n}:00:00|2026-01-01T0{n}:00:00|2026-01-01T0{n + 1}:00:00|FAILED|1:0|4"
        for n in range(6)
    ]
    log.write_text("\n".join(["JobID|User|JobName|Submit|Start|End|State|ExitCode|AllocCPUS", *lines]) + "\n")
    assert "1 crash loop made 6 failures" in command("loops", log, "-o", tmp_path / "alarms.csv").stdout
    [alarm] = csv.DictReader((tmp_path / "alarms.csv").read_text().splitlines())
    assert (alarm["job"], alarm["task"], alarm["alarm_at"]) == ("7", "", "2026-01-01T02:00:00Z")
    files = tmp_path / "decisions.json", tmp_path / "totals.json"
    assert "Assumptions" in command("replay", log, "--policy", "cap:3", "--decisions", files[0], "-o", files[1]).stdout
    [decision], [account] = (json.loads(file.read_text()) for file in files)
    assert list(decision)[:6] == ["job", "task", "attempt", "started_at", "decided_at", "action"]
    assert (account["compute_saved"], account["unit"]) == (12, "core-hours")


def test_the_attempts_that_loops_passes_over_change_no_alarm():
    class Thorough(Loops):
        uses_lone_starts = True
        concerns = Policy.concerns

    draw, rows, hour = random.Random(0), [], 0
    for job in range(600):
        hour += draw.choice([0, 1, 2]) if draw.random() < 0.99 else 24 * 40
        name = draw.choice(["mesh", "solve", "plot"])
        for index in draw.choice([[""]] * 8 + [range(3), range(12)]):
            story = draw.choice(["F"] * 12 + ["S"] * 4 + ["T", "K", "FS", "FFFFF"])
            rows += task(job, story, hour + draw.randrange(4), name=name, task=str(index))
    with trace_from(rows) as trace:
        some, every = (
            trace.rows(f"select * from {decisions(trace, policy)} order by job, task, attempt, shape")
            for policy in (Loops(), Thorough())
        )
    assert {row["shape"] for row in some} >= {"resubmitted", "restarting"}
    assert some == every
