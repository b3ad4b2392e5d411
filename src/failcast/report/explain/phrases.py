"""A story's facts, as parts of sentences."""

from collections.abc import Mapping, Sequence

from failcast import words
from failcast.analysis.history.story import Attempt, Ending, Run
from failcast.problems.job_steps import is_over_storage
from failcast.problems.job_verdict import Evidence
from failcast.report.advice import amount
from failcast.report.diagnosis import TITLES
from failcast.report.exit_codes import exit_code_text
from failcast.trace.causes import NO_OUTPUT_FILE, OVER_STORAGE, SIGNALS
from failcast.trace.reading import Units
from failcast.trace.trace import Trace

_OUTCOMES = {"killed": "cancelled", None: "outcome unknown"}
_CAUSES = {
    "timeout": "time limit",
    "dependency": "a job that it depended on",
    "gap": "the log misses its end",
    **dict.fromkeys(("unknown", "cancelled"), ""),
}


def outcome(word: str | None) -> str:
    return _OUTCOMES.get(word) or str(word)


def cause(trace: Trace, end: Attempt | Ending | Run) -> str:
    """`out of memory`, `exit code 2`, or nothing if the outcome says it all."""
    if end.outcome == "finished" and end.cause:
        return "a part of it " + ("ran out of memory" if end.cause == "out_of_memory" else "failed")
    if not isinstance(end, Run):
        if end.detail == NO_OUTPUT_FILE:
            return NO_OUTPUT_FILE
        if is_over_storage(end):
            return OVER_STORAGE
        if end.outcome == "pending":
            return end.wait_reason or ""
    parts = [_CAUSES.get(end.cause, end.cause.replace("_", " "))] if end.cause else []
    if isinstance(end, Attempt) and end.failed_node and parts:
        parts[0] += f" ({end.failed_node})"
    if isinstance(end, Attempt) and end.cause_inferred:
        parts[0] += " (inferred)"
    if not isinstance(end, Run) and end.outcome == "failed" and end.cause in ("error", "unknown"):
        if end.signal:
            parts = [SIGNALS.get(end.signal, f"signal {end.signal}")]
        elif end.exit_code:
            parts = [exit_code_text(trace, end.exit_code)]
    return "".join(parts)


def diagnosed(trace: Trace, attempt: Attempt, evidence: Evidence | None) -> str:
    """`missing software, exit code 1`: the cause, led by what the attempt's output says of a bare exit code."""
    kind = TITLES[str(evidence.diagnosis.kind)] if evidence and evidence.bearing == "cause" else ""
    return ", ".join(filter(None, (kind, cause(trace, attempt))))


def ending(trace: Trace, end: Attempt | Ending | Run) -> str:
    return ": ".join(filter(None, (outcome(end.outcome), cause(trace, end))))


def tally(counts: Mapping[str | None, int]) -> str:
    """`3 finished and 1 failed`."""
    return words.listed([f"{n:,} {outcome(word) if word else 'of unknown outcome'}" for word, n in counts.items()])


def request(attempt: Attempt, units: Units) -> dict[str, str]:
    """What an attempt was given, by resource, where the log says."""
    parts = {
        "nodes": (attempt.node_count or 0) > 1 and f"{attempt.node_count} nodes",
        "cpus": attempt.cpus and amount(attempt.cpus, units.cpus),
        "memory": attempt.memory and amount(attempt.memory, units.memory),
        "gpus": attempt.gpus and f"{words.number(attempt.gpus)} GPU{'' if attempt.gpus == 1 else 's'}",
        "time": attempt.time_limit and f"a limit of {words.duration(attempt.time_limit)}",
        "queue": attempt.queue and f"queue {attempt.queue}",
    }
    return {resource: text for resource, text in parts.items() if isinstance(text, str) and text}


def nodes(names: Sequence[str] | None) -> str | None:
    if not names:
        return None
    return ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1:,} more"
