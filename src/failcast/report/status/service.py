"""What only the running service knows: whether events are arriving, its decisions, and risks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from failcast import words
from failcast.report.blocks import Block, Cell, Column, Section, Table, Text
from failcast.report.live import LoggedDecision, action_text, outcome_text, utc
from failcast.report.markup import environment
from failcast.trace.reading import Source


@dataclass(frozen=True)
class Feed:
    """Whether events are arriving, and whether the page has counted them. Durations are seconds up to now."""

    empty: bool
    silence: float | None
    """Since something new was stored."""
    stale: bool
    since_poll: float | None
    end: datetime | None
    """The time of the latest event that has been counted."""
    behind: bool
    age: float | None
    """Of the figures; None until there are any."""
    unhealthy: str | None
    troubles: Mapping[str, str]
    ongoing: int

    @property
    def state(self) -> str:
        if self.unhealthy or "polling" in self.troubles:
            return "down"
        return "empty" if self.empty else "stale" if self.stale else "live"

    @property
    def title(self) -> str:
        ongoing = "Reading" if self.age is None else words.count(self.ongoing, "problem")
        warning = {"down": "Unhealthy", "empty": "No events", "stale": f"Stale · {ongoing}"}
        return f"{warning.get(self.state, ongoing)} · failcast"

    @property
    def headline(self) -> str:
        return {
            "down": f"Unhealthy: {self.unhealthy}." if self.unhealthy else "The latest poll failed.",
            "empty": "No events yet.",
            "stale": f"Stale: no event has arrived{f' for {_ago(self.silence)}' if self.silence else ' yet'}.",
            "live": "Events are arriving.",
        }[self.state]

    @property
    def detail(self) -> str:
        parts = (
            self.state == "live" and self.silence is not None and f"The last came {_ago(self.silence)} ago.",
            self.since_poll is not None and f"The scheduler answered {_ago(self.since_poll)} ago.",
            self.empty and self.since_poll is None and "Post them to /v1/events.",
            self.end and f"Figures run to {words.stamp(self.end)}.",
            self.behind and (f"Updating those of {_ago(self.age)} ago…" if self.age else "Reading the store…"),
        )
        return " ".join(part for part in parts if isinstance(part, str))

    @property
    def warnings(self) -> list[str]:
        return [f"Trouble {work}: {problem}" for work, problem in self.troubles.items()]


def render(part: str, *values: object) -> str:
    """A macro of `status_parts.html`."""
    return str(getattr(environment().get_template("status_parts.html").module, part)(*values))


def job_cell(job: str, task: str | None = None) -> Cell:
    return Cell(job, "job?" + urlencode({"id": job}, errors="replace"), f"task {task}" if task else "")


def new_alarms(entries: Sequence[LoggedDecision]) -> list[Section]:
    return [Section("alarms", "Just raised, and not in the figures yet", [_decisions(entries)])] if entries else []


def actions_in_force(entries: Sequence[LoggedDecision], saved: float, source: Source, store: Path) -> Iterator[Section]:
    blocks: list[Block] = []
    if entries:
        undo = f"To reverse one: `failcast undo NUMBER --store {shlex.quote(str(store))}`"
        blocks += [_decisions(entries), Text(undo, note=True)]
    if saved:
        method = "each loop's last rate, for as long as it was held, up to a day"
        blocks.append(Text(f"Holds have saved about {words.hours(saved, source.units.compute)}: {method}.", True))
    if blocks:
        yield Section("actions", "Actions in force", blocks)


def decisions(entries: Sequence[LoggedDecision]) -> Section:
    return Section("actions", "Actions and advice", [_decisions(entries) if entries else Text("No decisions yet.")])


def job_decisions(entries: Sequence[LoggedDecision]) -> list[Section]:
    return [decisions(entries)] if entries else []


def risks(rows: Sequence[Mapping[str, Any]], scored_at: float | None, problem: str | None) -> Section:
    columns = [Column(name, name.capitalize()) for name in ("job", "user", "name", "stage")]
    columns += [Column("risk", "Risk", "share"), Column("reasons", "Reasons")]
    cells = [{**row, "key": f"{row['job']}/{row['task']}", "job": job_cell(row["job"], row["task"])} for row in rows]
    blocks: list[Block] = [Table("", columns, cells)]
    if scored_at:
        none = "" if rows else " No unfinished attempt is at risk."
        blocks.append(Text(f"Scored at {words.stamp(utc(scored_at))}.{none}", note=True))
    if problem:
        blocks.append(Text(f"No new risks: {problem}.", note=True))
    return Section("risks", "Attempts at risk", blocks)


def not_found(reason: str) -> Section:
    return Section("not-found", "Not found", [Text(f"{words.capital(reason)}.")])


def _decisions(entries: Sequence[LoggedDecision]) -> Table:
    """The latest first."""
    columns = [
        Column("action", "Action"),
        Column("key", "Number"),
        Column("time", "Time", "time"),
        Column("job", "Job"),
        Column("program", "Program"),
        Column("reason", "Why"),
        Column("outcome", "Outcome"),
    ]
    rows = [
        {"key": entry.id, "time": utc(entry.acted_at or entry.time), "job": job_cell(entry.job, entry.task)}
        | {
            "action": action_text(entry),
            "program": entry.program,
            "reason": entry.reason,
            "outcome": outcome_text(entry).replace("`", ""),
        }
        for entry in reversed(entries)
    ]
    return Table("", columns, rows)


def _ago(seconds: float) -> str:
    return words.duration(max(0, round(seconds)))
