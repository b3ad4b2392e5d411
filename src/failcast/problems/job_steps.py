"""What one job's owner should try. Verdicts on nodes, loops and requests come from the analyses that own them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from failcast.analysis.history.exit_codes import TELLING_SIGNALS, likely_codes
from failcast.analysis.history.queries import program_trace
from failcast.analysis.history.story import Attempt, Ending, NodeFailures, Story
from failcast.analysis.nodes.screen import suspects_among
from failcast.analysis.retries.tries import fates, tries
from failcast.analysis.sizing import Advice, Resource, advice_for
from failcast.trace.causes import LIMIT_OF, NO_OUTPUT_FILE, OVER_STORAGE
from failcast.trace.trace import Trace

# All of these are set by hand.
AT_ONCE = 30
"""Seconds within which a run has hardly begun its work."""
NEARLY_FULL = 0.95
QUICK_STUDY = 100_000
"""In a log with more attempts, the study of nodes is worth its wait only if a node of the job's looks bad."""

_UNTOLD = {None, "unknown"}
"""Failures of no known cause call for a step only if no other failure says more."""

Hint = Literal[
    "not_executable",
    "not_found",
    "memory_full",
    "fails_at_start",
    "read_output",
    "node_failure",
    "evicted",
    "turned_away",
    "no_output_file",
    "over_storage",
    "failed_step",
    "gave_up",
]
_EXIT_CODES: dict[int | None, Hint] = {126: "not_executable", 127: "not_found", 255: "gave_up"}


@dataclass(frozen=True)
class AvoidNode:
    there: NodeFailures


@dataclass(frozen=True)
class StopLoop:
    failures: int


@dataclass(frozen=True)
class ChangeRequest:
    advice: Advice
    checkpointed: bool = False
    """The job's timeouts look like a checkpoint chain, in which case nothing is wrong."""
    place: str | None = None
    """Where to set it, if not in the request."""


@dataclass(frozen=True)
class Fix:
    """For the error in the job's output."""

    text: str


@dataclass(frozen=True)
class Signalled:
    signal: int


@dataclass(frozen=True)
class Compare:
    success: Attempt
    failure: Attempt | None


@dataclass(frozen=True)
class Blocked:
    by: str | None


@dataclass(frozen=True)
class Waiting:
    reason: str


@dataclass(frozen=True)
class EitherCode:
    """The log prints two exit codes alike. Each has its step, if it tells anything."""

    printed: int
    if_printed: Signalled | Hint | None
    other: int
    if_other: Signalled | Hint | None


Step = AvoidNode | StopLoop | ChangeRequest | Fix | Signalled | Compare | Blocked | Waiting | EitherCode | Hint


def next_steps(trace: Trace, story: Story, whole_site: bool = True) -> tuple[Step, ...]:
    """Those for the job's commonest trouble come first. Nodes are judged only by a log of the `whole_site`."""
    kin = program_trace(trace, story.program)
    advice = cache(lambda: advice_for(kin, [story.program])[story.program])
    commonest: dict[str | None, Ending] = {}
    for end in story.endings:
        if end.outcome == "failed":
            commonest.setdefault(end.cause, end)

    steps: list[Step] = [*(_suspect_nodes(trace, story) if whole_site else ()), *_loop(kin, story)]
    for cause, end in commonest.items():
        if cause in LIMIT_OF:
            checkpointed = cause == "timeout" and story.totals.checkpoints > 0
            steps.append(ChangeRequest(advice()[LIMIT_OF[cause]], checkpointed))
        elif cause not in _UNTOLD or commonest.keys() <= _UNTOLD:
            steps += [_diagnosis(trace, story, end), *_comparison(story)]
    for end in story.endings:
        if end.outcome == "finished" and end.cause:
            steps += [ChangeRequest(advice()["memory"])] if end.cause == "out_of_memory" else []
            steps.append("failed_step")
        elif end.outcome == "pending" and end.wait_reason:
            steps.append(Waiting(end.wait_reason))
    steps += _interruptions(story)
    if all(end.outcome == "finished" and not end.cause for end in story.endings):
        steps += _smaller_requests(story.attempts[-1], advice())
    return tuple(step for place, step in enumerate(steps) if step not in steps[:place])


