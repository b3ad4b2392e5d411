"""Which of the lines that look like errors ended the job. docs/research/diagnose.md states the rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from failcast.analysis.diagnosis.lines import Line
from failcast.analysis.diagnosis.patterns import FAILURE_ROLES, Pattern, Patterns

GENERIC = "program_error"
REACH = {"verdict": 200, "fatal": 80, "symptom": 100, "wrapper": 100, "setup": 25, "error": 25, "vague": 5}
"""A job that printed more ordinary lines than this after a message has survived it."""
GAP = 10
"""Messages with at most this many ordinary lines between them are one failure."""
RESTART = 30
"""An error this many ordinary lines after the scheduler's verdict belongs to a later run."""

_FRAME = re.compile(r'[\s|]*File ".*", line \d+')
_EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w*[a-z]\w*(?::|$)|(?:\w+\.)+\w+: ")


@dataclass(frozen=True)
class Hit:
    line: Line
    pattern: Pattern
    role: str
    position: int
    """In the list of lines."""
    progress: int
    """Ordinary lines before it."""
    subject: str | None = None
    detail: str = ""
    """The message's further lines."""
    chained: bool = False
    """Raised while the one before was being handled."""


def root_cause(lines: Sequence[Line], patterns: Patterns) -> tuple[Hit | None, Hit | None]:
    """The cause and, where that is the scheduler's verdict, any fatal error just before it."""
    hits, end = find_hits(lines, patterns)
    live = [hit for hit in hits if end - hit.progress <= REACH.get(hit.role, end)]
    last_fatal = max((hit.progress for hit in live if hit.role == "fatal"), default=0)
    verdicts = [h for h in live if h.role == "summary" or (h.role == "verdict" and last_fatal - h.progress <= RESTART)]
    if verdicts:
        # Slurm also says “cancelled” of a job that it stops for a reason.
        recent = _episode(verdicts, verdicts[-1])
        last = ([hit for hit in recent if hit.pattern.kind != "cancelled"] or recent)[-1]
        verdict = next(hit for hit in recent if hit.pattern.name == last.pattern.name)
        before = [h for h in hits if h.role == "fatal" and h.position < verdict.position]
        hung = before and verdict.progress - before[-1].progress <= GAP
        return verdict, _first_cause(_episode(before, before[-1])) if hung else None
    if not live:
        return None, None
    hits = [hit for hit in hits if hit.role != "verdict"]
    # Clean-up prints lesser errors long after a fatal one.
    anchor = next((hit for hit in reversed(live) if hit.role == "fatal"), None) or live[-1]
    cause = _first_cause(_episode(hits, anchor))
    if cause.role in ("vague", "wrapper"):
        better = [hit for hit in live if hit.role in ("setup", "error", "symptom")]
        if any(hit.role == "wrapper" for hit in live):
            # The job did fail, so it has not survived its last fatal error, however long ago.
            better = [hit for hit in hits if hit.role == "fatal"] or better
        if better:
            cause = _first_cause(_episode(hits, better[-1]))
    return cause, None


def _episode(hits: Sequence[Hit], anchor: Hit) -> list[Hit]:
    """The anchor, and the unbroken run of messages that leads to it."""
    episode = [anchor]
    for hit in reversed(hits):
        if hit.position < anchor.position:
            if episode[-1].progress - hit.progress > GAP and not episode[-1].chained:
                break
            episode.append(hit)
    return episode[::-1]


def _first_cause(episode: Sequence[Hit]) -> Hit:
    role = min((hit.role for hit in episode), key=FAILURE_ROLES.index)
    peers = [hit for hit in episode if hit.role == role]
    cause = peers[0]
    for hit in peers[1:]:
        if not hit.chained:
            break
        if hit.pattern.kind != GENERIC or cause.pattern.kind == GENERIC:
            cause = hit
    if cause.pattern.kind == "missing_software":
        return next((hit for hit in episode if hit.role == "setup" and hit.position < cause.position), cause)
    return cause


def find_hits(lines: Sequence[Line], patterns: Patterns) -> tuple[list[Hit], int]:
    """The messages that may tell of a failure, and the number of ordinary lines."""
    everything = "\n".join(line.message for line in lines).lower()
    patterns = tuple(pattern for pattern in patterns if pattern.literal in everything + "exception")
    hits: list[Hit] = []
    progress, in_traceback, marker, marked_at, noise_until = 0, False, "", 0, -1
    for position, line in enumerate(lines):
        indented, previous = line.message[0].isspace(), lines[max(position - 1, 0)]
        if _FRAME.match(line.message):
            in_traceback = True
            continue
        if position <= noise_until:
            continue
        if line.message.startswith("    ") and _FRAME.match(previous.message):
            continue  # Source code, which may mention any error.
        raised = in_traceback and bool(_EXCEPTION.match(line.message))
        in_traceback = in_traceback and indented
        hit = _classify(lines, position, progress, patterns, raised)
        if hit is None or hit.role == "ordinary":
            progress += not line.message.startswith(("  ", "\t")) and (line.index != previous.index or not position)
        elif hit.role == "success":
            # A script may announce success whatever came of the command before.
            hits = [
                each
                for each in hits
                if each.role == "summary" or (each.role in ("fatal", "verdict") and progress - each.progress <= 2)
            ]
        elif hit.role == "restart":
            hits = [each for each in hits if each.role != "summary"]
        elif hit.role in ("ignored", "background", "chain"):
            # A chain inherits the standing of its first exception.
            if hit.role != "chain" or marker not in ("after ignored", "after background"):
                marker = hit.role
            marker, marked_at = marker.removeprefix("after "), progress
        elif hit.role == "noise":
            noise_until = position + hit.pattern.more
        else:
            if progress - marked_at > 2:
                marker = ""
            if marker != "ignored":
                chained = marker == "chain" or line.message.startswith("Caused by: ")
                hits.append(replace(hit, role="vague" if marker == "background" else hit.role, chained=chained))
            marker = f"after {marker}" if marker in ("ignored", "background") else ""
    return hits, progress


def _classify(lines: Sequence[Line], position: int, progress: int, patterns: Patterns, raised: bool) -> Hit | None:
    line = lines[position]
    matches = _matches(line.message, patterns)
    pattern, subject = next(matches, (None, None))
    if raised and (pattern is None or pattern.role in ("vague", "ordinary")):
        # An exception's class may have any name. Take it as the table takes the base class.
        pattern, subject = next(_matches("Exception", patterns), (pattern, subject))
    if pattern is None:
        return None
    role = pattern.role
    if role == "error" and (raised or any(other.role == "fatal" for other, _ in matches)):
        role = "fatal"
    more = pattern.more or (1 if role in FAILURE_ROLES and line.message.endswith(":") else 0)
    detail = " ".join(each.message.strip() for each in lines[position + 1 : position + 1 + more])
    if detail and subject is None and role in FAILURE_ROLES:
        # R, Lmod and others say on the next line what went wrong, or with what.
        for other, name in _matches(f"{line.message} {detail}", patterns):
            specific = other.kind != GENERIC and other.role in ("fatal", "error", "setup")
            if specific and pattern.kind in (GENERIC, other.kind):
                pattern, subject = other, name
                break
    return Hit(line, pattern, role, position, progress, subject, detail)


def _matches(text: str, patterns: Patterns) -> Iterator[tuple[Pattern, str | None]]:
    lower = text.lower()
    for pattern in patterns:
        if pattern.literal in lower and (found := pattern.search(text)):
            yield pattern, found.groupdict().get("subject")
