"""One account of why a job ended, from its scheduler and its output. Where they differ, the scheduler's holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from failcast.analysis.diagnosis.diagnose import Diagnosis
from failcast.analysis.history.output import JobOutput
from failcast.analysis.history.story import Attempt, Story
from failcast.analysis.sizing import Resource, Runs, recommend_request
from failcast.problems.job_steps import ChangeRequest, EitherCode, Fix, Signalled, Step, is_over_storage
from failcast.sources.inquiry import Limit
from failcast.trace.reading import Units

FAR_BELOW_LIMIT = 0.8
"""Set by hand."""

_STOPS = ("timeout", "preempted", "node_failure", "cancelled")
"""Only the scheduler can know of these. If it does not, the line is about one step or an earlier attempt."""
_GUESSES = ("not_executable", "not_found", "memory_full", "fails_at_start", "read_output", "gave_up")
_ORDER = ("failed", "lost", "evicted", "killed", "running", "pending")

Bearing = Literal["cause", "agrees", "besides", "unnoticed"]
"""An error in the output explains a bare exit code, repeats the scheduler's reason, is something other than that
reason, or did not stop the job from finishing."""


@dataclass(frozen=True)
class Evidence:
    diagnosis: Diagnosis
    bearing: Bearing


def in_focus(story: Story) -> list[Attempt]:
    """The attempts of the task that ended worst."""

    def gravity(last: Attempt) -> tuple[int, bool]:
        return _ORDER.index(last.outcome) if last.outcome in _ORDER else len(_ORDER), not last.cause

    task = min({attempt.task: attempt for attempt in story.attempts}.values(), key=gravity).task
    return [attempt for attempt in story.attempts if attempt.task == task]


def weigh(attempt: Attempt, outputs: Sequence[JobOutput]) -> Evidence | None:
    """The error worth quoting from an attempt's outputs."""
    found = [
        Evidence(output.diagnosis, bearing)
        for output in outputs
        if output.diagnosis and (bearing := _bearing(attempt, output.diagnosis.kind))
    ]
    return min(found, key=lambda each: each.bearing != "agrees", default=None)


def recorded(attempt: Attempt) -> Evidence | None:
    """The error that a store holds for an attempt."""
    found = Diagnosis("its output", attempt.error_kind, line=attempt.error_line, fix=attempt.error_fix)
    return weigh(attempt, [JobOutput(found.file, found)]) if found.line else None


def _bearing(attempt: Attempt, kind: str | None) -> Bearing | None:
    if kind in (None, "none") or attempt.outcome in ("running", "pending"):
        return None
    if kind == attempt.cause:
        return "agrees"
    if kind in _STOPS:
        return None
    if attempt.outcome == "finished":
        return "unnoticed"
    return "cause" if is_unexplained(attempt) else "besides"


def is_unexplained(attempt: Attempt) -> bool:
    return attempt.outcome == "failed" and attempt.cause in ("error", "unknown", None) and not is_over_storage(attempt)


def informed(steps: Sequence[Step], attempt: Attempt, evidence: Evidence | None, units: Units) -> tuple[Step, ...]:
    """With the error's own fix, in place of what an exit code suggests."""
    if not evidence or evidence.bearing not in ("cause", "unnoticed"):
        return tuple(steps)
    fixes: list[Step] = [Fix(evidence.diagnosis.fix)] if evidence.diagnosis.fix else []
    if evidence.diagnosis.kind == "out_of_memory" and attempt.memory:
        nodes = attempt.node_count or 1
        reached = attempt.peak_memory and attempt.peak_memory / nodes
        fixes += _more("memory", Runs(attempt.memory / nodes, hits=1, multi_node=nodes > 1, reached=reached), units)
        steps = [step for step in steps if not is_about("memory", step)]
    if evidence.bearing == "unnoticed":
        return tuple(dict.fromkeys(("failed_step", *fixes)))
    return (*fixes, *(step for step in steps if not is_guess(step)))


def against_limits(steps: Sequence[Step], limits: Sequence[Limit], units: Units) -> tuple[Step, ...]:
    """Advice goes by the request, unless it was a limit beside it that was hit."""
    for limit in sorted(limits, key=lambda limit: limit.amount):
        for raised in _more(limit.resource, Runs(limit.amount, hits=1), units):
            steps = [replace(raised, place=limit.place) if is_about(limit.resource, step) else step for step in steps]
    return tuple(steps)


def is_guess(step: Step) -> bool:
    return isinstance(step, Signalled | EitherCode) or step in _GUESSES


def missed_peak(attempt: Attempt, sampling_seconds: float | None = None) -> Literal["killed", "short"] | None:
    """Why the recorded peak of memory cannot be trusted, if it cannot."""
    if attempt.peak_memory is None:
        return None
    if attempt.cause == "out_of_memory" and attempt.peak_memory < FAR_BELOW_LIMIT * (attempt.memory or 0):
        # On several nodes, one may have been full and the others empty.
        return "killed" if attempt.peak_memory * (attempt.node_count or 1) < (attempt.memory or 0) else None
    return "short" if attempt.elapsed is not None and attempt.elapsed < (sampling_seconds or 0) else None


def is_about(resource: Resource, step: Step, direction: str = "more") -> bool:
    return isinstance(step, ChangeRequest) and (step.advice.resource, step.advice.direction) == (resource, direction)


def _more(resource: Resource, runs: Runs, units: Units) -> list[ChangeRequest]:
    return [ChangeRequest(advice)] if (advice := recommend_request(resource, [runs], units)) else []