def _suspect_nodes(trace: Trace, story: Story) -> Iterator[AvoidNode]:
    if not story.nodes or all(end.outcome != "failed" or end.cause in LIMIT_OF for end in story.endings):
        return
    # Jobs are fewer, and quicker to count.
    counts = (trace.row(f"select count(*) as n from {table}")["n"] for table in (trace.jobs, trace.attempts))
    small = all(count <= QUICK_STUDY for count in counts)
    doubtful = [there for there in story.nodes if small or _looks_bad(there)]
    first, last = story.totals.first_at, story.totals.last_at
    if doubtful:
        named = {name: there for there in doubtful for name in (there.node, f"{story.cluster}:{there.node}")}
        suspects = [
            named[node.node]
            for node in suspects_among(trace, named)
            if not (first and last) or ((node.since or first) <= last and first <= (node.until or last))
        ]
        yield from (AvoidNode(there) for there in doubtful if there in suspects)


def _looks_bad(there: NodeFailures) -> bool:
    return there.other_jobs_failed >= max(5, there.other_jobs * max(0.5, 3 * (there.usual_share or 0)))


def _loop(kin: Trace, story: Story) -> Iterator[StopLoop]:
    if story.totals.failures < 2 or story.attempts[-1].outcome == "finished" or not kin.start:
        return
    looping = f"select job, task from ({fates(kin, tries(kin))}) f where {story.subject.condition} and fate = 'looping'"
    if not kin.rows(f"{looping} limit 1"):
        return
    from failcast.policy.loops.search import alarms_of

    alarmed = f"select job from {alarms_of(kin)} join ({looping}) l using (job, task) where shape <> 'resubmitted'"
    if kin.rows(f"{alarmed} limit 1"):
        yield StopLoop(story.totals.failures)


def is_over_storage(end: Attempt | Ending) -> bool:
    return (end.detail or "").startswith(OVER_STORAGE)


def _meaning(code: int) -> Signalled | Hint | None:
    return Signalled(code - 128) if code - 128 in TELLING_SIGNALS else _EXIT_CODES.get(code)


def _diagnosis(trace: Trace, story: Story, end: Ending) -> Step:
    if end.detail == NO_OUTPUT_FILE:
        return "no_output_file"
    if is_over_storage(end):
        return "over_storage"
    if end.signal in TELLING_SIGNALS:
        return Signalled(end.signal)
    code, *others = likely_codes(trace, end.exit_code or 0)
    if others:
        return EitherCode(code, _meaning(code), others[0], _meaning(others[0]))
    if meaning := _meaning(code):
        return meaning
    if story.memory and story.memory.allowed and story.memory.used >= NEARLY_FULL * story.memory.allowed:
        return "memory_full"
    at_once = end.median_elapsed is not None and end.median_elapsed < AT_ONCE
    return "fails_at_start" if at_once and story.attempts[-1].outcome != "finished" else "read_output"


def _comparison(story: Story) -> Iterator[Compare]:
    if story.nearest_success:
        failure = next((attempt for attempt in story.attempts[::-1] if attempt.outcome == "failed"), None)
        yield Compare(story.nearest_success, failure)


def _interruptions(story: Story) -> Iterator[Step]:
    causes = {end.cause for end in story.endings}
    if "dependency" in causes:
        yield Blocked(next((run.job for run in story.upstream if run.outcome in ("failed", "killed", "lost")), None))
    if "node_failure" in causes and story.tasks.keys() != {"finished"}:
        yield "node_failure"
    if "preempted" in causes or (story.totals.evictions and "node_failure" not in causes):
        ran = {attempt.ran for attempt in story.attempts if attempt.outcome == "evicted"}
        yield "turned_away" if ran == {False} else "evicted"


def _smaller_requests(run: Attempt, advice: dict[Resource, Advice]) -> Iterator[ChangeRequest]:
    """Advice to ask for less is about one request, which this run may not have made."""
    asked = {"memory": run.memory and run.memory / (run.node_count or 1), "cpus": run.cpus, "time": run.time_limit}
    for each in advice.values():
        if each.direction == "less" and each.asked == asked[each.resource]:
            yield ChangeRequest(each)
