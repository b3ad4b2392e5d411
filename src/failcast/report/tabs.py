"""The report's tabs, and a page for each problem."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from failcast import words
from failcast.analysis.owners import Owners
from failcast.problems.details import Details
from failcast.problems.overview import Overview
from failcast.problems.problem import SITE_KINDS, Problem
from failcast.report import first_screen
from failcast.report.assembly import Report
from failcast.report.blocks import Block, Cell, Chart, Code, Column, Section, State, Table, Text, Tile
from failcast.report.effects import filled
from failcast.report.problems import Wording
from failcast.report.sections.waste import kind_name

NODES_DRAWN = 4

_TABS = {
    "problems": ("Problems", ("all-problems",)),
    "users": ("Users", ("by-user",)),
    "accounts": ("Accounts", ("by-account",)),
    "queues": ("Queues", ("by-queue",)),
    "machines": ("Nodes", ("bad-nodes", "nodes", "by-node")),
    "cures": ("Loops and policies", ("policies", "loops", "retries")),
    "causes": ("Causes", ("errors", "waste", "rates", "dependencies")),
    "studies": ("Scheduling", ("scheduling",)),
    "forecasts": ("Prediction", ("prediction", "rules")),
    "about": ("Input", ("input", "absent")),
}
"""Each tab's address, its name, and the keys of its sections. Any other section goes with the causes."""
_RUN_TIME_UNITS = ((3 * 3600, 3600, "h"), (180, 60, "min"), (0, 1, "s"))


@dataclass(frozen=True)
class Tab:
    key: str
    title: str
    sections: tuple[Section, ...]


@dataclass(frozen=True)
class ProblemPage:
    id: str
    state: State | None
    said: Wording
    tiles: tuple[Tile, ...]
    charts: tuple[Chart, ...]
    places: tuple[Block, ...]
    """Its jobs and nodes."""


def tabs(report: Report) -> list[Tab]:
    """Those that have something to show."""
    owners = [_owners(report, column, found) for column, found in report.overview.owners.items() if found.rows]
    left = {
        section.key: section for section in (*_all_problems(report), *_bad_nodes(report), *owners, *report.sections)
    }
    placed = {tab: [left.pop(key) for key in keys if key in left] for tab, (_, keys) in _TABS.items()}
    placed["causes"] += left.values()
    return [Tab(tab, _TABS[tab][0], tuple(sections)) for tab, sections in placed.items() if sections]


def _all_problems(report: Report) -> Iterator[Section]:
    overview = report.overview
    if not overview.problems:
        return
    text = "A problem is one program's failures, timeouts or evictions, a bad node, a site-wide error or an outage."
    text += f" They are ranked {first_screen.ranking(overview)}."
    if any(problem.node or problem.outage for problem in overview.problems):
        text += " What a node or an outage lost is also in the problems of the programs that it struck."
    if overview.problem_count > len(overview.problems):
        text += f" Of {overview.problem_count:,}, these are the worst overall and each owner's worst."
    table = first_screen.problem_table(report, overview.problems, searchable=True)
    yield Section("all-problems", "Problems", (Text(text, note=True), table))


def _bad_nodes(report: Report) -> Iterator[Section]:
    if nodes := [problem for problem in report.overview.problems if problem.node]:
        charts = [chart for problem in nodes[:NODES_DRAWN] for chart in _node_chart(report, problem.subject)]
        note = Text("These figures cover only the failures in each node's worst stretch, without timeouts.", note=True)
        yield Section("bad-nodes", "Suspect nodes", (note, first_screen.problem_table(report, nodes), *charts))


def _owners(report: Report, column: str, owners: Owners) -> Section:
    overview = report.overview
    links = _links(overview, column, [owner.name for owner in owners.rows])
    rows = [
        asdict(owner)
        | {"lost_share": owner.lost_share}
        | ({"name": Cell(owner.name, links[owner.name])} if owner.name in links else {})
        for owner in owners.rows
    ]
    columns = [
        Column("name", column.title()),
        *[Column("lost_money", "Money lost", "number", overview.currency)] * (overview.currency is not None),
        Column("lost_compute", f"Lost {overview.unit}", "number"),
        Column("compute", f"Used {overview.unit}", "number"),
        Column("lost_share", "Share lost", "share"),
        Column("lost_gpu_hours", "Lost GPU-hours", "number"),
        Column("losses", "Lost attempts", "count"),
        Column("attempts", "All attempts", "count"),
    ]
    text = f"{words.count(owners.count, column)} had an attempt that failed, timed out or was evicted in this period."
    text += f" These are the worst {len(rows):,}." if owners.count > len(rows) else ""
    text += " An attempt's hours are split evenly among its nodes." if column == "node" else ""
    blocks: list[Block] = [Text(text, note=True), Table("", filled(columns, rows), rows, searchable=True)]
    if column != "node" and len(rows) > 1 and not report.anonymised:
        command = f"failcast report {report.log_name} --{column} {shlex.quote(owners.rows[0].name)}"
        blocks.append(Code(f"A report for one {column}, with nothing of anyone else's", command))
    return Section(f"by-{column}", f"Losses by {column}", blocks)


