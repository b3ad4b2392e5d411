"""From rows of jobs and steps to attempts: what each held, and how it ended."""

from failcast.engine.sql import lit, seconds_between
from failcast.sources.slurm.steps import FAULT_SIGNAL
from failcast.sources.tabular.interactive import INTERACTIVE
from failcast.trace.causes import NO_OUTPUT_FILE, long_overdue

COLUMNS = (
    *("seq", "cluster", "job", "task", "user", "account", "name", "queue", "qos", "priority", "features"),
    *("interactive", "dependencies", "time_limit", "node_count", "cpus", "memory", "gpus", "requested_cpus"),
    *("requested_memory", "requested_gpus", "submitted_at", "started_at", "ended_at", "elapsed", "ran", "outcome"),
    *("cause", "exit_code", "signal", "nodes", "cpu_seconds", "max_memory", "billing", "failed_node", "detail"),
    "wait_reason",
)

NEVER_ENDED = "it is still RUNNING in the accounts, long past its limit: see `sacctmgr show runawayjobs`"

_FAILED_STEPS = """coalesce(
    step_detail || case when failed_steps > 1 then ', one of ' || cast(failed_steps as varchar) || ' steps that failed'
                        else '' end,
    case when memory_out and fate = 'finished' then 'a command of its script ran out of memory' end)"""

_OF_JOB = "over (partition by cluster, job, task)"
_RUNS = f"count(case when cause = 'requeued' then 1 end) {_OF_JOB}"
_ON_SCHEDULE = f"""(exit_code = 0 and signal is null and {_RUNS} >= 6
    and count(case when cause = 'requeued' and epoch(started_at) % 300 < 60 then 1 end) {_OF_JOB} >= 0.8 * {_RUNS}
    and count(case when outcome in ('finished', 'failed') then 1 end) {_OF_JOB} = 0)"""
"""With no steps, only the clock tells scrontab's runs from evictions: they start on its five-minute marks, for ever."""

_GAVE_UP = f"{seconds_between('last_step_died_at', 'ended_at')} between 0 and 60"
"""It was requeued just after its last step had failed. A step that the requeue itself stopped ends later."""

_PLANNED = "run_time >= 0.9 * nullif(time_limit, 0) and not coalesce(memory_out, false)"
"""A job that asks to be requeued as its time runs out is not failing, whatever its exit code."""

BRIEF_SECONDS, BRIEF_REQUEUES = 60, 9
"""Nobody stops and requeues a healthy job so many times running, each time so soon after its start."""

_IO_ERROR = 53
"""No signal, but the low bits of slurmd's error 4021."""


