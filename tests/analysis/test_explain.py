from contextlib import nullcontext
from dataclasses import replace

import pytest

import failcast
import support
from failcast.analysis.history.queries import program_trace
from failcast.analysis.sizing import Advice, advice_for
from failcast.problems.job_steps import AvoidNode, ChangeRequest, Fix, Signalled, StopLoop
from failcast.problems.job_verdict import missed_peak
from failcast.report.blocks import Table
from failcast.simulator.demo import simulate
from support import real, record, trace_from

HOUR = 3600
SACCT = "slurm/test-cluster/sacct-duplicates-P.txt"


@pytest.fixture(scope="module")
def demo():
    with simulate() as trace:
        yield trace


def explained(records, job):
    with trace_from(records) as trace:
        return failcast.explain(trace, job)


def runs(outcome, first, count, seconds=600, **columns):
    return [record(job, outcome, job * HOUR, job * HOUR + seconds, **columns) for job in range(first, first + count)]


def test_memory_is_sized_from_the_programs_own_successes():
    log = [
        *runs("finished", 1, 3, memory=64.0, max_memory=16.0),
        *runs("finished", 4, 1, memory=500.0, max_memory=400.0, name="other"),
        *runs("failed", 5, 1, cause="out_of_memory", memory=8.0, max_memory=8.0),
    ]
    told = explained(log, 5)
    assert told.steps == (
        ChangeRequest(Advice("memory", "more", 20, "use", asked=8, runs=3, most_used=16, node_cpus=1)),
    )
    assert "--mem=20G" in told.advice[0]
    assert told.story.earlier.outcomes == {"finished": 3}
    assert (told.story.memory.used, told.story.memory.allowed) == (8, 8)


def test_memory_is_asked_for_by_the_node():
    shape = {"nodes": ["a", "b"], "node_count": 2}
    log = [*runs("finished", 1, 1, memory=128.0, max_memory=32.0, **shape)]
    log += runs("failed", 2, 1, cause="out_of_memory", memory=16.0, **shape)
    [step] = explained(log, 2).steps
    assert (step.advice.amount, step.advice.multi_node) == (20, True)


@pytest.mark.parametrize(
    ("successes", "expected"),
    [
        (runs("finished", 1, 2, 2 * HOUR, time_limit=8.0 * HOUR), (3 * HOUR, "use")),
        (runs("finished", 1, 2, 60, time_limit=1.0 * HOUR), (2 * HOUR, "outlier")),
        ([], (2 * HOUR, "guess")),
    ],
)
def test_time_is_sized_from_successes_where_there_are_any(successes, expected):
    [step] = explained([*successes, *runs("failed", 9, 1, HOUR, cause="timeout", time_limit=1.0 * HOUR)], 9).steps
    assert (step.advice.amount, step.advice.basis, step.checkpointed) == (*expected, False)


@pytest.mark.parametrize(("timeouts", "chain"), [(2, False), (3, True)])
def test_a_checkpoint_chain_is_one_that_loses_nothing(timeouts, chain):
    told = explained(runs("failed", 1, timeouts, HOUR, cause="timeout", time_limit=1.0 * HOUR), 2)
    assert (told.steps[0].checkpointed, told.story.totals.lost) == (chain, None if chain else 1)


def test_an_error_is_compared_with_the_nearest_success():
    log = [*runs("finished", 1, 2, queue="old"), *runs("failed", 3, 1, cause="error", exit_code=127, queue="new")]
    meaning, comparison = explained(log, 3).steps
    assert (meaning.if_printed, comparison.success.job, comparison.success.queue) == ("not_found", "2", "old")


@pytest.mark.parametrize("ending", [{"signal": 11}, {"exit_code": 139}])
def test_a_signal_is_known_by_the_shells_code_too(ending):
    assert explained(runs("failed", 1, 1, cause="error", **ending), 1).steps == (Signalled(11),)


def test_a_node_is_not_blamed_for_one_programs_failures():
    log = [*runs("failed", 1, 7, cause="error", nodes=["n1"]), *runs("finished", 8, 10, nodes=["n2"], name="other")]
    told = explained(log, 7)
    assert (told.story.nodes[0].other_jobs_failed, told.story.nodes[0].usual_share) == (6, 0)
    assert told.steps == ("read_output",)