def _links(overview: Overview, column: str, names: list[str]) -> dict[str, str]:
    """Where each name leads, if it has a listed problem."""
    if column == "node":
        return {each.subject: f"#problem-{each.id}" for each in overview.problems if each.node}
    key = "owner" if column == "user" else column
    listed = {tag for problem in overview.problems for tag in first_screen.tags(overview, problem)}
    return {name: first_screen.problems_with(key, name) for name in names if first_screen.tag(key, name) in listed}


def problem_page(report: Report, problem: Problem) -> ProblemPage:
    details = report.overview.details.get(problem.id)
    charts = (*_node_chart(report, problem.subject if problem.node else ""), *_timeline(report, details))
    places = tuple(_places(problem, details)) if details else ()
    state = first_screen.state(problem) if problem.last else None
    return ProblemPage(problem.id, state, report.wordings[problem.id], tuple(_tiles(report, problem)), charts, places)


def _tiles(report: Report, problem: Problem) -> Iterator[Tile]:
    overview = report.overview
    if overview.currency is not None and problem.money:
        yield Tile("Money lost", words.money(problem.money, overview.currency))
    if overview.unit and problem.compute:
        yield Tile(f"{words.capital(overview.unit)} lost", words.figure(problem.compute))
    if problem.gpu_hours:
        yield Tile("GPU-hours lost", words.figure(problem.gpu_hours))
    yield Tile(
        words.capital(kind_name("failed" if problem.kind in SITE_KINDS else problem.kind)),
        f"{problem.attempts:,}",
    )
    if problem.last:
        day, _, time = words.stamp(problem.last).partition(" ")
        yield Tile("Last seen", day, time)


def _node_chart(report: Report, node: str) -> Iterator[Chart]:
    """A suspect beside the others."""
    overview = report.overview
    rows = [
        {"start": bucket.start, "of": name, "share": failures / attempts}
        for bucket in overview.suspects.get(node, ())
        for name, failures, attempts in (
            ("this node", bucket.failures, bucket.attempts),
            ("other nodes", bucket.other_failures, bucket.other_attempts),
        )
        if attempts
    ]
    if rows and report.start and report.end:
        length = first_screen.period_name(overview.over_time.seconds)
        title = f"{words.brief(node)} beside the nodes that are not suspects, per {length}"
        x, y = Column("start", "time", "time"), Column("share", "attempts that failed", "share")
        yield Chart("lines", title, x, y, rows, "of", span=(report.start, report.end))


def _timeline(report: Report, details: Details | None) -> Iterator[Chart]:
    if not (details and report.start and report.end):
        return
    runs = [(run, (run.end - run.start).total_seconds()) for run in details.runs if run.start and run.end]
    if len(runs) < 2:
        return
    longest = max(seconds for _, seconds in runs)
    size, unit = next((size, unit) for least, size, unit in _RUN_TIME_UNITS if longest >= least or not least)
    rows: list[dict[str, Any]] = [
        {"end": run.end, "ran": seconds / size, "kind": kind_name(run.kind)}
        | {"about": " ".join(filter(None, (f"job {run.job}", run.node and f"on {run.node}")))}
        for run, seconds in runs
    ]
    total = details.losses + details.successes
    title = "Attempts, by end and run time"
    title += f" (a sample of {len(rows):,} from {total:,})" if total > len(rows) else ""
    x, y = Column("end", "time", "time"), Column("ran", f"run time, {unit}", "number")
    yield Chart("points", title, x, y, rows, "kind", span=(report.start, report.end), about="about")


def _places(problem: Problem, details: Details) -> Iterator[Block]:
    if details.jobs:
        some = f": the latest {len(details.jobs):,} of {details.job_count:,}" * (details.job_count > len(details.jobs))
        yield Code(f"Job ids{some}", " ".join(details.jobs))
    if details.nodes and not problem.node:
        some = f": the worst {len(details.nodes)} of {details.node_count:,}" * (details.node_count > len(details.nodes))
        yield Code(
            f"Nodes, with the attempts lost on each{some}",
            " ".join(f"{name}({n:,})" for name, n in details.nodes.items()),
        )