def attempts(jobs: str, summary: str, has_starts: bool, has_steps: bool, has_ranges: bool) -> str:
    """SQL for `COLUMNS`."""
    never_ran = f"""outcome = 'pending' or (steps is null and coalesce(run_time, core_seconds, 0) = 0 and (
        unassigned or {"started_at is null" if has_starts else "false"}
        or (outcome = 'killed' and coalesce(run_time, core_seconds, alloc_cpus) = 0)))"""
    brief = f"coalesce(elapsed, {seconds_between('started_at', 'ended_at')}) < {BRIEF_SECONDS}"
    spins = f"""
        select seq as spun, count(case when {brief} then 1 end) over (
                   partition by cluster, job, task order by started_at, seq
                   rows between {BRIEF_REQUEUES - 1} preceding and current row) = {BRIEF_REQUEUES} as spinning
        from {jobs} where cause = 'requeued' and job is not null"""
    scheduled = f"""
        select seq as timed, {_ON_SCHEDULE} as on_schedule from {jobs}
        where job in (select job from {jobs} where cause = 'requeued') and {lit(has_starts and not has_steps)}"""
    rows = f"""
        with joined as (
            select j.*, s.*, spinning, on_schedule,
                   coalesce(elapsed, {seconds_between("started_at", "ended_at")}) as run_time,
                   coalesce({is_runaway(jobs)}, false) as runaway,
                   coalesce(nullif(req_cpus, 0), asked_cpus) as requested_cpus,
                   coalesce(held_nodes, nullif(alloc_nodes, 0), array_length(nodes),
                            asked_nodes, nullif(req_nodes, 0)) as node_count
            from {jobs} j left join {summary} s on j.seq = s.owner left join ({spins}) spins on j.seq = spun
            left join ({scheduled}) scheduled on j.seq = timed
        ), judged as (
            select *, not coalesce({never_ran}, false) as ran,
                   case when cause = 'timeout' and coalesce({never_ran}, false) then 'killed'
                        when cause = 'requeued' and ({FAULT_SIGNAL} or script_fault and script_signal is not null)
                        then 'failed'
                        when cause = 'requeued' and (exit_code > 0 or script_fault or {_GAVE_UP}
                                                     or (script_finished and failed_steps > 0))
                        then case when {_PLANNED} then 'evicted' else 'failed' end
                        -- scrontab requeues a job after every run.
                        when cause = 'requeued' and (script_finished or on_schedule) then 'finished'
                        when spinning and script_signal = 15 then 'failed'
                        when runaway then 'lost' else outcome end as fate,
                   coalesce(signal, script_signal) as last_signal,
                   coalesce(held_cpus, nullif(alloc_cpus, 0), nullif(round(core_seconds / nullif(run_time, 0)), 0),
                            requested_cpus) as cpus,
                   coalesce(asked_gpus, req_gres * coalesce(nullif(req_nodes, 0), node_count)) as requested_gpus
            from joined
        )
        select seq, cluster, job, {"tasks, " if has_ranges else ""}task, "user", account, name, queue, qos, features,
               cast(priority as bigint) as priority, dependencies, submitted_at, ran, max_memory,
               coalesce(at_terminal, false) or {INTERACTIVE} as interactive, nullif(time_limit, 0) as time_limit,
               cast(node_count as bigint) as node_count, cpus, requested_cpus, requested_gpus,
               coalesce(held_memory, asked_memory, {_memory("cpus", "node_count")}) as memory,
               coalesce(asked_memory, {
        _memory("coalesce(requested_cpus, cpus)", "coalesce(nullif(req_nodes, 0), node_count)")
    }) as requested_memory,
               coalesce(nullif(held_gpus, 0), alloc_gres, held_gpus, requested_gpus) as gpus,
               case when ran then started_at end as started_at,
               case when coalesce(outcome, '') not in ('running', 'pending') then ended_at end as ended_at,
               case when runaway then time_limit when ran then coalesce(run_time, core_seconds / cpus) end as elapsed,
               fate as outcome,
               case when runaway then 'gap'
                    when fate = 'finished' then case when memory_out then 'out_of_memory' else step_cause end
                    when fate = 'failed' and coalesce(cause, 'requeued') = 'requeued'
                    then case when memory_out then 'out_of_memory' else 'error' end
                    when cause = 'timeout' and not ran then 'deadline'
                    when outcome = 'killed' and not ran and lower(reason) like 'dependenc%'
                         and (lower(reason) <> 'dependency' or not by_someone) then 'dependency'
                    else cause end as cause,
               -- `scontrol requeue` leaves the job's own code at 0.
               case when ran and fate = 'failed' and cause = 'requeued'
                    then coalesce(nullif(exit_code, 0), nullif(script_code, 0), step_code, script_code)
                    when ran and outcome is distinct from 'running' then exit_code end as exit_code,
               case when ran and outcome is distinct from 'running' then last_signal end as signal,
               case when runaway then {lit(NEVER_ENDED)}
                    when ran and fate = 'failed' and last_signal = {_IO_ERROR} then {lit(NO_OUTPUT_FILE)}
                    else nullif(concat_ws('; ', resized, case when fate in ('finished', 'failed') then {
        _FAILED_STEPS
    } end),
                                '') end as detail,
               case when outcome = 'pending' then nullif(reason, 'None') end as wait_reason,
               case when cause = 'node_failure' then failed_node end as failed_node,
               coalesce(held_billing, case when not ran then asked_billing end) as billing,
               case when ran then nodes end as nodes, nullif(cpu_seconds, 0) as cpu_seconds
        from judged"""
    if not has_ranges:
        return rows
    others = ", ".join(f'"{name}"' for name in COLUMNS if name != "task")
    return f"""
        with every_row as ({rows})
        select {others}, task from every_row where tasks is null
        union all
        select {others}, cast(number as varchar)
        from (select {others}, unnest(tasks) as number from every_row where tasks is not null) ranged"""


def is_runaway(jobs: str) -> str:
    """SQL for whether a row of `jobs` is still running long after it must have ended."""
    latest = f"(select max(coalesce(ended_at, started_at)) from {jobs} where outcome <> 'pending')"
    return long_overdue(f"coalesce(elapsed, {seconds_between('started_at', latest)})")


def _memory(cpus: str, nodes: str) -> str:
    return f"memory_size * case memory_per when 'c' then {cpus} when 'n' then {nodes} else 1 end"
