"""The status page's account of a store: the report's own problems, and the crash loops of `failcast loops`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeGuard
from urllib.parse import urlencode

from failcast import words
from failcast.policy.loops.crash_loops import CrashLoop
from failcast.problems.details import Details
from failcast.problems.problem import SITE_KINDS, Problem
from failcast.report import first_screen, tabs
from failcast.report.alarms import describe_evidence
from failcast.report.assembly import Report
from failcast.report.blocks import Block, Cell, Code, Column, Section, Table, Text, Tile
from failcast.report.effects import filled
from failcast.report.loops import NONE_FOUND
from failcast.report.status.service import job_cell, render


def views(report: Report, loops: Sequence[CrashLoop], unstarted: int, since: str | None) -> dict[str, str]:
    """The HTML of each view. `unstarted` counts the failures whose start is unknown, and `since` bounds the report."""
    problems = report.overview.problems
    nodes = [each for each in problems if each.node]
    sections = {
        "now": list(_now(report, loops)),
        "problems": [_listed("problems", "Problems", _problem_table(report, problems), report.verdict)],
        "loops": [_listed("loops", "Crash loops", _loop_table(report, loops), NONE_FOUND)],
        "nodes": [_listed("nodes", "Suspect nodes", _site_table(report, nodes), "No node is suspect.")],
    }
    losses, notes = list(first_screen.tiles(report.overview)), list(_notes(report, unstarted, since))
    tiles = {"now": [*_tiles(report, loops), *losses[:1]], "problems": losses}
    return {name: render("view", tiles.get(name), some, notes) for name, some in sections.items()}


def problem_view(report: Report, problem: Problem, details: Details) -> str:
    """With all of its jobs and nodes."""
    jobs = [{"job": job_cell(job)} for job in details.jobs]
    nodes = [{"node": node, "lost": lost} for node, lost in details.nodes.items() if not problem.node]
    places = (
        Table("Jobs, the latest first", [Column("job", "Job")], jobs),
        Table("Nodes", [Column("node", "Node"), Column("lost", "Attempts lost", "count")], nodes),
    )
    return render("problem_view", replace(tabs.problem_page(report, problem), charts=(), places=places))


def job_view(blocks: Sequence[Block]) -> str:
    """From those of `explain`, whose first is its heading."""
    heading, *rest = blocks
    assert isinstance(heading, Text)
    # Its lists are wrapped for a terminal.
    rest = [replace(each, text=each.text.replace("\n  ", " ")) if _is_list(each) else each for each in rest]
    return render("view", (), [Section("job", heading.text, rest)], ())


def _is_list(block: Block) -> TypeGuard[Code]:
    return isinstance(block, Code) and block.text.startswith("- ")


def _tiles(report: Report, loops: Sequence[CrashLoop]) -> Iterator[Tile]:
    problems = report.overview.problems
    held, suspects = sum(loop.held for loop in loops), [each for each in problems if each.node]
    yield Tile("Ongoing problems", f"{sum(each.ongoing for each in problems):,}", f"of {len(problems):,}")
    yield Tile("Crash loops now", f"{sum(loop.ongoing for loop in loops):,}", f"{held:,} held, {len(loops):,} in all")
    to_drain = sum(each.next_step == "drain" for each in suspects)
    yield Tile("Nodes to drain", f"{to_drain:,}", f"of {len(suspects):,} suspect")


def _now(report: Report, loops: Sequence[CrashLoop]) -> Iterator[Section]:
    """What the site must mend, then the loops, then whatever else goes on. Each problem is in one of them."""
    ongoing = [each for each in report.overview.problems if each.ongoing]
    site = [each for kind in SITE_KINDS[::-1] for each in ongoing if each.kind == kind]
    others = [each for each in ongoing if each.kind not in SITE_KINDS and not (each.loop and each.loop.ongoing)]
    for key, title, table in (
        ("site", "For the site to mend", _site_table(report, site, with_state=False)),
        ("loops", "Crash loops", _loop_table(report, [loop for loop in loops if loop.ongoing or loop.held])),
        ("problems", "Failing now", _problem_table(report, others)),
    ):
        if table.rows:
            yield Section(key, title, [table])
    if not ongoing and not any(loop.ongoing for loop in loops):
        yield Section("clear", "No problem is ongoing", [Text(f"That is as of {_end(report)}.", note=True)])


def _listed(key: str, title: str, table: Table, nothing: str) -> Section:
    return Section(key, title, [table if table.rows else Text(nothing)])


def _problem_table(report: Report, problems: Sequence[Problem]) -> Table:
    table = first_screen.problem_table(report, problems)
    rows = [
        {**row, **_shared(report, problem), "problem": _linked(report, problem, row["problem"])}
        for problem, row in zip(problems, table.rows, strict=True)
    ]
    return replace(table, rows=rows)


def _site_table(report: Report, problems: Sequence[Problem], with_state: bool = True) -> Table:
    """A node that is still bad leads with the command that drains it."""
    rows = []
    for problem in problems:
        said, state = report.wordings[problem.id], first_screen.state(problem)
        lead = Cell(said.title, note=f"{said.action}.")
        if problem.next_step == "drain":
            lead = Cell(f"Drain {words.brief(problem.subject)}", command=said.command or "")
        elif problem.next_step == "mend_node":
            lead = replace(lead, value=f"{said.title} is out of service")
        row = {"lead": _linked(report, problem, lead), "what": said.what, "state": Cell(state, badge=state)}
        rows.append(vars(problem) | _shared(report, problem) | row)
    columns = [
        Column("lead", "Problem"),
        Column("what", "What happened"),
        Column("compute", f"Lost {report.overview.unit}", "number"),
        Column("first", "Began", "time"),
        Column("last", "Last failure", "time"),
        *[Column("state", "State")] * with_state,
    ]
    return Table("", filled(columns, rows), rows)


def _loop_table(report: Report, loops: Sequence[CrashLoop]) -> Table:
    of_program = {each.subject: each for each in report.overview.problems if each.kind == "failed"}
    rows = []
    for loop in sorted(loops, key=lambda each: (not each.ongoing, not each.held)):
        state, problem = first_screen.state(loop), of_program.get(loop.program)
        latest = problem and problem.loop == loop and state != "over" and loop.jobs > 1 and problem.latest_job
        row: dict[str, Any] = {
            "lead": Cell(loop.program),
            "owner": loop.user,
            "job": replace(job_cell(latest or loop.job), note=f"of {loop.jobs:,} jobs" * (loop.jobs > 1)),
            "state": Cell(state, badge=state),
        }
        # Its failures may all be those of a site-wide error, which leaves its program without a problem.
        if problem:
            said = report.wordings[problem.id]
            row |= _shared(report, problem) | {"action": None if state == "over" else said.action}
            row["lead"] = _linked(report, problem, Cell(said.title))
        alarm = f"At the alarm: {describe_evidence(loop.evidence)}."
        row["lead"] = replace(row["lead"], evidence=(alarm, *row["lead"].evidence))
        rows.append(vars(loop) | {"action": None} | row | {"key": f"loop-{loop.job}"})
    columns = [
        Column("lead", "Program"),
        Column("owner", "Owner"),
        Column("job", "Job"),
        Column("failures", "Failures", "count"),
        Column("compute", f"Lost {report.overview.unit}", "number"),
        Column("last_failure", "Last failure", "time"),
        Column("state", "State"),
        Column("action", "What to do"),
    ]
    return Table("", filled(columns, rows), rows)


def _linked(report: Report, problem: Problem, cell: Cell) -> Cell:
    return replace(cell, link=f"problem?id={problem.id}", evidence=report.wordings[problem.id].evidence)


def _shared(report: Report, problem: Problem) -> dict[str, Any]:
    """What any row of a problem has: its identity, its owner, and the searches that find it."""
    details, owner = report.overview.details[problem.id], problem.owner
    places = {"job": details.jobs, "node": details.nodes}
    tags = [first_screen.tag(key, name) for key, names in places.items() for name in names]
    return {
        "key": problem.id,
        "owner": owner
        and Cell(owner, "problems?" + urlencode({"q": first_screen.tag("owner", owner)}, errors="replace")),
        "tags": first_screen.tags(report.overview, problem) + tags,
    }


def _notes(report: Report, unstarted: int, since: str | None) -> Iterator[Text]:
    if unstarted:
        yield Text(
            f"No start is known for {words.count(unstarted, 'failure')}. Such a failure counts in its program's "
            "problem, but has no cost and cannot show a crash loop.",
            note=True,
        )
    options = report.log_name + (f" --since {shlex.quote(since)}" if since else "")
    part = "The store's latest attempts" if since else "The whole store"
    yield Text(f"{part}, {report.period}. `failcast report {options}` has the charts and studies.", note=True)


def _end(report: Report) -> str:
    return f"the latest event, at {words.stamp(report.end)}" if report.end else "the latest event"
