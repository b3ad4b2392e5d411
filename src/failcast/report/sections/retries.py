"""What retrying brings at this site."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from failcast import words
from failcast.analysis.cost import unit
from failcast.analysis.retries.retries import MOST_FAILURES, Retries
from failcast.analysis.retries.study import Repeats, killer_study
from failcast.analysis.retries.usage import PARTS, Usage
from failcast.defaults import KILLER_FAILURES
from failcast.policy.loops.search import lacking
from failcast.report.blocks import Block, Chart, Column, Section, Table, Text
from failcast.report.inputs import remedy
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

FEWEST_TRIES = 5
_OFTEN = f"tasks that failed {KILLER_FAILURES} times or more"


def sections(trace: Trace) -> list[Section]:
    blocks = [] if lacking(trace) else list(_study(trace))
    return [Section("retries", "Would another attempt succeed?", blocks)] if blocks else []


def _study(trace: Trace) -> Iterator[Block]:
    study, of = killer_study(trace), unit(trace)
    if study.tasks.odds:
        yield from _worst(study.tasks, "tasks", of)
        yield from _odds(study.tasks, "retry", "failures of the task so far")
        yield from _rescheduling(study.retries, of)
    if study.chains.odds:
        if not study.tasks.odds:
            resubmitted = profile_of(trace.source).resubmitted
            yield Text(f"No failed job was retried, so these figures are for programs that were {resubmitted}.")
        yield from _worst(study.chains, "series of jobs", of)
        yield from _odds(study.chains, "program's next job", "failed jobs of the program in a row")
    if study.tasks.killers:
        yield from _usage(study.usage, remedy(trace, "usage"))
    for repeats, title in ((study.tasks, "Tasks"), (study.chains, "Chains")):
        if repeats.odds:
            yield _tiers(repeats, title, of)


def _worst(repeats: Repeats, noun: str, of: str | None) -> Iterator[Block]:
    worst, failing = repeats.killers, repeats.failing
    if not (worst and failing):
        return
    text = (
        f"Of {failing.tasks:,} {noun} with a failure, {worst.tasks:,} failed {worst.least} times or more. "
        f"{worst.finished or 'None'} of them later succeeded. "
        f"They account for {words.share(worst.failures / failing.failures)} of the failures"
    )
    text += f", and lost {words.hours(worst.compute, of)}." if worst.compute else "."
    if worst.mean_seconds:
        text += f" They kept failing for {words.duration(worst.mean_seconds)} on average."
    yield Text(f"{text} The worst had {words.count(worst.longest_run, 'failure')} in a row.")


def _odds(repeats: Repeats, noun: str, axis: str) -> Iterator[Block]:
    odds = [each for each in repeats.odds if each.tries >= FEWEST_TRIES] or repeats.odds[:1]
    first, last = odds[0], odds[-1]
    title = f"After {words.count(first.failures, 'failure')}, a {noun} succeeds {words.share(first.chance)} of the time"
    if len(odds) == 1:
        yield Text(f"{title} ({first.successes:,} of {first.tries:,}).")
        return
    more = " or more" if last.failures == MOST_FAILURES else ""
    rows = [
        {"after": f"{each.failures}{'+' if each.failures == MOST_FAILURES else ''}", "chance": each.chance}
        | dict(zip(("low", "high"), each.interval, strict=True))
        for each in odds
    ]
    x, y = Column("after", axis), Column("chance", "next try succeeds", "share")
    title += f"; after {last.failures}{more}, {words.share(last.chance)}"
    yield Chart("columns", title, x, y, rows, interval=("low", "high"))


def _rescheduling(retries: tuple[Retries, ...], of: str | None) -> Iterator[Block]:
    columns = [Column("group", "Retries of"), Column("count", "Retries", "count")]
    columns += [Column("median_delay", "Median delay", "duration")]
    columns += [Column("wasted", f"Failed again, {of}", "number")] if of else []
    if any(each.stayed + each.moved for each in retries):
        columns += [Column("stay", "On the same node", "share"), Column("there", "Finished there", "share")]
        columns += [Column("elsewhere", "Finished after moving", "share")]
    rows = [
        asdict(each)
        | {"group": _OFTEN if each.killers else "other tasks", "stay": _part(each.stayed, each.stayed + each.moved)}
        | {"there": _part(each.stayed_finished, each.stayed), "elsewhere": _part(each.moved_finished, each.moved)}
        for each in retries
    ]
    yield Table("How failed tasks are rescheduled", columns, rows)


def _part(some: int, whole: int) -> float | None:
    return some / whole if whole else None


def _usage(usage: tuple[Usage, ...], advice: str) -> Iterator[Block]:
    if not any(each.group == "killers" for each in usage):
        yield Text(f"The log does not show the CPU and memory use of {_OFTEN}: {advice}.", note=True)
        return
    rows = [asdict(replace(each, group=_OFTEN) if each.group == "killers" else each) for each in usage]
    columns = [Column("group", "Attempts of"), Column("attempts", "Measured", "count")]
    columns += [Column("cpus", "CPU used", "share"), Column("memory", "Peak memory", "share")]
    yield Table("What failing tasks use of their requests", columns, [row for row in rows if not row["part"]])
    parts = [row | {"done": (row["part"] - 0.5) / PARTS} for row in rows if row["part"] and row["memory"]]
    if len(own := [words.share(row["memory"]) for row in parts if row["group"] == _OFTEN]) > 1:
        title = f"In tasks that keep failing, memory goes from {own[0]} of the request to {own[-1]} over a run"
        x, y = Column("done", "share of the run", "share"), Column("memory", "peak memory over request", "share")
        yield Chart("lines", title, x, y, parts, "group")


def _tiers(repeats: Repeats, title: str, of: str | None) -> Table:
    columns = [Column("least", "Failures, at least", "count"), Column("tasks", title, "count")]
    columns += [Column("unbroken", "In a row", "count"), Column("failures", "Their failures", "count")]
    columns += [Column("compute", f"Lost, {of}", "number")] if of else []
    columns += [Column("finished", "Later succeeded", "count")]
    noun = "tasks" if title == "Tasks" else "programs"
    return Table(f"How often {noun} fail", columns, list(map(asdict, repeats.tiers)), folded=True)
