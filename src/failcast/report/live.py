"""What the live service says to people: its log, the webhook and `failcast actions`."""

import shlex
import textwrap
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from failcast import words
from failcast.report.diagnosis import TITLES, site_step
from failcast.report.mail import Letter

_ADVICE = {"hold": "hold it", "notify": "tell its owner", "move": "avoid the node", "drain": "give it no work"}


class LoggedDecision(Protocol):
    """An entry of the decision log."""

    @property
    def id(self) -> int | None: ...
    @property
    def time(self) -> float: ...
    @property
    def acted_at(self) -> float | None: ...
    @property
    def action(self) -> str: ...
    @property
    def job(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def program(self) -> str: ...
    @property
    def reason(self) -> str: ...
    @property
    def shape(self) -> str | None: ...
    @property
    def nodes(self) -> Sequence[str]: ...
    @property
    def status(self) -> str: ...
    @property
    def detail(self) -> str: ...
    @property
    def change(self) -> Mapping[str, Any]: ...


def decision_line(entry: LoggedDecision) -> str:
    if _is_outbreak(entry):
        return f"#{entry.id} {entry.reason}. One of its failures is {_subject(entry)}"
    if entry.action == "drain":
        return f"#{entry.id} {action_text(entry)}: {entry.reason}, such as {_subject(entry)} [{outcome_text(entry)}]"
    what = f"#{entry.id} {_subject(entry)} ({words.brief(entry.program)})"
    return f"{what}: {entry.reason}. {action_text(entry)} [{outcome_text(entry)}]"


def action_lines(entries: Sequence[LoggedDecision], decisions: int) -> list[str]:
    """`decisions` counts those that were only advised too."""
    if entries:
        return [f"{words.stamp(utc(entry.acted_at or entry.time))} {decision_line(entry)}" for entry in entries]
    if decisions:
        return [f"No actions; --advice lists {words.count(decisions, 'piece')} of advice."]
    return ["No decisions yet."]


def undone_line(entry: LoggedDecision) -> str:
    return f"Undone: {action_text(entry)}{'' if entry.action == 'drain' else f', {_subject(entry)}'}."


def incident_message(entry: LoggedDecision, store: Path, drain: Callable[[str], str] | None = None) -> str:
    """`drain` spells the scheduler's command."""
    if _is_outbreak(entry):
        return f"failcast: {entry.reason}. The error is in the report: failcast report {store}"
    advice = _ADVICE[entry.action]
    if entry.action == "drain":
        what, advice = action_text(entry), drain(entry.nodes[0]) if drain else advice
    else:
        what = f"{_subject(entry)} ({words.brief(entry.program)}) keeps failing"
    if entry.status == "done":
        then = f"Done: {entry.detail}. To reverse it: failcast undo {entry.id} --store {store}"
    else:
        then = f"Advice: {advice}." + (f" Not done: {entry.detail}." if entry.detail else "")
    return f"failcast: {what}: {entry.reason}. {then}"


def hold_note(entry: LoggedDecision, release: str) -> str:
    """For the job itself to carry."""
    return f"held in a crash loop: {words.one_line(entry.reason).replace(']', ')')}. To release it: {release}"


def hold_letter(entry: LoggedDecision, job: str) -> Letter:
    """To the owner of a job that was held, or that would have been but for `detail`."""
    name, held = f"{job} ({words.brief(entry.program)})", entry.status == "done"
    paragraphs = [f"Your job {name} is in a crash loop: {entry.reason}."]
    if held:
        paragraphs += [
            "It has been held, so that it uses no more compute. Nothing was cancelled or deleted."
            + " Other tasks of the job may be held too." * bool(entry.task),
            "To see why it fails:",
            f"    failcast explain {shlex.quote(job)}",
            "To let it run again, after which it is not held a second time:",
            f"    {entry.change.get('release', entry.detail)}",
        ]
        if entry.change.get("by_output"):
            paragraphs.append("A job that restarts on purpose is not held if each run prints progress to its output.")
    else:
        paragraphs += [f"It was not held, since {entry.detail}.", "Please look at it, and stop it if it is broken."]
    lines = (line if line[0] == " " else textwrap.fill(line, 72) for line in map(words.one_line, paragraphs))
    return Letter(words.one_line(f"Job {name} {'is held' if held else 'keeps restarting'}"), "\n\n".join(lines) + "\n")


def drain_reason(failures: int, programs: int, since: float) -> str:
    work = f"{words.count(failures, 'attempt')} of {words.count(programs, 'program')}"
    return f"{work} have failed on it since {words.stamp(utc(since))}"


def outbreak_reason(kind: str, users: int, since: float) -> str:
    """It is shared, so it holds nothing from any job's output."""
    began = words.stamp(utc(since))
    return f"one error ({TITLES[kind]}) has struck {users:,} users since {began}. {site_step(kind)}"


def _is_outbreak(entry: LoggedDecision) -> bool:
    return entry.action == "notify" and entry.shape is None


def _subject(entry: LoggedDecision) -> str:
    return f"job {entry.job}" + (f" task {entry.task}" if entry.task else "")


def action_text(entry: LoggedDecision) -> str:
    verb = {"move": "move off", "drain": "drain"}.get(entry.action)
    return f"{verb} {','.join(entry.nodes)}" if verb else entry.action


def outcome_text(entry: LoggedDecision) -> str:
    return f"{entry.status}: {entry.detail}" if entry.detail else entry.status


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
