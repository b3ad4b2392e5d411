"""Narrows a trace in time."""

from datetime import datetime, timedelta

from failcast import words
from failcast.engine.sql import conform, lit, plus_seconds, seconds_between
from failcast.errors import FailcastError
from failcast.trace.schema import ATTEMPTS, ERROR
from failcast.trace.trace import Trace, per_trace

BEGUN_AT = "coalesce(submitted_at, started_at, ended_at)"
"""An attempt's first known time. Null for one that waits or runs from before the log until after it."""

OVER_AT = f"""coalesce(ended_at, case when outcome is null or outcome not in ('running', 'pending') then
    {plus_seconds("coalesce(started_at, submitted_at)", "coalesce(seconds_in_log, 0)")} end)"""
"""When an attempt was over: its end or, in a log that has no ends, the earliest that its end can have been."""

_LONG_BEFORE = timedelta(days=1)
_ACCOUNTS = ("failed_node", "detail", "wait_reason", *ERROR)


@per_trace
def opening(trace: Trace) -> datetime | None:
    """From when the log shows all work.

    An export holds the jobs that ended in some period, and a few of those were submitted long before it. So it opens at
    its first ending, if some attempts began over a day before that, but under a tenth of them.
    """
    first = trace.row(f"select min({OVER_AT}) as over_at, min({BEGUN_AT}) as begun_at from {trace.attempts}")
    over: datetime | None = first["over_at"]
    if not (trace.start and over and max(trace.start, first["begun_at"]) < over - _LONG_BEFORE):
        return trace.start
    early = f"case when {BEGUN_AT} < {lit(over - _LONG_BEFORE)} then 1 else 0 end"
    return over if trace.row(f"select avg({early}) as share from {trace.attempts}")["share"] < 0.1 else trace.start


def until(trace: Trace, time: datetime) -> Trace:
    """The trace as it was known just before `time`: later attempts are absent, and later endings have not happened."""
    if trace.end and time > trace.end:
        return trace
    now = lit(time)
    from_before = "(ran and started_at is null and submitted_at is null)"
    running = f"(started_at < {now} or (ran and started_at is null))"
    so_far = seconds_between(f"coalesce(started_at, submitted_at, {lit(trace.start or time)})", now)
    unknown_yet = ("ended_at", "elapsed", "cause", "exit_code", "signal", "cpu_seconds", "max_memory")
    values = {name: f"case when done then {name} end" for name in (*unknown_yet, *_ACCOUNTS)} | {
        "outcome": f"case when done then outcome when {running} then 'running' else 'pending' end",
        "cause_inferred": "done and cause_inferred",
        "started_at": f"case when started_at < {now} then started_at end",
        "ran": f"case when done then ran else coalesce({running}, false) end",
        "nodes": f"case when done or {running} then nodes end",
        "seconds_in_log": f"case when done then seconds_in_log when {running} then greatest(0, {so_far}) end",
    }
    # What a waiting attempt will be given is not known yet.
    values |= {
        name: f"case when done or {running} then {name} else coalesce(requested_{name}, {name}) end"
        for name in ("cpus", "memory", "gpus")
    }
    known = f"coalesce({BEGUN_AT} < {now}, true) or {from_before}"
    views = {
        "attempts": f"""
            select {conform(ATTEMPTS, ATTEMPTS, **values)}
            from (select *, coalesce({OVER_AT} < {now}, false) as done from {trace.attempts} where {known}) a""",
        "jobs": f"select * from {trace.jobs} where job in (select job from {trace.attempts} where {known})",
    }
    for table in trace.tables.keys() - views.keys():
        views[table] = f"select * from {trace.tables[table]} where {'ended_at' if table == 'usage' else 'time'} < {now}"
    return trace.altered(views, end=time, gaps=tuple(gap for gap in trace.gaps if gap[1] < time))


def since(trace: Trace, time: datetime) -> Trace:
    """The attempts that were not yet over at `time`. They are charged only for their time since then."""
    if trace.start and time <= trace.start:
        return trace
    kept = f"coalesce({OVER_AT} >= {lit(time)}, true)"
    views = {
        "attempts": f"select * from {trace.attempts} where {kept}",
        "jobs": f"select * from {trace.jobs} where job in (select job from {trace.attempts} where {kept})",
    }
    return trace.altered(views, start=time, gaps=tuple(gap for gap in trace.gaps if gap[1] > time))


def between(trace: Trace, start: str | datetime | None, end: str | datetime | None) -> Trace:
    """The period that a user asks for with `--since` and `--until`, as it was known at its end."""
    first, last = bounds(trace, start, end)
    trace = until(trace, last) if last else trace
    return since(trace, first) if first else trace


def bounds(
    trace: Trace, start: str | datetime | None, end: str | datetime | None
) -> tuple[datetime | None, datetime | None]:
    """The times that `--since` and `--until` stand for. A duration counts back from the log's end."""
    first, last = (words.parse_time(time, trace.end) if time else None for time in (start, end))
    if not (first or last):
        return None, None
    if not (trace.start and trace.end):
        raise FailcastError("--since and --until need times, and this log has none: export it with them")
    if first and last and first >= last:
        raise FailcastError("--since must be earlier than --until")
    if (first and first > trace.end) or (last and last <= trace.start):
        covered = words.period(trace.start, trace.end)
        raise FailcastError(f"the log covers {covered}, and none of that lies between --since and --until")
    return first, last