def test_a_node_is_blamed_if_it_is_a_suspect(demo):
    suspect = max(failcast.nodes(demo).suspects, key=lambda node: node.failures)
    steps = failcast.explain(demo, suspect.last_failed_job).steps
    assert [step.there.node for step in steps if isinstance(step, AvoidNode)] == [suspect.node]


def test_a_job_is_told_to_stop_if_loops_says_that_it_is_looping(demo):
    alarms = [alarm for alarm in failcast.loops(demo).alarms.to_pylist() if alarm["fate"]]
    looping = {alarm["job"] for alarm in alarms if alarm["fate"] == "looping"}
    over = {alarm["job"] for alarm in alarms} - looping
    assert looping
    assert over
    for job in (*sorted(looping)[:2], *sorted(over)[:2]):
        assert any(isinstance(step, StopLoop) for step in failcast.explain(demo, job).steps) == (job in looping)


def test_a_long_loop_is_told_briefly_and_should_be_stopped():
    log = [record(1, "failed", 100 * n, 100 * n + 5, cause="error") for n in range(40)] + [record(1, "running", 4000)]
    told = explained(log, 1)
    assert told.steps[0] == StopLoop(40)
    assert [attempt.attempt for attempt in told.story.attempts] == [1, 2, 3, 37, 38, 39, 40, 41]


def test_explain_and_scheduling_give_every_program_the_same_advice(demo):
    """Explain reads one program's part of the log, and scheduling reads the whole."""
    rows = support.sql(
        demo,
        """select program, min(job) as job from attempts
           where outcome = 'failed' and cause in ('timeout', 'out_of_memory') group by program, cause""",
    )
    told = {
        (row["program"], step.advice.resource): step.advice
        for row in rows
        for step in failcast.explain(demo, row["job"]).steps
        if isinstance(step, ChangeRequest)
    }
    programs = [row["program"] for row in support.sql(demo, "select distinct program from attempts")]
    whole = advice_for(demo, programs)
    assert whole == {program: advice_for(program_trace(demo, program), [program])[program] for program in programs}
    assert told == {
        (program, resource): advice
        for program in programs
        for resource, advice in whole[program].items()
        if advice.direction == "more"
    }
    shortages = failcast.scheduling(demo).shortages
    assert len(shortages) >= 3
    assert all(told[each.program, each.advice.resource] == each.advice for each in shortages)


def test_a_smaller_request_is_advised_to_the_runs_that_made_the_large_one():
    log = [*runs("finished", 1, 5, memory=64.0, max_memory=8.0), *runs("finished", 6, 1, memory=10.0, max_memory=8.0)]
    with trace_from(log) as trace:
        [surplus] = failcast.scheduling(trace).surpluses
        assert (surplus.advice.direction, surplus.advice.amount) == ("less", 10)
        assert [failcast.explain(trace, job).steps for job in (5, 6)] == [(ChangeRequest(surplus.advice),), ()]


@pytest.mark.parametrize("name", ["rerun attempts as (x)", "jobs as (select '{0}')"])
def test_a_name_that_looks_like_sql_is_only_a_name(name):
    log = [*runs("finished", 1, 1, name=name), *runs("failed", 2, 1, cause="out_of_memory", memory=8.0, name=name)]
    told = explained(log, 2)
    assert (told.story.name, told.story.earlier.outcomes, told.steps[0].advice.amount) == (name, {"finished": 1}, 16)


def test_a_task_is_told_beside_its_siblings():
    log = [record(7, "failed" if task == 2 else "finished", 0, 60, task=str(task)) for task in range(4)]
    with trace_from(log) as trace:
        story = failcast.explain(trace, "7_2").story
        assert (story.totals.attempts, story.tasks, story.failed_tasks) == (1, {"finished": 3, "failed": 1}, ("2",))
        assert failcast.explain(trace, "7.batch").story.totals.attempts == 4
        with pytest.raises(failcast.FailcastError, match="did you mean 7_3"):
            failcast.explain(trace, "7_4")


@pytest.mark.parametrize(
    ("job", "complaint"), [("1243", "nearest ids are 1234"), ("' or 1=1 --", "not in this log"), (" ", "--job takes")]
)
def test_an_unknown_job_is_refused_with_a_hint(job, complaint):
    with pytest.raises(failcast.FailcastError, match=complaint):
        explained([record(1234, "failed", 0, 5)], job)


