"""The digest in words: a letter for each owner, and the operator's summary."""

import textwrap
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from jinja2 import FileSystemLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.totals import Totals
from failcast.errors import FailcastError
from failcast.problems.digest import Triage
from failcast.problems.problem import Problem
from failcast.report.blocks import labelled
from failcast.report.problems import amounts, owner_paragraphs, wording
from failcast.trace.trace import Trace

OWNER, OPERATOR = "owner.txt", "operator.txt"
LONGEST_SUBJECT = 150
STALE = timedelta(days=2)
_OURS = Path(__file__).parent / "templates" / "mail"

Status = Literal["written", "sent", "quiet", "exempt", "no_address", "failed", "unconfirmed"]
_HEADINGS: dict[Status, str] = {
    "failed": "Could not be reached, and will be tried next time",
    "unconfirmed": "May not have arrived, and will not be sent again",
    "no_address": "No address: set mail.address, or add them to [mail.addresses]",
    "sent": "Mailed",
    "written": "To be mailed",
    "quiet": "Skipped, since they were told within the quiet period",
    "exempt": "Skipped as exempt",
}


@dataclass(frozen=True)
class Letter:
    subject: str
    body: str


@dataclass(frozen=True)
class Notice:
    """What became of one owner's mail."""

    owner: str
    address: str | None
    problems: tuple[Problem, ...]
    status: Status
    reason: str | None = None
    """What went wrong with the server."""

    @property
    def why(self) -> str:
        return self.reason or words.uncapital(_HEADINGS[self.status])


@dataclass(frozen=True)
class LastDigest:
    at: datetime
    losses: int
    lost_compute: float | None
    problems: tuple[str, ...]


class Templates:
    """A site's own, where it has them. They get plain text, numbers, lists and dicts, and nothing else."""

    def __init__(self, folder: Path | None) -> None:
        if folder and not any((folder / name).is_file() for name in (OWNER, OPERATOR)):
            raise FailcastError(f"{folder}: mail.templates must be a folder with {OWNER} or {OPERATOR}")
        self._folder = folder or _OURS
        self._jinja = ImmutableSandboxedEnvironment(
            loader=FileSystemLoader([self._folder, _OURS], encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.filters["wrap"] = _wrapped
        for name in (OWNER, OPERATOR):
            try:
                self._jinja.get_template(name)
            except (TemplateSyntaxError, OSError, UnicodeError) as error:
                raise self._fault(name, error) from None

    def letter(self, name: str, values: dict[str, Any]) -> Letter:
        try:
            text = self._jinja.get_template(name).render(_as_text(values))
        except Exception as error:  # A template is a program, and can raise anything.
            raise self._fault(name, error) from None
        first, _, body = text.lstrip().partition("\n")
        if not first.startswith("Subject:"):
            raise FailcastError(f"{self._folder / name}: its first line must start with Subject:")
        subject = _as_text(first.removeprefix("Subject:")).strip()
        return Letter(subject[:LONGEST_SUBJECT] + "…" * (len(subject) > LONGEST_SUBJECT), body.strip() + "\n")

    def _fault(self, name: str, error: Exception) -> FailcastError:
        path = self._folder / name
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
        return FailcastError(f"{path}: {f'line {lines[-1]}: ' if lines else ''}{error}")


def owner_letter(templates: Templates, trace: Trace, found: Triage, notice: Notice) -> Letter:
    problems = [
        _described(trace, found, each)
        | {
            "jobs": list(found.details[each.id].jobs),
            "paragraphs": owner_paragraphs(trace, each, found.details[each.id], found.currency),
        }
        for each in notice.problems
    ]
    return templates.letter(OWNER, _shared(trace) | {"owner": notice.owner, "problems": problems})


def summary_letter(
    templates: Templates,
    trace: Trace,
    found: Triage,
    last: LastDigest | None,
    now: datetime,
    notices: Sequence[Notice],
) -> Letter:
    def described(problem: Problem) -> dict[str, Any]:
        said = wording(trace, problem, currency=found.currency)
        new = bool(last and problem.id not in last.problems)
        return _described(trace, found, problem) | {
            "owner": problem.owner,
            "summary": said.summary,
            "step": said.step,
            "command": said.command,
            "new": new,
        }

    def listed(notice: Notice) -> dict[str, Any]:
        problems = [_described(trace, found, each) for each in notice.problems]
        return {"owner": notice.owner, "address": notice.address, "reason": notice.reason, "problems": problems}

    groups = [
        {"status": status, "heading": heading, "owners": [listed(each) for each in notices if each.status == status]}
        for status, heading in _HEADINGS.items()
    ]
    values = {
        "lost": _lost(trace, found.totals, found.currency),
        "changes": list(_changes(trace, found, last, now)),
        "site": [described(each) for each in found.site],
        "evicted": [described(each) for each in found.evicted],
        "unowned": [described(each) for each in found.unowned],
        "groups": [group for group in groups if group["owners"]],
        "below_floor": found.below_floor,
    }
    return templates.letter(OPERATOR, _shared(trace) | values)


def _shared(trace: Trace) -> dict[str, Any]:
    period = words.period(trace.start, trace.end) if trace.start and trace.end else ""
    simulated = trace.source.simulated
    return {"period": period, "simulated": simulated, "heading": labelled(period, simulated)}


def _described(trace: Trace, found: Triage, problem: Problem) -> dict[str, Any]:
    said = wording(trace, problem)
    cost = ", ".join(amounts(problem, unit(trace), found.currency))
    error = problem.error and (problem.error.line or problem.error.signature)
    return {
        "id": problem.id,
        "title": said.title,
        "what": said.what,
        "cost": cost,
        "ongoing": problem.ongoing,
        "error": error,
    }


def _lost(trace: Trace, sums: Totals, currency: str | None) -> str:
    parts = (
        (sums.lost_compute, unit(trace), sums.lost_share),
        (sums.lost_gpu_hours, "GPU-hours", sums.lost_gpu_share),
    )
    hours = [f"{words.hours(lost, of)} ({words.share(share)})" for lost, of, share in parts if lost and share]
    money = f", worth {words.money(sums.lost_money, currency)}" if currency is not None and sums.lost_money else ""
    return words.listed([f"{sums.losses:,} of {words.count(sums.attempts, 'attempt')}", *hours]) + money


def _changes(trace: Trace, found: Triage, last: LastDigest | None, now: datetime) -> Iterator[str]:
    if found.change and found.change.whole:
        yield f"The period before lost {_lost(trace, found.change.before, found.currency)}."
    elif last:
        hours = f" and {words.hours(last.lost_compute, unit(trace))}" if last.lost_compute and unit(trace) else ""
        yield f"The last digest's period lost {words.count(last.losses, 'attempt')}{hours}."
    if last:
        ids, before = {problem.id for problem in found.problems}, set(last.problems)
        yield (
            f"Problems since the digest of {words.stamp(last.at)}: {len(ids - before):,} new, "
            f"{len(ids & before):,} still there, {len(before - ids):,} gone."
        )
    if found.store_end and now - found.store_end > STALE:
        age = words.duration((now - found.store_end).total_seconds())
        yield f"The store's latest event was {age} ago: check that imports still run."


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_text(each) for each in value]
    return words.one_line(value) if isinstance(value, str) else value


def _wrapped(text: str, first: str = "") -> str:
    """A paragraph or a list's item, in lines that never split an option or a path."""
    indent = " " * len(first or "- " * text.startswith("- "))
    return textwrap.fill(
        text, 76, initial_indent=first, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
