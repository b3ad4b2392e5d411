"""The main job: every analysis of a trace, gathered into one report."""

import logging
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from types import ModuleType
from zoneinfo import ZoneInfo

from failcast import words
from failcast.analysis.charges import clipped
from failcast.analysis.cost import waste
from failcast.analysis.holding import fits_memory, held
from failcast.analysis.scope import belonging_to
from failcast.config import Floor, Prices, check_zone
from failcast.engine.beside import beside
from failcast.engine.sql import quoted
from failcast.problems.overview import Overview, overview
from failcast.problems.ranking import shortlists
from failcast.report.blocks import Block, Column, Section, Table, Text
from failcast.report.inputs import lacking
from failcast.report.problems import SOME_LOG, Finding, Wording, findings, told_apart, wording
from failcast.report.sections import (
    dependencies,
    job_errors,
    loops,
    nodes,
    policies,
    prediction,
    rates,
    retries,
    rules,
    scheduling,
)
from failcast.report.sections import waste as waste_section
from failcast.trace import periods
from failcast.trace.anonymity import anonymised
from failcast.trace.reading import Source
from failcast.trace.trace import Accounting, Trace

_STUDIES = (loops, retries, policies, nodes, rates, dependencies, scheduling, prediction, rules)
_LEARNED = (prediction, rules)
"""These and `policies` test what could have been done at the time, so they see nothing from after the period."""


@dataclass(frozen=True)
class Report:
    source: Source
    start: datetime | None
    end: datetime | None
    opens: datetime | None
    """From when the log shows all work, which may be later than `start`."""
    verdict: str
    outcomes: dict[str, int]
    """Attempts by the `outcome` column, to check against the scheduler's own totals."""
    outcome_table: Table
    costliest: tuple[Finding, ...]
    repeated: tuple[Finding, ...]
    sections: tuple[Section, ...]
    accounting: Accounting
    overview: Overview
    scope: dict[str, str]
    """Whose report it is, such as `{"user": "ada"}`. Empty for the whole site's."""
    timezone: str | None
    wordings: dict[str, Wording]
    """By the problem's id."""
    log_name: str
    """How a command line names the log."""
    anonymised: bool

    @property
    def period(self) -> str:
        if not (self.start and self.end):
            return "no times in the log"
        span = words.duration((self.end - self.start).total_seconds())
        if self.opens and self.opens > self.start:
            span += f", with all endings in the last {words.duration((self.end - self.opens).total_seconds())}"
        with words.in_zone(self.timezone):
            return f"{words.period(self.start, self.end)} ({span})"