@pytest.mark.parametrize(
    "log",
    [
        None,
        SACCT,
        "slurm/sites/fixed-width.txt",
        "slurm/json/sarc_slurm_22_5_9.json",
        "kubernetes/test-cluster",
        "tables/alibaba-gpu-2023.csv",
        "tables/nrel-eagle.csv",
    ],
)
def test_every_kind_of_ending_can_be_told(log, demo):
    with failcast.load(real(log)) if log else nullcontext(demo) as trace:
        for row in support.sql(trace, "select min(job) as job, outcome from attempts group by outcome, cause"):
            told = failcast.explain(trace, row["job"])
            [count] = support.sql(trace, f"select count(*) from attempts where job = '{row['job']}'")[0].values()
            assert sum(end.attempts for end in told.story.endings) == count
            assert told.advice or row["outcome"] != "failed"
            assert told.blocks[0].text.startswith("Job" if log else "Simulated job")
            assert all(block.columns for block in told.blocks if isinstance(block, Table) and block.rows)


def test_the_command_tells_a_real_job():
    printed = support.failcast("explain", real(SACCT), "--job", 10).stdout
    assert "Failed after 1 s: out of memory. It had 1 core, 50 MiB" in printed
    assert "--mem=128M" in printed


def test_a_job_whose_retry_finished_is_not_said_to_fail_as_it_starts():
    failure = record(1, "failed", 0, 1, exit_code=42)
    assert explained([failure], 1).steps == ("fails_at_start",)
    assert explained([failure, record(1, "finished", 10, 20)], 1).steps == ("read_output",)


def test_restarts_known_only_by_count_add_no_advice_of_their_own():
    with failcast.load(real("kubernetes/pods/pod-crashloop.yaml")) as trace:
        steps = failcast.explain(trace, "argocd/my-pod").steps
    assert [step for step in steps if not isinstance(step, StopLoop)] == ["fails_at_start"]


@pytest.mark.parametrize(
    ("cause", "kind", "quoted", "steps"),
    [
        ("error", "missing_software", True, [Fix]),
        ("error", "out_of_memory", True, [Fix, ChangeRequest]),
        ("error", "timeout", False, [str]),
        ("timeout", "timeout", True, [ChangeRequest]),
        ("timeout", "cancelled", False, [ChangeRequest]),
        ("out_of_memory", "timeout", False, [ChangeRequest]),
        ("out_of_memory", "crash", True, [ChangeRequest]),
    ],
)
def test_a_recorded_error_never_overrules_the_scheduler(cause, kind, quoted, steps):
    error = {"error_kind": kind, "error_line": "the line", "error_fix": "the fix"}
    told = explained(runs("failed", 1, 1, cause=cause, memory=8.0, time_limit=600.0, **error), 1)
    assert (told.error is not None, list(map(type, told.steps))) == (quoted, steps)


def test_a_peak_is_doubted_far_below_the_limit_that_killed_it_or_in_a_short_run():
    killed = explained(runs("failed", 1, 1, cause="out_of_memory", memory=8.0, max_memory=1.0), 1).story.attempts[0]
    assert missed_peak(killed) == "killed"
    assert missed_peak(replace(killed, peak_memory=7.9), 30) is None
    assert missed_peak(replace(killed, cause="error", elapsed=20), 30) == "short"


def test_a_pod_killed_for_its_storage_gets_no_advice_on_memory():
    with failcast.load(support.ROOT / "tests/fixtures/kubernetes/own-disk-limit.json") as trace:
        steps = failcast.explain(trace, "ml/etl").steps
    assert "over_storage" in steps
    assert Signalled(9) not in steps


def test_a_kill_that_only_the_output_explains_is_told_and_sized_by_its_peak():
    error = {"error_kind": "out_of_memory", "error_line": "exceeded memory limit"}
    found = explained(runs("failed", 1, 1, cause="error", signal=9, memory=4.0, max_memory=16.0, **error), 1)
    assert [step.advice.amount for step in found.steps if isinstance(step, ChangeRequest)] == [20]
    assert "out of memory, SIGKILL" in found.blocks[1].text
