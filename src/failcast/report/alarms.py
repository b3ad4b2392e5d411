"""The evidence for an alarm, in words."""

from collections.abc import Iterator

from failcast import words
from failcast.policy.constants import CHEAP_SECONDS
from failcast.policy.loops.evidence import Evidence


def describe_evidence(evidence: Evidence) -> str:
    if evidence.of == "tasks":
        return (
            f"{evidence.failures:,} tasks of the job failed after about {words.duration(evidence.run_time or 0)}, "
            "whenever they started, and hardly any got further"
        )
    return "; ".join([", ".join(_own(evidence)), *_context(evidence)])


def _own(evidence: Evidence) -> Iterator[str]:
    if evidence.of == "jobs":
        yield f"{evidence.failures} jobs failed with no success between them"
    else:
        yield f"failed {evidence.failures} times"
    if evidence.out_of_memory:
        yield "out of memory"
    if evidence.exit_code:
        yield f"always with exit code {evidence.exit_code}"
    if evidence.run_time is not None:
        yield f"each after about {words.duration(evidence.run_time)}" if evidence.run_time else "each at once"
    if evidence.same_usage:
        yield "with the same usage"
    if evidence.one_place is not None:
        yield "always on the same nodes" if evidence.one_place else "on different nodes"
    if evidence.suspect_node:
        yield f"while other work failed on {evidence.suspect_node} too, so a move may help"


def _context(evidence: Evidence) -> Iterator[str]:
    if evidence.repeaters:
        yield f"{words.count(evidence.repeaters, 'sibling')} failed repeatedly too"
    if evidence.retry_seconds > CHEAP_SECONDS:
        yield f"retries have run for {words.duration(evidence.retry_seconds)}"
    if evidence.excused:
        yield f"{words.count(evidence.excused, 'failure')} came while work failed all over the site"
