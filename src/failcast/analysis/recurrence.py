"""Whether a program's losses are still going on at the log's end."""

from failcast.analysis.cost import priced
from failcast.analysis.prices import SUMS
from failcast.engine.base import Relation
from failcast.engine.sql import lit, micros
from failcast.trace.periods import OVER_AT
from failcast.trace.programs import OWNED_BY
from failcast.trace.trace import Trace, per_trace

FEWEST_REPEATS = 3
"""Fewer failures than this are no pattern."""

SUBJECT = "case when site_error then error_signature else program end"
KIND = "case when site_error then 'site' else kind end"
"""Of the problem that a priced attempt belongs to."""


@per_trace
def recurrence(trace: Trace) -> Relation:
    """A row for each program and kind of loss, leaving out interactive work.

    Failures in an outbreak are no program's: their `kind` is `site`, and their `program` is their signature.

    It is `ongoing` while both the quiet and the successes since its last loss are within twice what is usual between
    two of its losses. So one success ends an unbroken run of failures, but not the trouble of a program that fails one
    time in five. The quiet that is allowed is at least 1% and at most 10% of the log. `streak` counts its losses since
    its last success.
    """
    end, span = None, 0
    if trace.start and trace.end:
        end, span = micros(trace.end), micros(trace.end) - micros(trace.start)
    # People resubmit in bursts and tasks fail together, so the pace is that of jobs where there are several.
    pace = "(last_us - first_us) / nullif(case when jobs > 1 then jobs else attempts end - 1, 0)"
    successes = f"(select program, epoch_us({OVER_AT}) as us from {trace.attempts} where outcome = 'finished') s"
    latest = trace.table(f"select program, max(us) as success_us, count(*) as n from {successes} group by program")
    losses = trace.table(f"""
        select e.program, kind, min("user") as "user", count(*) as attempts, count(distinct job) as jobs,
               count(distinct "user") as users, {SUMS}, min(us) as first_us, max(us) as last_us,
               count(case when n is null or us > success_us then 1 end) as streak, coalesce(min(n), 0) as successes
        from (select {SUBJECT} as program, job, {OWNED_BY} as "user", {KIND} as kind, compute, gpu_hours, billed,
                     epoch_us({OVER_AT}) as us
              from {priced(trace)} where lost and not interactive) e
        left join {latest} l on e.program = l.program group by e.program, kind""")
    found = trace.table(f"""
        select l.*, coalesce(later, 0) as successes_since,
               coalesce({lit(end)} - last_us <= least(greatest(2 * {pace}, {span / 100}), {span / 10}) and attempts > 1
                        and coalesce(later * (attempts - 1) <= 2 * among, true), false) as ongoing
        from {losses} l left join (
            select program, kind, count(case when us > last_us then 1 end) as later,
                   count(case when us > first_us and us <= last_us then 1 end) as among
            from {successes} join {losses} using (program) group by program, kind
        ) c on l.program = c.program and l.kind = c.kind""")
    trace.drop(latest, losses)
    return found
