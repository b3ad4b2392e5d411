"""Crash loops in words and tables, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from failcast import words
from failcast.analysis.cost import unit as unit_of
from failcast.policy.loops.crash_loops import CrashLoop, Totals
from failcast.policy.loops.scores import Score
from failcast.policy.loops.search import FoundLoops
from failcast.report.alarms import describe_evidence
from failcast.report.blocks import Column, Table
from failcast.report.problems import who
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

HINDSIGHT = (
    "The model was trained on this same period, so it knew what was coming and these figures flatter it. "
    "Train with --until, and judge a later period."
)
NONE_FOUND = "No crash loop: no task or program kept failing in the same way."

_LEVELS = {"task": "tasks", "job": "jobs", "chain": "series of jobs"}
_SHARES = ("accuracy", "precision", "recall", "advance", "saving", "harm")


def summary(totals: Totals, unit: str | None) -> str:
    if not totals.incidents:
        return NONE_FOUND
    text = f"{words.count(totals.incidents, 'crash loop')} made {words.count(totals.failures, 'failure')}"
    if totals.compute:
        after = words.share(min(1.0, (totals.compute_after or 0) / totals.compute))
        text += f". That lost {words.hours(totals.compute, unit)}, {after} of it after the alarm"
    return f"{text}. {words.sentence(still_going(totals))}"


def still_going(totals: Totals) -> str:
    text = f"{totals.ongoing or 'none'} {'were' if totals.ongoing > 1 else 'was'} still going at the log's end"
    if totals.held:
        return f"{text}, and {totals.held:,} {'were' if totals.held > 1 else 'was'} held"
    if totals.ongoing or not totals.failing_programs:
        return text
    return (
        f"each has ended, but {totals.failing_programs:,} of their programs still failed now and then at the log's end"
    )


def story(trace: Trace, loop: CrashLoop) -> str:
    if loop.shape == "resubmitted":
        what = f"kept being {profile_of(trace.source).resubmitted}, and {loop.jobs:,} failed"
        what += f", {loop.failures:,} times in all" if loop.failures > loop.jobs else ""
    else:
        where = f"job {loop.job}" if loop.jobs == 1 else words.count(loop.jobs, "job")
        tasks = f"{loop.tasks:,} tasks of " if loop.tasks > loop.jobs else ""
        what = f"failed {words.times(loop.failures)} in {tasks}{where}"
    cost = f", which lost {words.hours(loop.compute, unit_of(trace))}" if loop.compute else ""
    more = words.count(loop.failures_after, "more failure") if loop.failures_after else "No more failures"
    return (
        f"{who(loop.program, loop.user)} {what}{cost}. "
        f"The loop was clear by {words.stamp(loop.alarm_at)}: {describe_evidence(loop.evidence)}. "
        f"{more} followed. {words.sentence(_ending(loop))}"
    )


def _ending(loop: CrashLoop) -> str:
    if loop.ongoing:
        return "still going at the log's end"
    if loop.held:
        return "held"
    if not loop.finished:
        return f"last failed {words.stamp(loop.last_failure)}"
    if loop.shape == "resubmitted":
        return f"the program later succeeded {words.times(loop.finished)}"
    if loop.may_be_planned:
        return "it finished, so the restarts may have been planned"
    return f"{words.count(loop.finished, 'task')} later succeeded"


def loop_table(trace: Trace, loops: Sequence[CrashLoop], title: str, folded: bool = False) -> Table:
    unit, resubmitted = unit_of(trace), profile_of(trace.source).resubmitted
    shapes = {"restarting": "restarting", "en_masse": "failing en masse", "resubmitted": resubmitted}
    columns = [
        Column("program", "Program"),
        Column("job", "Job"),
        Column("shape", "Shape"),
        Column("alarm_at", "Alarm", "time"),
        Column("tasks", "Tasks", "count"),
        Column("failures", "Failures", "count"),
        *([Column("compute", words.capital(unit), "number")] if unit else []),
        Column("ending", "Then"),
        Column("evidence", "Evidence"),
    ]
    rows = [
        asdict(each)
        | {"shape": shapes[each.shape], "ending": _ending(each), "evidence": describe_evidence(each.evidence)}
        for each in loops
    ]
    return Table(title, columns, rows, folded)


def score_table(found: FoundLoops, rules: Sequence[str], folded: bool = False) -> Table:
    """Scores are left out where there is no killer to find."""
    columns = [Column("level", "Over"), Column("rule", "Rule")]
    columns += [Column("killers", "Killers", "count"), Column("alarmed", "Alarmed", "count")]
    columns += [Column(name, name.capitalize(), "share") for name in _SHARES]
    title = f"The alarms in hindsight, beside fixed caps (a killer has {found.killer_failures} failures or more)"
    return Table(title, columns, list(_score_rows(found.scores, rules)), folded)


def _score_rows(scores: Sequence[Score], rules: Sequence[str]) -> Iterator[dict[str, object]]:
    for score in scores:
        if score.rule in rules and score.killers:
            yield asdict(score) | {"level": _LEVELS[score.level]}


SCORE_NOTE = (
    "Advance is the share of a killer's life that is left at its alarm, and saving the share of killers' failed "
    "compute that follows it. Harm is the share of the alarmed that went on to finish. A series of jobs is never held, "
    "so there harm is what a hold would have done. Timeouts and interactive work never raise an alarm."
)
