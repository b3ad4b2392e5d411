"""A story as blocks. Its tables are narrow enough to paste into a ticket."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from failcast import words
from failcast.analysis.history.queries import FEW
from failcast.analysis.history.story import Attempt, Runs, Story, Use
from failcast.problems.job_verdict import Evidence, in_focus
from failcast.report.advice import amount
from failcast.report.blocks import Block, Code, Column, Rows, Table, Text
from failcast.report.exit_codes import with_readings
from failcast.report.explain import phrases
from failcast.report.explain.evidence import peak_note, quote
from failcast.report.inputs import remedy
from failcast.sources.profile import profile_of
from failcast.trace.causes import NO_OUTPUT_FILE
from failcast.trace.trace import Trace

WIDTH = 96


def story_blocks(trace: Trace, story: Story, advice: Sequence[str], evidence: Evidence | None) -> list[Block]:
    return [
        Text(_heading(trace, story)),
        Text(" ".join(_summary(trace, story, evidence))),
        *quote(evidence),
        *bullets("Details", details(trace, story)),
        *bullets("What to do", advice),
        *_attempts(trace, story),
        *_usage(trace, story),
        *_nodes(story),
        *bullets("Around it", list(_relatives(trace, story))),
        *_other_runs(trace, story),
        Text(" ".join(_notes(trace, story)), note=True),
    ]


def _heading(trace: Trace, story: Story) -> str:
    job = profile_of(trace.source).task_id(story.subject.job, story.subject.task)
    owner = {"name": story.name, "user": story.user, "account": story.account}
    about = ", ".join(f"{label} {words.brief(value)}" for label, value in owner.items() if value)
    return f"{'Simulated job' if trace.source.simulated else 'Job'} {job}" + (f" ({about})" if about else "")


def _summary(trace: Trace, story: Story, evidence: Evidence | None) -> Iterator[str]:
    totals, latest = story.totals, story.attempts[-1]
    tasks = sum(story.tasks.values())
    if story.subject.task is None and tasks > 1:
        yield f"Its {tasks:,} tasks: {phrases.tally(story.tasks)}."
        if flawed := sum(end.tasks for end in story.endings if end.outcome == "finished" and end.cause):
            yield f"In {flawed:,} that finished, a part had failed."
        tried = totals.attempts > tasks
    else:
        joint = "for" if latest.outcome == "running" else "after"
        ran = f" {joint} {words.duration(latest.elapsed)}" if latest.elapsed is not None else ""
        never_ran = " before it started" if latest.outcome == "killed" and not latest.ran else ""
        why = phrases.diagnosed(trace, latest, evidence if latest.error_line else None)
        yield f"{phrases.outcome(latest.outcome).capitalize()}{never_ran or ran}{f': {why}' if why else ''}."
        tried = totals.attempts > 1
    if tried:
        setbacks = {"failed": totals.failures, "evicted": totals.evictions}
        counts = phrases.tally({word: n for word, n in setbacks.items() if n})
        yield f"There were {totals.attempts:,} attempts{f': {counts}' if counts else ''}."
    if totals.lost and totals.lost >= words.LEAST_FIGURE:
        yield f"It lost {words.hours(totals.lost, totals.unit)}."
    if request := phrases.request(latest, trace.units):
        whose = "It" if story.subject.task is not None or tasks == 1 else f"Task {latest.task}"
        yield f"{whose} {'had' if latest.ran else 'asked for'} {words.listed(list(request.values()))}."


def details(trace: Trace, story: Story) -> list[str]:
    """What the scheduler said of each attempt, the latest first, and each thing once."""
    said: dict[str, list[Attempt]] = {}
    for attempt in story.attempts[::-1]:
        if attempt.detail and attempt.detail != NO_OUTPUT_FILE:
            said.setdefault(with_readings(trace, attempt.detail), []).append(attempt)
    lines = []
    for detail, (latest, *others) in list(said.items())[:FEW]:
        task = f"Task {latest.task}, attempt" if latest.task and story.subject.task is None else "Attempt"
        which = f"{task} {latest.attempt}{f' and {len(others)} more' if others else ''}: "
        lines.append(words.sentence(which + detail if len(story.attempts) > 1 else detail))
    return lines


def _attempts(trace: Trace, story: Story) -> Iterator[Block]:
    title = "Attempts"
    if len(story.attempts) < story.totals.attempts:
        endings = [asdict(end) | {"ending": phrases.ending(trace, end)} for end in story.endings[: 2 * FEW]]
        counts = [Column("attempts", "Attempts", "count"), Column("tasks", "Tasks", "count")]
        columns = [Column("ending", "Ending"), *counts, Column("median_elapsed", "Median run", "duration")]
        yield _table("How its attempts ended", columns, endings)
        if not story.totals.failures + story.totals.evictions:
            return
        last = story.attempts[-1]
        title = f"Attempts of {profile_of(trace.source).task_id(last.job, last.task)}"
        if last.task and story.subject.task is None:
            title += ", the task that went worst"
        if last.attempt > len(story.attempts):
            title += f" (the first and last of {last.attempt:,})"
    several = len({attempt.task for attempt in story.attempts}) > 1
    rows = [
        asdict(attempt)
        | {"task": attempt.task if several else None, "ending": phrases.ending(trace, attempt)}
        | {"nodes": phrases.nodes(attempt.nodes)}
        | {"peak": amount(attempt.peak_memory, trace.units.memory) if attempt.peak_memory else None}
        for attempt in story.attempts
    ]
    started = any(attempt.started_at for attempt in story.attempts)
    columns = [
        Column("task", "Task"),
        Column("attempt", "Try", "count"),
        Column("started_at", "Started", "time") if started else Column("submitted_at", "Submitted", "time"),
        Column("elapsed", "Ran", "duration"),
        Column("ending", "Ending"),
        Column("nodes", "Nodes"),
        Column("peak", "Peak memory"),
    ]
    yield _table(title, columns, rows)


def _usage(trace: Trace, story: Story) -> Iterator[Block]:
    def row(resource: str, use: Use, unit: str | None) -> dict[str, object]:
        def spell(value: float | None) -> str | None:
            return None if value is None else amount(value, unit) if unit else words.duration(value)

        share = use.used / use.allowed if use.allowed else None
        return {"resource": resource, "used": spell(use.used), "allowed": spell(use.allowed), "share": share}

    uses = (
        ("Time", story.time if story.time and story.time.allowed else None, None),
        ("Memory, at its peak", story.memory, trace.units.memory),
        ("CPU, on average", story.cpus, trace.units.cpus),
    )
    columns = [
        Column("resource", ""),
        Column("used", "Used"),
        Column("allowed", "Of"),
        Column("share", "Share", "share"),
    ]
    title = "Use against limits" + (", in the attempt that used most" if story.totals.attempts > 1 else "")
    yield _table(title, columns, [row(resource, use, unit) for resource, use, unit in uses if use])


def _nodes(story: Story) -> Iterator[Block]:
    columns = [
        Column("node", "Node"),
        Column("failures", "Failed", "count"),
        Column("finished", "Finished", "count"),
        Column("others", "Other jobs there, within a day"),
    ]
    rows = [
        asdict(there)
        | {"others": f"{there.other_jobs_failed:,} of {there.other_jobs:,} failed" if there.other_jobs else None}
        for there in story.nodes
    ]
    if story.totals.attempts > 1 or any(there.other_jobs for there in story.nodes):
        more = f" ({len(rows)} of {story.failure_nodes:,} nodes)" if story.failure_nodes > len(rows) else ""
        yield _table(f"Where it failed{more}", columns, rows)


def _relatives(trace: Trace, story: Story) -> Iterator[str]:
    tasks, failed = sum(story.tasks.values()), story.tasks.get("failed", 0)
    if story.subject.task is not None and tasks > 1:
        yield f"The {tasks:,} tasks of job {story.subject.job}: {phrases.tally(story.tasks)}."
    if 0 < failed < tasks and (story.subject.task is not None or len(story.attempts) < story.totals.attempts):
        rest = [f"{failed - len(story.failed_tasks):,} more"] if failed > len(story.failed_tasks) else []
        yield f"Tasks that ended in failure: {words.listed([*story.failed_tasks, *rest])}."
    for run in story.upstream:
        yield f"It depends on job {run.job} ({phrases.ending(trace, run)})."
    named = story.name and story.program.endswith(story.name)
    kind = "of this program" if named else f"with this {'user and ' if story.user else ''}request"
    yield _runs(f"earlier run{{}} {kind}", story.earlier) or f"The log has no earlier run {kind}."
    if later := _runs("later run{}", story.later):
        yield later


def _runs(noun: str, runs: Runs) -> str | None:
    total = sum(runs.outcomes.values())
    return (
        f"{words.count(total, noun.format(''), noun.format('s'))}: {phrases.tally(runs.outcomes)}." if total else None
    )


def _other_runs(trace: Trace, story: Story) -> Iterator[Block]:
    sides = {"before": story.earlier.nearest, "after": story.later.nearest[:3]}
    rows = [asdict(run) | {"side": side, "ending": phrases.ending(trace, run)} for side in sides for run in sides[side]]
    columns = [
        Column("side", ""),
        Column("job", "Job"),
        Column("first_at", "Submitted", "time"),
        Column("elapsed", "Ran", "duration"),
        Column("ending", "Ending"),
    ]
    yield _table("The runs next to it", columns, rows)


def _notes(trace: Trace, story: Story) -> Iterator[str]:
    if namesakes := story.subject.namesakes:
        yield f"This id was also given to another job: see --job {', '.join(namesakes[:FEW])}."
    if not story.memory and any(attempt.ran for attempt in story.attempts):
        how = "" if trace.has("usage") or trace.shows("max_memory is not null") else f": {remedy(trace, 'usage')}"
        yield f"The log does not say how much memory it used{how}."
    yield from peak_note(in_focus(story)[-1])
    if trace.end:
        yield f"The log ends at {words.stamp(trace.end)}."
    yield trace.units.note


def bullets(title: str, sentences: Sequence[str]) -> Iterator[Block]:
    wrapper = textwrap.TextWrapper(WIDTH, "- ", "  ", break_on_hyphens=False, break_long_words=False)
    lines = (wrapper.fill(text) for text in sentences)
    if sentences:
        yield Code(title, "\n".join(lines))


def _table(title: str, columns: Sequence[Column], rows: Rows) -> Table:
    """Without the columns of which the log knows nothing."""
    return Table(title, [column for column in columns if any(row[column.field] is not None for row in rows)], rows)
