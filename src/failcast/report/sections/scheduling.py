"""Run time and rescheduling against machine shape, constraints and priority."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.scheduling.pace import Pace
from failcast.analysis.scheduling.rescheduling import FEWEST_EVICTIONS, Group, Ladder, Rescheduling
from failcast.analysis.scheduling.study import SchedulingStudy, scheduling, verdict
from failcast.report import effects
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.inputs import remedy
from failcast.report.scheduling_advice import recommendations
from failcast.trace.trace import Trace
from failcast.trace.usage import measures_use

_PLACES = {"shape": "machine shape", "family": "node name", "queue": "queue"}
_STEPS = {
    "memory": "Twice the memory",
    "cpus": "Twice the CPU",
    "constraints": "One more constraint",
    "priority": "One priority level up",
}
_MEASURES = {
    "run_time_ratio": ("run time", effects.factor, "×"),
    "reschedulings_per_task": ("reschedulings per task", effects.signed, ""),
    "evicted_share": ("evictions per 100 runs", effects.in_points, ""),
    "wait_ratio": ("waiting", effects.factor, "×"),
    "constraints_per_task": ("constraints per task", effects.signed, ""),
}
_TREND_COLUMNS = (
    Column("question", "Effect of"),
    Column("raw", "Raw"),
    Column("alike", "Like for like (95%)"),
    Column("verdict", "Verdict"),
    Column("among", "In the same"),
)


def sections(trace: Trace) -> list[Section]:
    study = scheduling(trace)
    blocks = [*_trends(study), *_pace(study.pace), *_rescheduling(trace, study.rescheduling)]
    advice = [Text(f"{n}. {text}") for n, text in enumerate(recommendations(trace, study), 1)]
    lead = "Recommendations:" if advice else "Nothing in these figures calls for a change." if blocks else None
    if lacks := " ".join(_lacks(trace, study.pace, study.rescheduling)):
        blocks.append(Text(lacks, note=True))
    if lead:
        blocks += [Text(lead), *advice]
    return [Section("scheduling", "How work is scheduled", blocks, figures=study)]


def _trends(study: SchedulingStudy) -> Iterator[Block]:
    rows = []
    for (against, measure), trend in study.trends.items():
        noun, spell, suffix = _MEASURES[measure]
        rows.append(
            {
                "question": f"{_STEPS[against]} on {noun}",
                "raw": spell(trend.raw) + suffix,
                "alike": effects.spelled(trend.alike, spell, suffix),
                "verdict": verdict(measure, trend),
                "among": trend.alike and trend.alike.among,
            }
        )
    if rows:
        yield Table("Effects over all work, and like for like", _TREND_COLUMNS, rows)
    if any(trend.vanishes for trend in study.trends.values()):
        yield Text("“Confounded” means that the jobs differ: for the same jobs, the effect is gone.", note=True)


def _pace(pace: Pace) -> Iterator[Block]:
    if pace.together:
        yield Text(
            f"With twice the memory, the same work takes {effects.times(pace.together)} the time. "
            "The machines with more memory also have more CPU, so either may be the reason."
        )
    elif pace.matters_more:
        yield Text(f"For run time, a machine’s {pace.matters_more} matters more.")
    elif pace.memory_less_cpus:
        yield Text("It is not clear whether memory or CPU does more to shorten runs.")
    rows = [asdict(place) | {"by": _PLACES[place.by], "alike": effects.times(place.alike)} for place in pace.places]
    columns = (
        Column("by", "By"),
        Column("name", "Group"),
        Column("runs", "Finished", "count"),
        Column("median_seconds", "Median", "duration"),
        Column("mean_seconds", "Mean", "duration"),
        Column("alike", "Against the same work elsewhere (95%)"),
    )
    if rows:
        yield Table("Run time by where it ran", effects.filled(columns, rows), rows, folded=True)


def _rescheduling(trace: Trace, study: Rescheduling) -> Iterator[Block]:
    if study.constraints:
        yield from _constraints(study.constraints)
    if study.correlation is not None:
        yield Text(
            f"Priority and the number of constraints have a rank correlation of {effects.signed(study.correlation)}."
        )
    priorities = study.priority.groups if study.priority else ()
    kinds = {"queue": study.queues, "QOS": study.qos, "priority": priorities}
    yield from next(([_evictions(by, groups)] for by, groups in kinds.items() if _worth_drawing(groups)), [])
    kinds = {"constraints": study.constraints.groups if study.constraints else (), **kinds}
    shown = []
    for by, groups in kinds.items():
        # At many sites each queue has a QOS and a priority of its own, and one table tells of all three.
        counts = sorted((group.tasks, group.reschedulings) for group in groups)
        if (
            len(groups) > 1
            and counts not in shown
            and any(g.reschedulings or g.evictions or g.wait_seconds for g in groups)
        ):
            shown.append(counts)
            yield _table(trace, by, groups)


def _constraints(ladder: Ladder) -> Iterator[Block]:
    cut = ladder.cut
    reschedulings, tasks = ladder.shares_below(cut)
    if reschedulings is None:
        return
    few = "no constraints" if cut == 1 else f"fewer than {cut} constraints"
    yield Text(
        f"Tasks with {few} have {words.share(reschedulings)} of the reschedulings, "
        f"and are {words.share(tasks)} of the tasks."
    )
    amount = "about" if abs(reschedulings - tasks) < 0.02 else "more than" if reschedulings > tasks else "less than"
    title = f"Tasks with few constraints have {amount} their share of reschedulings"
    rows = [
        {"constraints": group.name, "of": name, "share": share}
        for group in ladder.groups
        for name, share in zip(("reschedulings", "tasks"), ladder.shares_below(group.place + 1), strict=True)
    ]
    x, y = Column("constraints", "constraints, at most"), Column("share", "cumulative share", "share")
    yield Chart("lines", title, x, y, rows, series="of")


def _worth_drawing(groups: Sequence[Group]) -> bool:
    return len(groups) > 1 and any(
        group.evictions >= FEWEST_EVICTIONS and (group.evicted or 0) >= 0.02 for group in groups
    )


def _evictions(by: str, groups: Sequence[Group]) -> Chart:
    worst = max(groups, key=lambda group: group.evictions)
    part = words.share(worst.evictions / sum(group.evictions for group in groups))
    rows = [asdict(group) for group in groups if group.evicted is not None]
    title = f"{part} of evictions fall on {by} {words.brief(worst.name)}"
    return Chart("bars", title, Column("name", by), Column("evicted", "share of runs that were evicted", "share"), rows)


def _table(trace: Trace, by: str, groups: Sequence[Group]) -> Table:
    rows: list[dict[str, object]] = [
        asdict(group) | {"evicted_alike": effects.points(group.evicted_alike)} for group in groups
    ]
    cumulative = []
    if by == "constraints":
        ladder = Ladder(tuple(groups), None, None, None)
        for row, group in zip(rows, groups, strict=True):
            row["reschedulings_so_far"], row["tasks_so_far"] = ladder.shares_below(group.place + 1)
        cumulative = [Column("tasks_so_far", "Tasks so far", "share")]
        cumulative += [Column("reschedulings_so_far", "Reschedulings so far", "share")]
    columns = [
        Column("tasks", "Tasks", "count"),
        Column("reschedulings", "Reschedulings", "count"),
        *cumulative,
        Column("per_task", "Per task", "number"),
        Column("evicted", "Evicted", "share"),
        Column("evicted_alike", "Like for like, points (95%)"),
        Column("wait_seconds", "Typical wait", "duration"),
        Column("delay_hours", "Hours waiting again", "number"),
        Column("lost", f"Lost {unit(trace)}", "number"),
    ]
    return Table(f"By {by}", [Column("name", words.capital(by)), *effects.filled(columns, rows)], rows, folded=True)


def _lacks(trace: Trace, pace: Pace, study: Rescheduling) -> Iterator[str]:
    if not trace.has("machines"):
        yield f"The log has no machine sizes to show if larger ones are faster: {remedy(trace, 'machines')}."
    elif not trace.knows("nodes"):
        yield f"The log has machine sizes, but does not say where attempts ran: {remedy(trace, 'nodes')}."
    elif not (pace.memory or pace.cpus):
        yield "Too little work finished on machines of different sizes to show whether larger ones are faster."
    if not study.reschedulings:
        yield f"No task in the log was rescheduled: {remedy(trace, 'retries')}."
    if not (trace.has("constraints") or trace.knows("features")):
        yield f"The log has no constraints: {remedy(trace, 'constraints')}."
    if study.constraints_until:
        yield f"Constraints are known until {words.stamp(study.constraints_until)} only, and are studied up to there."
    if not any(map(trace.knows, ("priority", "qos", "queue"))):
        yield f"The log has no priorities: {remedy(trace, 'priority')}."
    if not measures_use(trace):
        yield f"The log does not show how much of their requests jobs used: {remedy(trace, 'usage')}."
