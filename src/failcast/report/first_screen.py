"""The first screen: the loss in a few figures, its course over time, and the worst problems."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from failcast import words
from failcast.analysis.totals import LONG_SECONDS, Totals
from failcast.policy.loops.crash_loops import CrashLoop
from failcast.problems.overview import Overview
from failcast.problems.problem import Problem
from failcast.report.blocks import Cell, Chart, Column, State, Table, Text, Tile
from failcast.report.effects import filled
from failcast.report.sections.waste import kind_name

if TYPE_CHECKING:
    from failcast.report.assembly import Report

TOP = 6
ALSO = 2

_PERIODS = {60: "minute", 3600: "hour", 86400: "day", 7 * 86400: "week"}
_RANKINGS = {
    "money": "by what they cost at the site's prices",
    "billing": "by the scheduler's billing weights",
    "share": "by their share of the compute, or of the GPU time if that is larger",
    "count": "by their number of failures",
}


def heading(report: Report) -> str:
    scope = words.listed([f"{column} {words.brief(name)}" for column, name in report.scope.items()])
    return f"What job failures cost{f' {scope}' if scope else ''}"


def tiles(overview: Overview) -> Iterator[Tile]:
    """The losses, each with its change."""
    totals, currency = overview.totals, overview.currency

    def tile(label: str, field: str, spell: Callable[[float], str], whole: float, noun: str = "") -> Tile:
        value = getattr(totals, field)
        plain = Tile(label, spell(value), f"{words.share(value / whole)} of {spell(whole)}{noun}")
        return _with_change(plain, overview, field, spell)

    def hours(unit: str, field: str, whole: float) -> Tile:
        if whole >= words.LEAST_FIGURE:
            return tile(f"{words.capital(unit)} lost", field, words.figure, whole)
        label = f"{words.capital(unit).replace('hours', 'seconds')} lost"
        return tile(label, field, lambda value: words.figure(3600 * value), whole)

    if not totals.losses and not totals.failures:
        return
    if currency is not None and totals.money and totals.lost_money is not None:
        yield tile("Money lost", "lost_money", lambda value: words.money(value, currency), totals.money)
    if overview.unit and totals.compute and totals.lost_compute is not None:
        yield hours(overview.unit, "lost_compute", totals.compute)
    if totals.gpu_hours and totals.lost_gpu_hours:
        yield hours("GPU-hours", "lost_gpu_hours", totals.gpu_hours)
    yield tile("Failed or timed out", "failures", "{:,.0f}".format, totals.attempts, " attempts")


def side_tiles(overview: Overview) -> Iterator[Tile]:
    totals = overview.totals
    if overview.problems and totals.end:
        of = "of " if overview.problem_count == len(overview.problems) else "of the worst "
        ongoing = sum(problem.ongoing for problem in overview.problems)
        yield Tile("Ongoing problems", f"{ongoing:,}", f"{of}{len(overview.problems):,}")
    if totals.long_cancelled_compute:
        runs = f"{words.count(totals.long_cancelled, 'run')} of {words.duration(LONG_SECONDS)} or more"
        note = f"{overview.unit} in {runs}; not counted as lost"
        yield Tile("Long runs cancelled", words.figure(totals.long_cancelled_compute), note)


def _with_change(tile: Tile, overview: Overview, field: str, spell: Callable[[float], str]) -> Tile:
    if not (change := overview.change):
        return tile
    now, before = (getattr(totals, field) or 0 for totals in (change.now, change.before))
    length = _length(change.before)
    if spell(now) == spell(before):
        if spell(now).startswith("<"):
            return tile
        moved, trend = "the same as", ""
    else:
        way, trend = ("up", "worse") if now > before else ("down", "better")
        moved = f"{way} from {spell(before)}"
    text = f"{moved} the {length} before"
    text = words.capital(text) if change.whole else f"Last {length}: {spell(now)}, {text}"
    return replace(tile, change=text, trend=trend)  # type: ignore[arg-type]


def _length(totals: Totals) -> str:
    assert totals.start
    assert totals.end
    # By the site's clock, a week in which it changes is still a week.
    start, end = (words.local(time).replace(tzinfo=None) for time in (totals.start, totals.end))
    lengths = [round(each.total_seconds()) for each in (totals.end - totals.start, end - start)]
    return period_name(next((seconds for seconds in lengths if seconds in _PERIODS), lengths[0]))


def period_name(seconds: int) -> str:
    return _PERIODS.get(seconds) or words.duration(seconds)


def loss_chart(report: Report) -> Iterator[Chart]:
    overview = report.overview
    totals, series = overview.totals, overview.over_time
    if overview.currency is not None and totals.lost_money:
        amount = Column("money", f"money lost, {overview.currency}".rstrip(", "), "number", overview.currency)
    elif (totals.lost_gpu_share or 0) > 2 * (totals.lost_share or 0):
        amount = Column("gpu_hours", "GPU-hours lost", "number")
    elif totals.lost_compute:
        amount = Column("compute", f"{overview.unit} lost", "number")
    else:
        amount = Column("attempts", "attempts lost", "count")
    rows = [asdict(bucket) | {"kind": kind_name(bucket.kind)} for bucket in series.buckets]
    if rows and report.opens and totals.start and totals.end:
        title = f"{words.capital(amount.label.partition(',')[0])}, per {period_name(series.seconds)}"
        first = min(report.opens, max(totals.start, series.buckets[0].start))
        time, span = Column("start", "time", "time"), (first, totals.end)
        yield Chart("columns", title, time, amount, rows, "kind", span=span, step=series.seconds)


def unfinished(report: Report) -> Iterator[Text]:
    if (running := report.outcomes.get("running")) and report.overview.over_time.buckets:
        still = words.count(running, "attempt was", "attempts were")
        yield Text(f"{still} still running at the log's end, so the latest losses may yet rise.", note=True)


def top_problems(report: Report, most: int = TOP) -> list[Problem]:
    """The worst, then what costs little but must not be missed: what the site must mend, and the most repeated."""
    problems = report.overview.problems
    nodes = [problem.id for problem in problems if problem.next_step == "drain"][:ALSO]
    ongoing = [problem.id for problem in problems if problem.ongoing and not problem.node][: most // 3]
    site = [problem.id for problem in problems if problem.kind in ("site", "outage") and problem.ongoing][:ALSO]
    also = {*nodes, *ongoing, *site, *(finding.id for finding in report.repeated[:1])}
    return [problem for place, problem in enumerate(problems) if place < most or problem.id in also]


def ranking(overview: Overview) -> str:
    if overview.ranked_by == "share" and not overview.totals.gpu_hours:
        return "by the compute that they lost"
    return _RANKINGS[overview.ranked_by]


def problem_table(report: Report, problems: Sequence[Problem], title: str = "", searchable: bool = False) -> Table:
    overview, rows = report.overview, []
    for problem in problems:
        said = report.wordings[problem.id]
        row: dict[str, Any] = {
            "problem": Cell(said.title, f"#problem-{problem.id}", said.what),
            "owner": problem.owner and Cell(problem.owner, problems_with("owner", problem.owner)),
            "state": problem.last and Cell(state(problem), badge=state(problem)),
            "action": Cell(said.action, command=said.command or ""),
            "tags": tags(overview, problem) if searchable else [],
        }
        rows.append(row | {name: getattr(problem, name) for name in ("money", "compute", "gpu_hours", "first")})
    columns = [
        Column("problem", "Problem"),
        Column("owner", "Owner"),
        *[Column("money", "Money lost", "number", overview.currency)] * (overview.currency is not None),
        Column("compute", f"Lost {overview.unit}", "number"),
        Column("gpu_hours", "Lost GPU-hours", "number"),
        Column("first", "Began", "time"),
        Column("state", "State"),
        Column("action", "What to do"),
    ]
    return Table(title, filled(columns, rows), rows, searchable=searchable)


def state(problem: Problem | CrashLoop) -> State:
    return "ongoing" if problem.ongoing else "held" if problem.held else "over"


def tags(overview: Overview, problem: Problem) -> list[str]:
    """The searches that find a problem by whose it is."""
    details = overview.details[problem.id]
    names = {"owner": [problem.owner] if problem.owner else [], "account": details.accounts, "queue": details.queues}
    return [tag(key, name) for key, some in names.items() for name in some]


def tag(key: str, name: str) -> str:
    return f"{key}={words.brief(name)}".strip()


def problems_with(key: str, name: str) -> str:
    """The address of the problems of one `owner`, `account` or `queue`."""
    return "#problems?" + quote(tag(key, name), safe="=", errors="replace")
