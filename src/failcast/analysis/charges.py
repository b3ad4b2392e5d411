"""What only the whole log can say of an attempt, settled before it is narrowed to a period or an owner."""

from datetime import datetime

from failcast.analysis.outbreaks import Outbreaks
from failcast.engine.base import Relation
from failcast.engine.sql import lit, micros, quoted
from failcast.trace.causes import FAULT
from failcast.trace.periods import BEGUN_AT, OVER_AT
from failcast.trace.programs import OWNED_BY
from failcast.trace.schema import ATTEMPTS
from failcast.trace.trace import Trace, per_trace

CHECKPOINT_RUNS = 3
"""So many timeouts of one chain, one after another, are taken for a run that continues from checkpoints."""

HUNG_CPUS, HUNG_SECONDS = 0.01, 600
"""A timeout that ran this long, and averaged less than this much of one CPU, has no progress to continue from."""

_FOREVER, _MINUTE = 2**62, 60 * 10**6
_FAILED_AT = f"epoch_us({OVER_AT}) // {_MINUTE} * {_MINUTE}"


def is_hung(trace: Trace) -> str:
    """SQL for whether an attempt hit its time limit while doing nothing."""
    # Where no CPU time is gathered, every job shows none.
    measured = trace.shows("cpu_seconds > 0")
    return f"""coalesce({lit(measured)} and cause = 'timeout' and elapsed >= {HUNG_SECONDS}
                        and cpu_seconds < {HUNG_CPUS} * elapsed, false)"""


@per_trace
def charges(trace: Trace) -> Relation:
    """The attempts, with `checkpointed`, `hung`, and the `seconds_charged` between `held_from_us` and `held_to_us`.

    `site_error` is true of a failure in an outbreak, which is the site's and not its owner's.
    A trace whose attempts have these already is part of a larger log, and keeps that log's verdicts.
    """
    if "seconds_charged" in trace.engine.columns(trace.attempts):
        return trace.attempts
    hung = is_hung(trace)
    chains = trace.table(f"""
        select chain as continued_chain, task as continued_task from {trace.attempts}
        where cause = 'timeout' and not interactive and not {hung}
        group by chain, task
        -- Runs side by side add up to more than the time that they span.
        having count(*) >= {CHECKPOINT_RUNS}
           and sum(elapsed) <= 1.1 * (epoch(max({OVER_AT})) - epoch(min({BEGUN_AT})))""")
    opens, closes = (lit(time and micros(time)) for time in (trace.start, trace.end))
    length = "cast(round(seconds_in_log * 1e6) as bigint)"
    first = f"""coalesce(epoch_us(started_at), epoch_us(ended_at) - coalesce({length}, 0), epoch_us(submitted_at),
                         {opens})"""
    last = f"""coalesce(epoch_us(ended_at), {first} + {length},
                        case when outcome in ('running', 'pending') then {closes} end, {first})"""
    # With neither start nor end, a run may seem to outlast the log. Squeezing it in would charge the last days for more
    # than it can have held, so it is placed earlier.
    placed = f"case when started_at is null then least({first}, {closes} - {length}) else {first} end"
    # An export without Elapsed does not say how long a running attempt has run.
    so_far = f"""case when outcome = 'running' and started_at is not null and {lit(not trace.gaps)}
                      then least(({closes} - epoch_us(started_at)) / 1e6, time_limit) end"""
    ran = f"coalesce(seconds_in_log, {so_far})"
    # A trace that was cut by `periods.since` has attempts that began before it.
    seconds = f"""case when epoch_us(coalesce(started_at, submitted_at)) < {opens} and {ran} is not null
                       then greatest(0, least({ran}, (least({last}, {closes}) - {opens}) / 1e6)) else {ran} end"""
    struck, stretches = "false", ""
    if found := outbreaks(trace).found:
        import pyarrow as pa

        rows = [
            {"struck_by": each.signature, "struck_from": each.first_us, "struck_to": each.last_us} for each in found
        ]
        struck = "struck_by is not null"
        stretches = f"""left join {trace.table(pa.Table.from_pylist(rows))} o
            on error_signature = struck_by and {FAULT} and {_FAILED_AT} between struck_from and struck_to"""
    return trace.view(f"""
        select a.*, {struck} as site_error, continued_chain is not null and not {hung} as checkpointed, {hung} as hung,
               {seconds} as seconds_charged,
               cast(least(greatest({placed}, {opens}), {closes}) as bigint) as held_from_us,
               cast(least(greatest({first}, {last}, {opens}), {closes}) as bigint) as held_to_us
        from {trace.attempts} a left join {chains} c on chain = continued_chain and task = continued_task
        {stretches}""")


@per_trace
def outbreaks(trace: Trace) -> Outbreaks:
    """Having seen all of the trace's failures, to the minute."""
    found = Outbreaks()
    for failure in trace.engine.tuples(f"""
        select distinct {_FAILED_AT} as us, coalesce({OWNED_BY}, '') as who, error_kind, error_signature
        from {trace.attempts} where error_kind is not null and {FAULT} and {OVER_AT} is not null
        order by 1, 2, 3, 4"""):
        found.add(*failure)
    return found


def overlaps(from_us: object, to_us: object) -> str:
    """SQL for whether some of an attempt lies in a stretch of time, which includes its start and not its end."""
    return f"(held_from_us < {to_us} and (held_to_us > {from_us} or held_from_us >= {from_us}))"


def share_within(from_us: object, to_us: object) -> str:
    """SQL for how much of an attempt that `overlaps` the stretch lies in it."""
    inside = f"cast(least(held_to_us, {to_us}) - greatest(held_from_us, {from_us}) as double)"
    return f"coalesce({inside} / nullif(held_to_us - held_from_us, 0), 1)"


def clipped(trace: Trace, start: datetime | None, end: datetime | None) -> Trace:
    """The attempts that ran in a period, each charged only its time inside it, and with its eventual outcome.

    So the costs of consecutive periods add up. This is hindsight: whatever predicts takes `periods.between` instead.
    """
    if not (trace.start and trace.end and (start or end)):
        return trace
    start, end = max(start or trace.start, trace.start), end if end and end <= trace.end else None
    first, last = micros(start), micros(end) if end else _FOREVER
    attempts = trace.view(f"""
        select {", ".join(map(quoted, ATTEMPTS))}, checkpointed, hung, site_error,
               seconds_charged * {share_within(first, last)} as seconds_charged,
               greatest(held_from_us, {first}) as held_from_us, least(held_to_us, {last}) as held_to_us
        from {charges(trace)} where {overlaps(first, last)}""")
    views = {
        "attempts": f"select * from {attempts}",
        "jobs": f"select * from {trace.jobs} where job in (select job from {attempts})",
    }
    gaps = tuple(gap for gap in trace.gaps if gap[1] > start and gap[0] < (end or trace.end))
    return trace.altered(views, start=start, end=end or trace.end, gaps=gaps)