def build_report(
    log: Trace,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    anonymise: bool = False,
    scope: Mapping[str, str] | None = None,
    prices: Prices | None = None,
    timezone: str | None = None,
    log_name: str | None = None,
    floor: Floor | None = None,
    studies: Sequence[ModuleType] = _STUDIES,
) -> Report:
    """Analyses what ran between `since` and `until`, of the work that has the values in `scope`.

    With a `floor`, it lists every problem that reaches it, and not just the worst.
    """
    check_zone(timezone, "timezone")
    scope = dict(scope or {})
    files = log.accounting.files
    named = len(files) == 1 and not log.source.simulated
    log_name = SOME_LOG if anonymise or scope else log_name or (shlex.quote(files[0]) if named else SOME_LOG)
    site, log = log, belonging_to(log, scope)
    if anonymise:
        log = anonymised(log)
        scope = {key: log.row(f"select min({quoted(key)}) as name from {log.attempts}")["name"] or "" for key in scope}
    with words.in_zone(timezone):
        since, until = periods.bounds(log, since, until)
        if since or until:
            trace, blind = held(clipped(log, since, until)), held(periods.between(log, since, until))
        else:
            trace = blind = log = held(log)
        opens = periods.opening(site if scope else log)
        opens = opens if opens and trace.start and trace.end and trace.start < opens < trace.end else trace.start
        logging.getLogger(__name__).info("Pricing failures")
        figures = waste(trace)
        studies = studies if figures.attempts else ()
        with _learning(blind, [study for study in studies if study in _LEARNED]) as learned:
            found = overview(trace, log, prices, ZoneInfo(words.zone()), floor)
            sections = waste_section.sections(trace) + job_errors.sections(found)
            for study in studies:
                sections += [] if study in _LEARNED else study.sections(blind if study is policies else trace)
            sections += learned()
        sections = _with_absences_gathered(sections)
        outside = log.attempt_count - figures.attempts
        sections.append(Section("input", "About the input", tuple(_input(trace, figures.attempts, outside, opens))))
        said = {p.id: wording(trace, p, found.details[p.id], found.currency, log_name) for p in found.problems}
        said = told_apart(found.problems, said)
        costliest, repeated = findings(shortlists(found.problems), said)
        return Report(
            source=trace.source,
            start=trace.start,
            end=trace.end,
            opens=opens,
            verdict=waste_section.verdict(figures),
            outcomes=figures.outcomes,
            outcome_table=waste_section.outcome_table(figures),
            costliest=costliest,
            repeated=repeated,
            sections=tuple(sections),
            accounting=trace.accounting,
            overview=found,
            scope=scope,
            timezone=timezone,
            wordings=said,
            log_name=log_name,
            anonymised=anonymise,
        )


def _learning(trace: Trace, studies: Sequence[ModuleType]) -> AbstractContextManager[Callable[[], list[Section]]]:
    """They take as long as all the rest, so they run beside it where there is a core and memory to spare."""

    def sections() -> list[Section]:
        return [each for study in studies for each in study.sections(trace)]

    spare = studies and trace.engine.limits.threads > 1 and fits_memory(trace)
    return beside(sections) if spare else nullcontext(sections)


def _with_absences_gathered(sections: list[Section]) -> list[Section]:
    """An analysis that can only say what it lacks gets a line near the end, and no heading of its own."""
    absent = [each for each in sections if all(isinstance(block, Text) and block.note for block in each.blocks)]
    notes = dict.fromkeys(block.text for each in absent for block in each.blocks if isinstance(block, Text))
    lacks = [Section("absent", "What this log cannot show", tuple(map(Text, notes)))] if notes else []
    return [each for each in sections if each not in absent] + lacks


def _input(trace: Trace, attempts: int, outside: int, opens: datetime | None) -> Iterator[Block]:
    accounting = trace.accounting
    total = words.count(attempts + outside, "attempt")
    beyond = f", of which {outside:,} lie outside the period chosen." if outside else "."
    if accounting.files:
        files = accounting.files[0] if len(accounting.files) == 1 else words.count(len(accounting.files), "file")
        yield Text(f"{words.count(accounting.rows, 'row')} from {files} became {total}{beyond}")
        rows = [{"fate": "Used", "rows": accounting.used}]
        rows += [{"fate": f"Left out: {reason}", "rows": count} for reason, count in accounting.left_out.items()]
        yield Table("", (Column("fate", "What became of them"), Column("rows", "Rows", "count")), rows)
    else:
        yield Text(f"The work chosen has {total}{beyond}")
    yield from map(Text, [*lacking(trace.source, accounting.lacks), *accounting.notes[:20]])
    if trace.start and opens and opens > trace.start:
        yield Text(
            f"The log's first ending is at {words.stamp(opens)}. Attempts that began earlier, from "
            f"{words.stamp(trace.start)}, count whole."
        )
    if trace.gaps:
        first, last = map(words.stamp, trace.gaps[0])
        yield Text(
            f"The log has {words.count(len(trace.gaps), 'gap')}, the first from {first} to {last}. An attempt that was "
            "running when a gap began has no logged ending, and no duration is counted across a gap."
        )
    if note := " ".join(filter(None, (trace.units.note, trace.source.credit))):
        yield Text(note, note=True)
