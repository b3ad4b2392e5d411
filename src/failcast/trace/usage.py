"""What attempts used: from the log's own figures, or from the usage samples that measure them."""

from failcast.engine.base import Relation
from failcast.engine.sql import SO_FAR
from failcast.trace.periods import OVER_AT
from failcast.trace.schema import SIDE_TABLES
from failcast.trace.trace import Trace, per_trace

MEASURES = [name for name, kind in SIDE_TABLES["usage"].items() if kind == "double"]
PEAK_MEMORY = "coalesce(max_memory, memory)"
"""Of one sample."""
SHARES = {"CPU": "mean_cpus / nullif(cpus, 0)", "memory": "peak_memory / nullif(memory, 0)"}
"""How much of what it held an attempt used, in `with_usage`."""


def measures_use(trace: Trace) -> bool:
    return trace.has("usage") or trace.knows("max_memory") or trace.knows("cpu_seconds")


@per_trace
def with_usage(trace: Trace, at_failure: bool = False) -> Relation:
    """The attempts, with `mean_cpus` and `peak_memory` and, where there are samples, `peak_cpus` and `mean_memory`.

    `at_failure` takes only what a decision at a failure has: that attempt's samples, less any that ends after it.
    """
    own_cpus = "cpu_seconds / nullif(elapsed, 0)"
    if not trace.has("usage"):
        return trace.view(f"""
            select *, {own_cpus} as mean_cpus, max_memory as peak_memory, cast(null as double) as peak_cpus,
                   cast(null as double) as mean_memory
            from {trace.attempts}""")
    ends = f"(select job, task, attempt, {OVER_AT} as over_at from {trace.attempts} where outcome = 'failed') ends"
    known = f"join {ends} using (job, task, attempt) where ended_at <= over_at" if at_failure else ""
    sampled = trace.table(f"""
        select job, task, attempt, avg(cpus) as sampled_cpus, max({PEAK_MEMORY}) as sampled_memory,
               max(coalesce(max_cpus, cpus)) as peak_cpus, avg(memory) as mean_memory
        from {samples(trace)} {known} group by job, task, attempt""")
    # The scheduler's total covers the whole run, where samples may not. Either may have missed the peak.
    return trace.view(f"""
        select a.*, coalesce({own_cpus}, sampled_cpus) as mean_cpus,
               greatest(max_memory, sampled_memory) as peak_memory, peak_cpus, mean_memory
        from {trace.attempts} a left join {sampled} s on a.job = s.job and a.task = s.task and a.attempt = s.attempt""")


@per_trace
def samples(trace: Trace) -> Relation:
    """`job, task, attempt, started_at, ended_at` and the measures of `usage`.

    A sample belongs to the attempt that started last before its middle, unless that one was over when it began.
    """
    in_order = f"over (partition by job, task order by us, is_sample, attempt {SO_FAR})"
    usage = trace.tables["usage"]
    return trace.table(f"""
        with moments as (
            select job, task, coalesce(epoch_us(started_at), 0) as us, 0 as is_sample, attempt, started_at, ended_at,
                   {", ".join(f"cast(null as double) as {name}" for name in MEASURES)}
            from {trace.attempts}
            join (select distinct job as used_job, task as used_task from {usage}) used
              on job = used_job and task = used_task
            where ran
            union all
            select job, task, (epoch_us(started_at) + epoch_us(ended_at)) // 2, 1, null, started_at, ended_at,
                   {", ".join(MEASURES)}
            from {usage}
        ), tied as (
            select *, last_value(attempt ignore nulls) {in_order} as measured,
                   last_value(case when is_sample = 0 then coalesce(epoch_us(ended_at), {2**62}) end ignore nulls)
                       {in_order} as over_us
            from moments
        )
        select job, task, measured as attempt, started_at, ended_at, {", ".join(MEASURES)}
        from tied where is_sample = 1 and epoch_us(started_at) < over_us""")
