"""Finds the job that someone means, however their scheduler spells it."""

import re
from dataclasses import dataclass

from failcast import words
from failcast.engine.sql import lit
from failcast.errors import FailcastError
from failcast.sources.profile import profile_of
from failcast.trace.trace import Trace

LONGEST_ID = 600
MOST_MATCHES = 5

_REUSE = r"@\d{4}-\d\d-\d\d(?:\.\d+)?"
_SUFFIX = r"(?<=[\d\]])\.(?:[A-Za-z][\w.-]*|\d+)$|\[\](?:\..*)?$"
"""A step, a server's name, or the brackets of a whole array."""
_TASK = r"(.+?)(?:[_/]([^_/]+)|(\+\d+)|\[(\d+)\])"


@dataclass(frozen=True)
class Subject:
    job: str
    task: str | None
    """None for the whole job."""
    namesakes: tuple[str, ...]
    """Other jobs that have had this id."""

    @property
    def condition(self) -> str:
        """SQL for whether a row is of this job or task."""
        return f"job = {lit(self.job)}" + ("" if self.task is None else f" and task = {lit(self.task)}")


def find_job(trace: Trace, text: str) -> Subject:
    """Takes `12`, `12_1`, `12+0`, `12[1]`, `12.batch`, `12@2026-03-01`, `namespace/name`, `name` or `job/task`."""
    text = text.strip()
    if not 0 < len(text) <= LONGEST_ID:
        raise FailcastError(f"--job takes a job's id, such as 12345 or 12345_7, of at most {LONGEST_ID} characters")
    for job, task in _readings(text, profile_of(trace.source).task_separator == "."):
        if holders := _holders(trace, job):
            chosen = job if job in holders else holders[0]
            if task is not None:
                chosen = _with_task(trace, [chosen] if "@" in job else [chosen, *holders], task)
            return Subject(chosen, task, tuple(holder for holder in holders if holder != chosen))
    raise FailcastError(f"job {text} is not in this log{_period(trace)}{_near(trace, text)}")


def _readings(text: str, dotted: bool = False) -> list[tuple[str, str | None]]:
    """Each job and task that the text may stand for, the most literal first.

    If `dotted`, the scheduler writes a task as `12.3`, which is otherwise a step.
    """
    reuse = "".join(re.findall(_REUSE, text)[:1])
    bare = re.sub(_SUFFIX, "", re.sub(_REUSE, "", text))
    readings: list[tuple[str, str | None]] = [(text, None)]
    if dotted and (parts := re.fullmatch(r"(\d+)\.(\d+)", re.sub(_REUSE, "", text))):
        readings.append((parts[1] + reuse, parts[2]))
    readings.append((bare + reuse, None))
    if parts := re.fullmatch(_TASK, bare):
        readings.append((parts[1] + reuse, parts[2] or parts[3] or parts[4]))
    return list(dict.fromkeys(readings))


def _holders(trace: Trace, job: str) -> list[str]:
    """The jobs that have had this id, the latest first. A namespace may be left out where only one fits."""
    bare = re.sub(_REUSE, "", job)
    rows = trace.rows(f"""
        select job from (select job, split_part(job, '@', 1) as id from {trace.jobs}
                         where contains(job, {lit(job.partition("@")[0])})) j
        where job = {lit(job)} or id = {lit(bare)} or right(id, {len(bare) + 1}) = {lit("/" + bare)}
        order by job desc limit 1000""")
    holders = [row["job"] for row in rows]
    if job in holders:
        return [holder for holder in holders if re.sub(_REUSE, "", holder) == bare]
    return holders if bare == job and len({re.sub(_REUSE, "", holder) for holder in holders}) == 1 else []


def _with_task(trace: Trace, jobs: list[str], task: str) -> str:
    for job in jobs:
        if trace.rows(f"select job from {trace.attempts} where job = {lit(job)} and task = {lit(task)} limit 1"):
            return job
    near = trace.rows(f"""
        select task from (select distinct task from {trace.attempts} where job = {lit(jobs[0])} and task <> '') t
        order by {_gap("task", task)}, levenshtein(task, {lit(task)}), task limit {MOST_MATCHES}""")
    offered = ", ".join(profile_of(trace.source).task_id(jobs[0], row["task"]) for row in near) or jobs[0]
    raise FailcastError(f"job {jobs[0]} has no task {task} in this log: did you mean {offered}?")


def _near(trace: Trace, text: str) -> str:
    """Offers ids that are a slip of the finger away, and the latest runs of a job with this name."""
    job = _readings(text)[-1][0] if text[0].isdigit() else text
    rows = trace.rows(f"""
        select job from (
            select job, submitted_at, {_gap("split_part(job, '@', 1)", job)} as gap,
                   case when lower(name) = {lit(text.lower())} or contains(job, {lit(text)}) then 0
                        else least(levenshtein(job, {lit(job)}), levenshtein(split_part(job, '/', -1), {lit(job)}))
                   end as slips
            from {trace.jobs}) j
        order by slips, gap, submitted_at desc, job limit {MOST_MATCHES}""")
    return f": the nearest ids are {', '.join(row['job'] for row in rows)}" if rows else ""


def _gap(column: str, text: str) -> str:
    """How far apart two ids are as numbers; null unless both are."""
    return f"abs(try_cast({column} as double) - try_cast({lit(text)} as double))"


def _period(trace: Trace) -> str:
    return f" ({words.period(trace.start, trace.end)})" if trace.start and trace.end else ""
