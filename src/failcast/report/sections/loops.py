"""Crash loops."""

from dataclasses import dataclass

from failcast import words
from failcast.analysis.cost import unit, waste
from failcast.analysis.retries.study import KillerStudy, killer_study
from failcast.policy.loops.crash_loops import CrashLoop, Totals
from failcast.policy.loops.scores import Score
from failcast.policy.loops.search import lacking, loops
from failcast.report import loops as wording
from failcast.report.blocks import Block, Section, Text
from failcast.report.exit_codes import with_readings
from failcast.trace.trace import Trace

LISTED = 25


@dataclass(frozen=True)
class Figures:
    totals: Totals
    incidents: tuple[CrashLoop, ...]
    scores: tuple[Score, ...]
    study: KillerStudy


def sections(trace: Trace) -> list[Section]:
    if not waste(trace).failures:
        return []
    if lack := lacking(trace):
        return [Section("loops", "Crash loops", [Text(words.sentence(lack), note=True)])]
    found, study, of = loops(trace, most=LISTED), killer_study(trace), unit(trace)
    totals, incidents = found.totals, found.incidents
    blocks: list[Block] = [Text(wording.summary(totals, of))]
    blocks += [Text(with_readings(trace, wording.story(trace, incident))) for incident in _notable(incidents)]
    if len(incidents) > 1:
        blocks.append(wording.loop_table(trace, incidents, f"The worst {len(incidents)} loops", folded=True))
    scores = wording.score_table(found, ("loops", "cap:1", "cap:2", "cap:3", "cap:5", "never"), folded=True)
    blocks += [scores, Text(wording.SCORE_NOTE, note=True)] if scores.rows else []
    made = f"{words.count(totals.incidents, 'crash loop')} made {words.count(totals.failures, 'failure')}"
    headline = f"{made}; {wording.still_going(totals)}."
    figures = Figures(totals, incidents, found.scores, study)
    return [Section("loops", "Crash loops", blocks, headline=headline if totals.incidents else None, figures=figures)]


def _notable(incidents: tuple[CrashLoop, ...]) -> list[CrashLoop]:
    """The one with most failures, the costliest, and the worst that is still going on."""
    costliest = sorted(incidents, key=lambda each: -round(each.compute or 0, 6))
    return list(dict.fromkeys([*incidents[:1], *costliest[:1], *[each for each in incidents if each.ongoing][:1]]))
