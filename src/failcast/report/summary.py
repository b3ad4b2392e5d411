"""The report's first screen, for the terminal."""

from failcast import words
from failcast.report import first_screen
from failcast.report.assembly import Report
from failcast.report.inputs import lacking
from failcast.report.problems import amounts, whose
from failcast.report.terminal import headline, paragraph, say, show
from failcast.trace.trace import Accounting

PROBLEMS_SHOWN = 3
NOTES_SHOWN = 3


def print_summary(report: Report) -> None:
    with words.in_zone(report.timezone):
        scope = [f"{column} {name}" for column, name in report.scope.items()]
        headline(report.source, " · ".join([report.source.title, *scope, report.period]))
        _losses(report)
        say("")
        show([report.outcome_table])
        _problems(report)
        _rest(report)


def _losses(report: Report) -> None:
    tiles = list(first_screen.tiles(report.overview))
    if not tiles:
        paragraph(report.verdict)
    for tile in tiles:
        paragraph(f"{tile.label}: {tile.value}, or {tile.note}. {tile.change}{'.' * bool(tile.change)}")


def _problems(report: Report) -> None:
    overview, top = report.overview, first_screen.top_problems(report, PROBLEMS_SHOWN)
    if top:
        say("")
        paragraph(f"Top problems, of {overview.problem_count:,}", style="bold")
    for n, problem in enumerate(top, 1):
        said = report.wordings[problem.id]
        subject = f"{whose(problem.owner)} {said.title}" if problem.owner else said.title
        lost = words.listed(amounts(problem, overview.unit, overview.currency))
        paragraph(f"{subject}: {said.what}.{f' Lost {lost}.' if lost else ''}", f" {n}. ")
        time = problem.first if problem.ongoing else problem.last
        when = f"{first_screen.state(problem).title()} since {words.stamp(time)}. " if time else ""
        paragraph(f"{when}{said.action}{':' if said.command else '.'}", "    ")
        if said.command:
            say(f"      {said.command}")


def _rest(report: Report) -> None:
    if headlines := [section.headline for section in report.sections if section.headline]:
        paragraph("Also", style="bold")
    for text in headlines:
        paragraph(text, " - ")
    accounting = report.accounting
    notes = [*lacking(report.source, accounting.lacks), *accounting.notes][:NOTES_SHOWN]
    used = _rows_used(accounting)
    say("")
    paragraph(" ".join(filter(None, (used, report.source.units.note, *notes))), style="dim")


def _rows_used(accounting: Accounting) -> str:
    if not accounting.rows:
        return ""
    used = f"Used {accounting.used:,} of {accounting.rows:,} input rows."
    reason, count = max(accounting.left_out.items(), key=lambda item: item[1], default=("", 0))
    some = "Left out" if count == accounting.rows - accounting.used else "Most often left out"
    return f"{used} {some}: {reason}." if count else used
